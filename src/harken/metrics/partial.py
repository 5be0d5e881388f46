"""Partial labels: where a class is known to be there or not, and where nobody has looked.

What is unknown counts neither as a hit, nor as a false alarm, nor as time. A detection is never cut
to fit the known audio, as that would set its ends right for it. If it is no hit, it is a false
alarm where at least half of it is known, and is otherwise left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harken.events import Checked, Event, Floats, Integers
from harken.metrics.changes import Flags

# By a recording's name. One that is missing or has None was checked everywhere, for every class.
CheckedSpans = Mapping[str, Sequence[Checked] | None]

_SLACK_SECONDS = 1e-6


class Known:
    """The spans of several clips in which one class is known. They are ordered, and lie apart."""

    def __init__(self, spans: Iterable[tuple[int, float, float]], complete: Flags) -> None:
        """`spans` has the clip, start and end. `complete` flags the clips that need none."""
        joined: list[list[float]] = []
        for clip, start, end in sorted(spans):
            if joined and clip == joined[-1][0] and start <= joined[-1][2] + _SLACK_SECONDS:
                joined[-1][2] = max(joined[-1][2], end)
            else:
                joined.append([clip, start, end])
        clips, self.starts, self.ends = np.array(joined, np.float64).reshape(-1, 3).T
        self.clips = clips.astype(np.int64)
        self.complete = complete

    def seconds(self, durations: Floats) -> Floats:
        """How much of each clip is known."""
        lengths = np.minimum(self.ends, durations[self.clips]) - self.starts
        known = np.bincount(self.clips, lengths.clip(min=0), minlength=len(durations))
        return np.where(self.complete | np.isnan(durations), durations, known)

    def holds_half(self, clips: Integers, onsets: Floats, offsets: Floats) -> Flags:
        """Whether at least half of each of these spans is known."""
        if self.complete.all():
            return np.ones(len(clips), bool)
        if len(self.clips) == 0 or len(clips) == 0:
            return self.complete[clips]
        # On one line with all clips end to end, the known seconds are a running total.
        latest = offsets.max()
        stride = latest + 1
        edges = np.column_stack([self.starts, self.ends]).clip(0, latest)  # (spans, 2)
        places = (edges + stride * self.clips[:, None]).ravel()
        totals = np.append(0, np.repeat(np.diff(edges).cumsum(), 2)[:-1])

        def known_before(times: Floats) -> Floats:
            return np.interp(times + stride * clips, places, totals)

        known = known_before(offsets) - known_before(onsets)
        return self.complete[clips] | (known + _SLACK_SECONDS >= (offsets - onsets) / 2)


class Knowledge:
    """What is known of each class in several clips: their checked spans, and their own events."""

    def __init__(
        self, events: Sequence[Iterable[Event]], checked: Sequence[Iterable[Checked] | None]
    ) -> None:
        self._complete = np.array([spans is None for spans in checked], bool)
        self._spans: dict[str | None, list[tuple[int, float, float]]] = defaultdict(list)
        for clip, (own_events, spans) in enumerate(zip(events, checked, strict=True)):
            if spans is None:
                continue
            for span in spans:
                self._spans[span.label].append((clip, span.start, span.end))
            for event in own_events:
                self._spans[event.label].append((clip, event.onset, event.offset))

    @property
    def partly_checked_clips(self) -> int:
        return int((~self._complete).sum())

    def of(self, label: str) -> Known:
        for_every_class = self._spans.get(None, [])
        return Known([*for_every_class, *self._spans.get(label, [])], self._complete)


def known_frames(
    events: Iterable[Event],
    checked: Iterable[Checked] | None,
    classes: Sequence[str],
    times: Floats,
) -> Flags:
    """(frames, classes): what is known in one recording whose frames have these edges."""
    knowledge = Knowledge([events], [checked])
    clips = np.zeros(len(times) - 1, np.int64)
    columns = [knowledge.of(label).holds_half(clips, times[:-1], times[1:]) for label in classes]
    return np.stack(columns, axis=1)
