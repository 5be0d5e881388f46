"""Tables of any format: their separators, headers, units and cells."""
