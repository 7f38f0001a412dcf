"""A Model and its samples to a well-scaled Program."""
