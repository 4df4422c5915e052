"""Estimating a model from data."""
