"""Both papers' ablations, at a size that a processor can train."""
