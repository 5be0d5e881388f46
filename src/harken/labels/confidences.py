"""What the confidences in a file of labels mean.

A soft label of 0.45 says that most listeners heard nothing. A detection that somebody has kept with
a score of 0.45 is a sound like any other.
"""

from collections.abc import Mapping
from pathlib import Path

from harken.errors import LabelError
from harken.events import Event
from harken.labels.contents import LabelOptions, Labels

# Scoring counts a soft label as present above this, as the DCASE 2024 baseline does.
PRESENT_ABOVE = 0.5
_TOLERANCE_SECONDS = 1e-6


def settle_confidences(files: Mapping[Path, Labels], options: LabelOptions) -> None:
    """Keep the confidences that are soft labels, and set the others to 1."""
    scored = {
        path: labels
        for path, labels in files.items()
        if any(event.confidence < 1 for events in labels.events.values() for event in events)
    }
    # All files are judged together, because a short one can lie on the grid by chance.
    recordings = [events for labels in scored.values() for events in labels.events.values()]
    is_soft = options.confidences == "soft" if options.confidences else _on_grid(recordings)
    for path, labels in scored.items():
        if is_soft and labels.confidences != "scores":
            continue
        if labels.confidences == "either" and options.confidences is None:
            _check_all_present(path, labels)
        for name, events in labels.events.items():
            labels.events[name] = [
                Event(event.label, event.onset, event.offset, band=event.band) for event in events
            ]


def _on_grid(recordings: list[list[Event]]) -> bool:
    """Whether each row is one whole second, as MAESTRO's are. A recording's end may cut one."""
    has_whole_second = False
    for events in recordings:
        end = max((event.offset for event in events), default=0)
        for event in events:
            second = round(event.onset)
            is_whole = _same(event.offset, second + 1)
            is_cut = event.offset == end < second + 1
            if not _same(event.onset, second) or not (is_whole or is_cut):
                return False
            has_whole_second |= is_whole
    return has_whole_second


def _same(first: float, second: float) -> bool:
    return abs(first - second) < _TOLERANCE_SECONDS


def _check_all_present(path: Path, labels: Labels) -> None:
    events = (event for events in labels.events.values() for event in events)
    low = sum(event.confidence <= PRESENT_ABOVE for event in events)
    if low:
        raise LabelError(
            f"{path}: has a confidence of {PRESENT_ABOVE} or less in {low} of its rows; pass "
            "`confidences=ignore` if every row is a real sound, or `confidences=soft` if these are "
            "soft labels, which count as absent"
        )
