"""The end of a run: choosing among its networks, and writing the model."""
