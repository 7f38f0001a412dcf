"""Chooses params by how their decisions do on rows that they were not fitted to."""
