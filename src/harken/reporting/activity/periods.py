"""Counting events in periods of the clock.

Times are whole milliseconds on each recording's own clock, so that an event on the stroke of an
hour falls where `detect --clock` says that it does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Literal, NamedTuple

import numpy as np

from harken.events import Floats, Integers
from harken.reporting.activity.catalogue import Catalogue, Recording

Unit = Literal["minute", "hour", "day", "file"]

MILLISECONDS = {"minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class Tally:
    """The periods that were recorded, in order, and what was heard in them."""

    unit: Unit
    # False where periods count from the start of the only recording, or are files.
    by_clock: bool
    # Each of these has an entry for each period. A number counts units from `EPOCH`, or files.
    numbers: Integers
    names: Sequence[str]
    recorded_seconds: Floats
    # Each of these has an entry for each period and class that was heard in it, sorted by period.
    period_indices: Integers
    class_indices: Integers
    events: Integers
    seconds: Floats


class _Parts(NamedTuple):
    """Spans of time, cut where periods end."""

    periods: Integers
    spans: Integers  # Which span each part is of.
    milliseconds: Integers
    is_first: Integers  # 1 for the part in which a span begins.


def tally(catalogue: Catalogue, unit: Unit) -> Tally:
    """An event counts in the period where it starts, and its seconds where they pass."""
    recordings = catalogue.recordings
    owners = catalogue.recording_indices
    lengths = _milliseconds(np.array([recording.seconds for recording in recordings]))
    onsets = _milliseconds(catalogue.onsets)
    # An offset may have been rounded past the end.
    offsets = np.maximum(np.minimum(_milliseconds(catalogue.offsets), lengths[owners]), onsets)

    by_clock = unit != "file" and all(recording.start for recording in recordings)
    if unit == "file":
        # Laid end to end with room to spare, each file fills one period.
        period_length = int(max(lengths.max(), offsets.max(initial=0))) + 1
        starts = period_length * np.arange(len(recordings))
    else:
        period_length = MILLISECONDS[unit]
        starts = np.array([_wall_milliseconds(recording) for recording in recordings])
    recorded = _cut(starts, starts + lengths, period_length)
    heard = _cut(starts[owners] + onsets, starts[owners] + offsets, period_length)

    # The same hour on two clocks, as when summer time ends, is two periods.
    recording_zones = [_zone(recording) if by_clock else None for recording in recordings]
    zones = sorted(set(recording_zones), key=_eastmost_first)
    zone_indices = np.array([zones.index(zone) for zone in recording_zones])
    recorded_keys = recorded.periods * len(zones) + zone_indices[recorded.spans]
    heard_keys = heard.periods * len(zones) + zone_indices[owners[heard.spans]]
    keys = np.union1d(recorded_keys, heard_keys)
    numbers, period_zones = np.divmod(keys, len(zones))

    if unit == "file":
        names = [recording.name for recording in recordings]
    elif by_clock:
        names = [
            _clock_name(number * period_length, zones[zone])
            for number, zone in zip(numbers.tolist(), period_zones.tolist(), strict=True)
        ]
    else:
        names = [_elapsed_name(number * period_length) for number in numbers.tolist()]

    recorded_periods = np.searchsorted(keys, recorded_keys)
    columns = max(1, len(catalogue.classes))
    heard_cells = np.searchsorted(keys, heard_keys) * columns + catalogue.class_indices[heard.spans]
    cells, part_cells = np.unique(heard_cells, return_inverse=True)
    return Tally(
        unit=unit,
        by_clock=by_clock,
        numbers=numbers,
        names=names,
        recorded_seconds=np.bincount(recorded_periods, recorded.milliseconds, len(keys)) / 1000,
        period_indices=cells // columns,
        class_indices=cells % columns,
        events=np.bincount(part_cells, heard.is_first).astype(np.int64),
        seconds=np.bincount(part_cells, heard.milliseconds) / 1000,
    )


def _cut(starts: Integers, ends: Integers, period_length: int) -> _Parts:
    first_periods = starts // period_length
    last_periods = np.maximum(first_periods, (ends - 1) // period_length)
    counts = last_periods - first_periods + 1
    spans = np.repeat(np.arange(len(starts)), counts)
    places = np.arange(len(spans)) - np.repeat(np.cumsum(counts) - counts, counts)
    periods = first_periods[spans] + places
    part_starts = np.maximum(starts[spans], periods * period_length)
    part_ends = np.minimum(ends[spans], (periods + 1) * period_length)
    return _Parts(periods, spans, part_ends - part_starts, (places == 0).astype(np.int64))


def _milliseconds(seconds: Floats) -> Integers:
    return np.rint(1000 * seconds).astype(np.int64)


def _wall_milliseconds(recording: Recording) -> int:
    if recording.start is None:
        return 0
    return round((recording.start.replace(tzinfo=None) - EPOCH) / timedelta(milliseconds=1))


def _zone(recording: Recording) -> timedelta | None:
    return recording.start.utcoffset() if recording.start else None


def _eastmost_first(zone: timedelta | None) -> tuple[bool, timedelta]:
    """The further east a clock is, the earlier it shows a given hour."""
    return zone is None, -(zone or timedelta())


def _clock_name(milliseconds: int, zone: timedelta | None) -> str:
    start = EPOCH + timedelta(milliseconds=milliseconds)
    return start.replace(tzinfo=None if zone is None else timezone(zone)).isoformat()


def _elapsed_name(milliseconds: int) -> str:
    """An ISO 8601 duration, which nobody can take for a time of day."""
    hours, minutes = divmod(milliseconds // 60_000, 60)
    return f"PT{hours}H{minutes}M"
