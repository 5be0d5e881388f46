"""Events as the metrics count them, packed into arrays for the compiled sweeps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harken.events import Event, Floats, Integers
from harken.labels.confidences import PRESENT_ABOVE

# An offset that was computed as onset + duration can pass the next onset by a rounding error.
_ROUNDING_SECONDS = 1e-6


class PackedEvents(NamedTuple):
    """Events ordered by clip, class and onset. A group is the events of one class in one clip."""

    onsets: Floats  # (events,)
    offsets: Floats  # (events,)
    seconds_before: Floats  # (events,), the summed length of the earlier events of its group
    clips: Integers  # (events,)
    classes: Integers  # (events,)
    group_starts: Integers  # (groups + 1,), into the events
    group_classes: Integers  # (groups,)
    clip_starts: Integers  # (clips + 1,), into the groups
    class_seconds: Floats  # (classes,), the summed length of each class's events

    def of_class(self, column: int) -> Integers:
        """The indices of one class's events."""
        return np.flatnonzero(self.classes == column)

    def count_by_clip(self, column: int) -> Integers:
        """How many events of one class each clip has."""
        return np.bincount(self.clips[self.classes == column], minlength=len(self.clip_starts) - 1)


def merge_events(events: Iterable[Event], touching: bool = True) -> list[Event]:
    """Join the events of a class that overlap, or also touch. They come by class and onset."""
    merged: list[Event] = []
    for event in sorted(events, key=lambda event: (event.label, event.onset)):
        if merged and _continues(merged[-1], event, touching):
            last = merged[-1]
            offset = max(last.offset, event.offset)
            confidence = max(last.confidence, event.confidence)
            merged[-1] = replace(last, offset=offset, confidence=confidence)
        else:
            merged.append(event)
    return merged


def _continues(earlier: Event, later: Event, touching: bool) -> bool:
    if earlier.label != later.label:
        return False
    if touching:
        return later.onset <= earlier.offset
    return later.onset < earlier.offset - _ROUNDING_SECONDS


def separate_sounds(labels: Sequence[Event]) -> list[Event]:
    """One recording's reference as event F1 counts it. Labels that only touch stay two sounds.

    Soft labels are the exception: they rate a grid of segments, so those that touch are one sound.
    """
    soft = any(event.confidence < 1 for event in labels)
    present = [event for event in labels if event.confidence > PRESENT_ABOVE]
    return merge_events(present, touching=soft)


def pack(clips: Sequence[Iterable[Event]], classes: Sequence[str]) -> PackedEvents:
    """Pack what `merge_events` gave for each clip. Events of other classes are left out."""
    columns = {label: column for column, label in enumerate(classes)}
    rows: list[tuple[float, float, float]] = []
    group_starts = []
    group_classes = []
    clip_starts = [0]
    for events in clips:
        label = None
        for event in events:
            if event.label not in columns:
                continue
            if event.label != label:
                label = event.label
                seconds_before = 0.0
                group_starts.append(len(rows))
                group_classes.append(columns[label])
            rows.append((event.onset, event.offset, seconds_before))
            seconds_before += event.offset - event.onset
        clip_starts.append(len(group_classes))
    group_starts.append(len(rows))

    onsets, offsets, before = np.array(rows, np.float64).reshape(-1, 3).T.copy()
    group_sizes = np.diff(group_starts)
    group_clips = np.repeat(np.arange(len(clips)), np.diff(clip_starts))
    event_classes = np.repeat(np.array(group_classes, np.int64), group_sizes)
    class_seconds = np.bincount(event_classes, offsets - onsets, minlength=len(classes))
    return PackedEvents(
        onsets=onsets,
        offsets=offsets,
        seconds_before=before,
        clips=np.repeat(group_clips, group_sizes),
        classes=event_classes,
        group_starts=np.array(group_starts, np.int64),
        group_classes=np.array(group_classes, np.int64),
        clip_starts=np.array(clip_starts, np.int64),
        class_seconds=class_seconds.astype(np.float64),
    )
