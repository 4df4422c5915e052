"""Accuracies that are computed, not simulated."""
