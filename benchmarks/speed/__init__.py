"""How long each feature takes, and how much memory."""
