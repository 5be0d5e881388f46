"""Reference events, packed into arrays for the compiled sweeps."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from harken.events import Event, Floats, Integers


class Reference(NamedTuple):
    """Events ordered by clip, class and onset. A group is the events of one class in one clip."""

    onsets: Floats
    offsets: Floats
    # Seconds of its group before each event.
    elapsed: Floats
    event_clips: Integers
    event_classes: Integers
    group_starts: Integers  # (groups + 1,), into the events
    group_classes: Integers
    clip_starts: Integers  # (clips + 1,), into the groups
    durations: Floats  # (clips,)
    class_seconds: Floats


def merge_events(events: Iterable[Event], touching: bool = True) -> list[Event]:
    """Join the events of a class that overlap, or also touch. The result is ordered by class and onset."""
    merged: list[Event] = []
    for event in sorted(events, key=lambda event: (event.label, event.onset)):
        last = merged[-1] if merged else None
        if (
            last
            and last.label == event.label
            and (event.onset < last.offset or (touching and event.onset == last.offset))
        ):
            merged[-1] = Event(
                last.label,
                last.onset,
                max(last.offset, event.offset),
                max(last.confidence, event.confidence),
            )
        else:
            merged.append(event)
    return merged


def pack(
    clips: Sequence[Iterable[Event]], durations: Sequence[float], classes: Sequence[str]
) -> Reference:
    """Pack events that are already merged. Those of other classes are left out."""
    columns = {label: column for column, label in enumerate(classes)}
    spans: list[tuple[float, float, float]] = []
    group_starts, group_classes, clip_starts = [0], [], [0]
    for events in clips:
        groups: dict[int, list[Event]] = defaultdict(list)
        for event in events:
            if event.label in columns:
                groups[columns[event.label]].append(event)
        for column, group in groups.items():
            elapsed = 0.0
            for event in group:
                spans.append((event.onset, event.offset, elapsed))
                elapsed += event.offset - event.onset
            group_starts.append(len(spans))
            group_classes.append(column)
        clip_starts.append(len(group_classes))
    onsets, offsets, before = np.array(spans, np.float64).reshape(-1, 3).T.copy()
    event_classes = np.repeat(np.array(group_classes, np.int64), np.diff(group_starts))
    return Reference(
        onsets,
        offsets,
        before,
        np.repeat(np.repeat(np.arange(len(clips)), np.diff(clip_starts)), np.diff(group_starts)),
        event_classes,
        np.array(group_starts, np.int64),
        np.array(group_classes, np.int64),
        np.array(clip_starts, np.int64),
        np.array(durations, np.float64),
        np.bincount(event_classes, offsets - onsets, minlength=len(classes)).astype(np.float64),
    )
