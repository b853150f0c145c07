"""Calls whose shapes are drawn from a seed: the twenty main kernels, and the wide sweep."""
