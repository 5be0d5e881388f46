"""A data set of DESED's shape, mixed from ESC-50."""
