"""When a recording began, by the clock."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

from pydantic import field_validator

from harken.audio.clock.file_names import check_pattern, time_by_pattern, time_in_name
from harken.audio.clock.metadata import Stamp, read_stamp
from harken.audio.lengths import duration
from harken.errors import AudioError
from harken.settings import Options

_ZONE_STEP = timedelta(minutes=15)
_WIDEST_ZONE = timedelta(hours=14)
# A phone names a file and stamps it at slightly different moments.
_AGREEMENT = timedelta(seconds=5)


class ClockOptions(Options):
    """Where a recording's start comes from, besides its metadata and the usual file names."""

    clock: bool = False
    """Add the column time: each event's start by the clock, in ISO 8601."""

    clock_pattern: str | None = None
    """How file names state the start, in strftime's codes, such as %d.%m.%Y_%H%M."""

    modified_time: bool = False
    """Where nothing states the start, take the file's modification time for its end."""

    @property
    def wants_clock(self) -> bool:
        return self.clock or self.clock_pattern is not None or self.modified_time

    @field_validator("clock_pattern")
    @classmethod
    def _states_a_date(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            check_pattern(pattern)
        return pattern


def start_time(path: Path, options: ClockOptions) -> datetime | None:
    """The time of a recording's first sample, with a zone only if the recording states one."""
    if options.clock_pattern and (start := time_by_pattern(path, options.clock_pattern)):
        return start
    named = time_in_name(path.name)
    try:
        if not path.is_file():  # A named pipe can be read only once.
            return named
        if stamp := read_stamp(path):
            return _start_from(stamp, named, path)
        if named is None and options.modified_time:
            return datetime.fromtimestamp(path.stat().st_mtime) - _length(path)
    except (AudioError, OSError):
        pass  # It is reported when the file is decoded.
    return named


def _start_from(stamp: Stamp, named: datetime | None, path: Path) -> datetime:
    if stamp.marks == "start":
        return stamp.time
    if named is None and stamp.marks == "either":
        return stamp.time
    earlier = stamp.time - _length(path)
    if named is None:
        return earlier
    # A phone names a file by local time and stamps it in UTC. Together they state the zone.
    if local := _with_zone(named, earlier) or _with_zone(named, stamp.time):
        return local
    # An editor stamps a file when it exports it, so a name that disagrees is the better guide.
    return earlier if stamp.marks == "end" else named


def _with_zone(named: datetime, instant: datetime) -> datetime | None:
    """The named time in the zone in which it is that instant, if there is one."""
    if named.tzinfo:
        return named
    difference = named - instant.replace(tzinfo=None)
    offset = round(difference / _ZONE_STEP) * _ZONE_STEP
    if abs(offset) > _WIDEST_ZONE or abs(difference - offset) > _AGREEMENT:
        return None
    return named.replace(tzinfo=timezone(offset))


def _length(path: Path) -> timedelta:
    return timedelta(seconds=round(duration(path), 3))
