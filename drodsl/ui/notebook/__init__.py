"""The `%%dro` magic."""
