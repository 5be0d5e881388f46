"""Finding sounds that are like a few marked ones, with no network."""
