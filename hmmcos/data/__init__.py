"""Sequence files: one reader a format, and `formats.py` to choose between them."""
