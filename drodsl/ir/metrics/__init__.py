"""Metrics of a confusion matrix, and the game between a predictor and an adversary who relabels."""
