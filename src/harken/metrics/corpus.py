"""Lining a system's output up with the reference, and refusing what would give a wrong figure."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harken.errors import LabelError, some_of
from harken.events import Event, Floats, Integers, Scores
from harken.labels.confidences import PRESENT_ABOVE
from harken.labels.naming import recording_key
from harken.metrics.partial import CheckedSpans, Knowledge
from harken.metrics.reference import (
    PackedEvents,
    merge_events,
    pack,
    separate_sounds,
)
from harken.metrics.runs import Detections, Frames
from harken.metrics.segments import Segments

LONGEST_RECORDING = 1e7  # Seconds, or about four months.

# The DCASE recipes cut MAESTRO into chunks of 10 s, named <recording>-<start>-<end> in hundredths
# of a second. Recorders write clock times in the same shape, so a name alone proves nothing.
_CHUNK_NAME = re.compile(r"(.+)-(\d{6})-(\d{6})")
_CHUNK_SECONDS = 10
# By so much, a chunk's audio or frames may differ from the length in its name.
_CHUNK_SLACK_SECONDS = 0.25


@dataclass(frozen=True)
class Corpus:
    """A reference and a system's output. A clip is one file: a recording, or a chunk of one."""

    # The classes that have reference events, which are the columns. The others cannot be scored.
    classes: tuple[str, ...]
    unreferenced: tuple[str, ...]
    # The reference as event F1 counts it, and with labels that touch merged, as PSDS needs it.
    sounds: PackedEvents
    merged: PackedEvents
    knowledge: Knowledge
    system: Frames | Detections
    durations: Floats  # (clips,), NaN where not known
    recording_of: Integers  # (clips,)
    segments: Segments
    chunked: bool
    notes: tuple[str, ...]


class _Chunk(NamedTuple):
    recording: str
    start: float
    end: float


def build_corpus(
    reference: Mapping[str, Sequence[Event]],
    *,
    scores: Mapping[str, Scores] | None = None,
    events: Mapping[str, Sequence[Event]] | None = None,
    durations: Mapping[str, float] | None = None,
    classes: Sequence[str] | None = None,
    checked: CheckedSpans | None = None,
) -> Corpus:
    """Give either scores or events. All mappings spell recordings and classes in the same way.

    Where `checked` has spans for a recording, nothing is known outside those and its events.
    """
    names = list(reference)
    labels = [_of_classes(reference[name], classes) for name in names]
    sounds = [separate_sounds(clip) for clip in labels]
    referenced = sorted({event.label for clip in sounds for event in clip})
    if not referenced:
        raise LabelError("the reference has no events to score against")

    system: Frames | Detections
    if scores is not None:
        clips = _usable_scores(scores, names)
        offered = list(clips[0].classes)
        lacking = [label for label in referenced if label not in offered]
        if lacking:
            raise LabelError(f"there are no scores for the classes {some_of(lacking)}")
        scored = [label for label in offered if label in referenced]
        system = Frames(clips, scored)
        ends = [float(clip.times[-1]) for clip in clips]
        notes = []
    else:
        listed = [_of_classes((events or {}).get(name, ()), classes) for name in names]
        detections = [merge_events(clip, touching=False) for clip in listed]
        offered = sorted({event.label for clip in detections for event in clip})
        scored = referenced
        system = Detections(pack(detections, scored))
        ends = [_last_offset([*one, *other]) for one, other in zip(sounds, detections, strict=True)]
        overlapping = _count(listed) - _count(detections)
        notes = _counted(overlapping, "detections were merged with another of their class")

    chunks = _chunks(names, ends, durations or {})
    seconds = _clip_seconds(names, chunks, durations, needed=scores is not None)
    # As in sed_eval, the segments of a list of events run to the last event on either side.
    lengths = seconds if scores is not None else np.array(ends)
    if lengths.max() > LONGEST_RECORDING:
        longest = names[lengths.argmax()]
        raise LabelError(
            f"{longest!r} lasts {lengths.max():g} s; the limit is {LONGEST_RECORDING:g} s"
        )
    recording_of, segments = _joined(chunks, durations or {}) if chunks else _apart(lengths)

    return Corpus(
        classes=tuple(scored),
        unreferenced=tuple(label for label in classes or offered if label not in referenced),
        sounds=pack(sounds, scored),
        merged=pack([merge_events(clip) for clip in sounds], scored),
        knowledge=Knowledge(labels, [(checked or {}).get(name) for name in names]),
        system=system,
        durations=seconds,
        recording_of=recording_of,
        segments=segments,
        chunked=bool(chunks),
        notes=(*_reference_notes(labels, sounds, seconds), *notes),
    )


def _of_classes(events: Iterable[Event], classes: Sequence[str] | None) -> list[Event]:
    return [event for event in events if not classes or event.label in classes]


