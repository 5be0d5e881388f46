"""Results for people: tables and plots."""

# What a figure can be saved as. Here, so that checking a name does not load Matplotlib.
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
