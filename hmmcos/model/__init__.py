"""What a model and its data are: frozen, validated values. Nothing here imports Numba."""
