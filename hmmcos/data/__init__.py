"""Sequence files: one reader a format, and `formats.py` to choose between them."""

# Here, so that the command line can offer them without loading NumPy.
INPUT_FORMATS = ("text", "csv", "fasta", "conllu", "chromhmm")
