"""Label files for tests."""

from harken.labels.contents import LabelOptions
from harken.labels.reading import read_labels

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def read(folder, text, name="yard.txt", **options):
    """Save text or bytes as a label file, and read that."""
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(folder / name, LabelOptions(**options))


def rows(labels):
    """The recording, class, onset and offset of each event."""
    return [
        (name, event.label, event.onset, event.offset)
        for name, events in labels.events.items()
        for event in events
    ]
