"""How much of each sound there was, and when: what `harken report` writes."""
