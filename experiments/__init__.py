"""The experiments of docs/background/experiments.md.

Each has `measure(quick)`, which gives a DataFrame, and `table` and `figure`, which show it.
"""
