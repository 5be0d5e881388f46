"""Training on real recordings: the default recipes, and the papers' methods."""
