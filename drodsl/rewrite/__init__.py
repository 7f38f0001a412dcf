"""A Model to a simpler Model, and the way back."""
