"""Partial labels: the spans of a recording that somebody has checked."""

from dataclasses import replace

from harken.events import Checked, merge_spans
from harken.labels.sets import Recording

# None stands for a recording that was checked throughout.
Spans = tuple[Checked, ...] | None


def checked_within(spans: Spans, start: float, length: float, speed: float = 1.0) -> Spans:
    """What is left of the spans in `length` seconds that are played from `start` at this speed."""
    if spans is None:
        return None
    kept = []
    for span in spans:
        begin = max(0.0, (span.start - start) / speed)
        end = min(length, (span.end - start) / speed)
        if begin < end:
            kept.append(replace(span, start=begin, end=end))
    return tuple(kept)


def checked_in_both(one: Spans, other: Spans) -> Spans:
    """Where a class is known in the sum of two recordings."""
    if one is None or other is None:
        return other if one is None else one
    shared = []
    for first in one:
        for second in other:
            same_class = None in (first.label, second.label) or first.label == second.label
            start = max(first.start, second.start)
            end = min(first.end, second.end)
            if same_class and start < end:
                shared.append(Checked(start, end, first.label or second.label))
    return tuple(shared)


def known_stretches(
    recording: Recording, duration: float, margin: float = 0.0
) -> list[tuple[float, float]]:
    """The seconds in which anything is known, widened by a margin, in order and apart."""
    if recording.checked is None:
        return [(0.0, duration)]
    spans = [(span.start, span.end) for span in recording.checked]
    spans += [(event.onset, event.offset) for event in recording.events or ()]
    return merge_spans(
        (max(0.0, start - margin), min(duration, end + margin))
        for start, end in spans
        if start < duration
    )