def _last_offset(events: Iterable[Event]) -> float:
    return max((event.offset for event in events), default=0.0)


def _count(clips: Iterable[Sequence[Event]]) -> int:
    return sum(len(clip) for clip in clips)


def _counted(count: int, finding: str) -> list[str]:
    return [f"{count} {finding}"] if count else []


def _reference_notes(
    labels: Sequence[Sequence[Event]], sounds: Sequence[Sequence[Event]], seconds: Floats
) -> list[str]:
    absent = sum(event.confidence <= PRESENT_ABOVE for clip in labels for event in clip)
    merged = _count(labels) - absent - _count(sounds)
    late = 0
    for clip, end in zip(sounds, seconds.tolist(), strict=True):
        late += sum(event.offset > end + 1e-6 for event in clip)
    return [
        *_counted(absent, f"soft labels of {PRESENT_ABOVE} or less count as absent"),
        *_counted(merged, "reference events were merged with another of their class"),
        *_counted(late, "reference events end after their recording does, and were kept whole"),
    ]


def _usable_scores(scores: Mapping[str, Scores], names: Sequence[str]) -> list[Scores]:
    classes = scores[names[0]].classes
    if len(set(classes)) < len(classes):
        raise LabelError(f"the scores of {names[0]!r} name a class twice")
    for name in names:
        check_scores(name, scores[name], classes)
    return [scores[name] for name in names]


def check_scores(name: str, scores: Scores, classes: tuple[str, ...]) -> None:
    """Refuse one recording's scores unless they can be ranked beside others of these classes."""
    if scores.classes != classes:
        raise LabelError(
            f"the scores of {name!r} do not have the same classes as the others, in the same order"
        )
    times_rise = np.isfinite(scores.times).all() and (np.diff(scores.times) > 0).all()
    if len(scores.values) == 0 or not times_rise:
        raise LabelError(f"the scores of {name!r} need at least one frame, and rising times")
    if not scores.values.max() < np.inf:  # NaN fails this test too.
        frame, column = np.argwhere(~(scores.values < np.inf))[0]
        raise LabelError(
            f"the score of {scores.classes[column]!r} in {name!r} is "
            f"{scores.values[frame, column]} at {scores.times[frame]:g} s"
        )


def _chunks(
    names: Sequence[str], ends: Sequence[float], durations: Mapping[str, float]
) -> list[_Chunk]:
    """Each clip as a chunk of a recording, or none of them unless all are as long as they say."""
    chunks = []
    for name, last_time in zip(names, ends, strict=True):
        match = _CHUNK_NAME.fullmatch(recording_key(name))
        if match is None:
            return []
        chunk = _Chunk(match[1], int(match[2]) / 100, int(match[3]) / 100)
        length = chunk.end - chunk.start
        if name in durations:
            fits = abs(durations[name] - length) <= _CHUNK_SLACK_SECONDS
        else:
            fits = max(length, last_time) <= _CHUNK_SECONDS + _CHUNK_SLACK_SECONDS
        if length <= 0 or not fits:
            return []
        chunks.append(chunk)
    return chunks


def _clip_seconds(
    names: Sequence[str],
    chunks: Sequence[_Chunk],
    durations: Mapping[str, float] | None,
    needed: bool,
) -> Floats:
    known = dict(durations or {})
    for name, chunk in zip(names, chunks, strict=False):
        known.setdefault(name, chunk.end - chunk.start)
    missing = [name for name in names if name not in known]
    if missing and (needed or durations is not None):
        raise LabelError(
            f"no duration is known for {some_of(missing)}; give the audio, or `durations=FILE`"
        )
    return np.array([known.get(name, math.nan) for name in names], np.float64)


def _apart(lengths: Floats) -> tuple[Integers, Segments]:
    """Each clip as a recording of its own."""
    recording_of = np.arange(len(lengths))
    clip_offsets = np.zeros_like(recording_of)
    return recording_of, Segments(recording_of, clip_offsets, np.ceil(lengths).astype(np.int64))


def _joined(chunks: Sequence[_Chunk], durations: Mapping[str, float]) -> tuple[Integers, Segments]:
    """The recordings that the chunks were cut from."""
    recordings, recording_of = np.unique([chunk.recording for chunk in chunks], return_inverse=True)
    reached = np.zeros(len(recordings))
    np.maximum.at(reached, recording_of, [chunk.end for chunk in chunks])
    stated = {recording_key(name): seconds for name, seconds in durations.items()}
    lengths = [stated.get(name, end) for name, end in zip(recordings, reached, strict=True)]
    clip_offsets = np.array([math.floor(chunk.start) for chunk in chunks])
    return recording_of, Segments(recording_of, clip_offsets, np.ceil(lengths).astype(np.int64))
