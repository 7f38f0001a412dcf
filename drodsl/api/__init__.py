"""The Python interface: Model, Problem and Result."""
