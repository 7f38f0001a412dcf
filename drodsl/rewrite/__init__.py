"""Rewrites of a model into a simpler one, each with its way back, and the driver that chains them."""
