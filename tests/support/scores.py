"""Scores and label tables that the tests make for themselves."""

import numpy as np

from harken import Event, Scores

DOG = Event("dog", 1.0, 3.0)
CAT = Event("cat", 5.0, 6.0)


def painted(*events, classes=("cat", "dog"), seconds=10):
    """Scores in 0.1 s frames: each event's confidence, over a floor of 0."""
    values = np.zeros((round(seconds * 10), len(classes)))
    for event in events:
        frames = slice(round(event.onset * 10), round(event.offset * 10))
        values[frames, classes.index(event.label)] = event.confidence
    return Scores(values, np.arange(len(values) + 1) / 10, classes)


def write_table(path, rows):
    """A DCASE table, from rows whose cells are parted by tabs."""
    path.write_text("filename\tonset\toffset\tevent_label\n" + rows)
    return path
