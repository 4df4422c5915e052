"""Accuracies by sampling and decoding."""
