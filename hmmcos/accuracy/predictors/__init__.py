"""Formulas that predict the accuracy from the model alone."""
