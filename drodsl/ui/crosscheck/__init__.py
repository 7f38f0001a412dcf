"""A second opinion on the compiler, from classifiers' closed forms written without it."""
