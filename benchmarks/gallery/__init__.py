"""The problems of RSOME's gallery as RSOME programs, on the data of the bundled models.

Each function takes a model's params, reads its tables itself, and returns the optimum.
"""
