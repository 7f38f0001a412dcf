"""From a compiled model to a checked answer."""
