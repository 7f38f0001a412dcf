"""Recourse decisions that follow affine rules in what they see."""
