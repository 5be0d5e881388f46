"""Measurements of speed and accuracy. Each runs as a module, from the repository's root."""
