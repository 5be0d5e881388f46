"""Pre-trained encoders, one file for each family."""
