"""Conic programs that remember their samples. Nothing here knows of robustness."""
