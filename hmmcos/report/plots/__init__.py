"""Figures, a file for each. Matplotlib is an extra, and is imported only to save one."""
