"""Text to a checked Model: `syntax` parses it, and `check` gives it names, shapes and curvature."""
