"""Reads a table that stays on the workers of a cluster, in parts."""
