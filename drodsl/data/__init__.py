"""Reads tables from files and Python objects, and turns the columns that a model selects into `Samples`."""
