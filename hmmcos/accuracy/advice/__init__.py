"""What to change, and which channels to keep: by the model's own samples, or by labelled data."""
