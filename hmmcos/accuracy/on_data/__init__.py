"""Accuracies measured on users' data."""
