"""One file for each label format."""
