"""Highlighting and the language server. Both work on text that is half typed."""
