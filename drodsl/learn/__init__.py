"""A solved model on new rows: prediction, evaluation, and saved fits."""
