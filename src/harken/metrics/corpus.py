"""Lining a system's output up with the reference, and refusing what would give a wrong figure."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from harken.audio import recording_id
from harken.errors import LabelError, some_of, suggestion
from harken.events import Event, Integers, Scores
from harken.metrics.reference import Reference, merge_events, pack
from harken.metrics.runs import Detections, Frames
from harken.metrics.segments import Segments

Value = TypeVar("Value")

# MAESTRO's chunks are named <recording>-<start>-<end>, in hundredths of a second.
_CHUNK = re.compile(r"(.+)-(\d{6})-(\d{6})")
LONGEST_RECORDING = 1e7  # Seconds, or about four months.


@dataclass(frozen=True)
class Corpus:
    # The classes that have reference events. The others cannot be scored.
    classes: tuple[str, ...]
    unreferenced: tuple[str, ...]
    reference: Reference
    system: Frames | Detections
    segments: Segments
    # Clips that are chunks of one recording share its number.
    recording_of: Integers
    chunked: bool
    notes: tuple[str, ...]


def build_corpus(
    reference: Mapping[str, Sequence[Event]],
    *,
    scores: Mapping[str, Scores] | None = None,
    events: Mapping[str, Sequence[Event]] | None = None,
    durations: Mapping[str, float] | None = None,
    classes: Sequence[str] | None = None,
) -> Corpus:
    """Each mapping is by file name, with or without an audio suffix. Give either scores or events."""
    notes: list[str] = []
    output = scores if scores is not None else events or {}
    # One side may carry folders that the other has dropped.
    flat = bool(output) and not set(map(_id, reference)) & set(map(_id, output))
    references = _by_id(reference, "the reference", flat)
    ids = list(references)
    if strangers := [name for name in output if _id(name, flat) not in references]:
        raise LabelError(
            f"the reference does not list {some_of(strangers)}; a recording without events needs a row with its name"
        )
    chunks = [match for name in ids if (match := _CHUNK.fullmatch(name)) and match[2] < match[3]]
    chunks = chunks if len(chunks) == len(ids) else []
    known = _by_id(durations or {}, "the durations", flat)
    known = {chunk[0]: (int(chunk[3]) - int(chunk[2])) / 100 for chunk in chunks} | known
    if (scores is not None or durations is not None) and (
        missing := [name for name in ids if name not in known]
    ):
        raise LabelError(
            f"no duration is known for {some_of(missing)}; give the audio, or --durations FILE"
        )
    seconds = [known.get(name, math.nan) for name in ids]

    truth = _prepared(references, seconds, classes, notes)
    referenced = {event.label for clip in truth for event in clip}
    system: Frames | Detections
    if scores is not None:
        clips = _checked_scores(_by_id(scores, "the scores", flat), ids)
        offered: Sequence[str] = clips[0].classes
        if absent := [label for label in classes or sorted(referenced) if label not in offered]:
            raise LabelError(
                f"there are no scores for the class {absent[0]!r}{suggestion(absent[0], offered) or '.'} "
                "To score only some classes, name them with --classes"
            )
        scored = tuple(label for label in offered if label in referenced)
        system, ends = Frames(clips, scored), seconds
    else:
        found = _by_id(events or {}, "the events", flat)
        offered = sorted({event.label for clip in found.values() for event in clip})
        if absent := [
            label for label in classes or () if label not in referenced and label not in offered
        ]:
            raise LabelError(f"there is no class {absent[0]!r}{suggestion(absent[0], referenced)}")
        scored = tuple(sorted(referenced))
        detections = [merge_events(found.get(name, ()), touching=False) for name in ids]
        if joined := sum(map(len, found.values())) - sum(map(len, detections)):
            notes.append(
                f"{joined} detections overlapped another of their class, and were merged with it"
            )
        system = Detections(pack(detections, seconds, scored))
        # As in sed_eval, a clip's segments run to its last event on either side.
        ends = [
            max((event.offset for event in (*one, *other)), default=0)
            for one, other in zip(truth, detections, strict=True)
        ]
    if not scored:
        raise LabelError("the reference has no events to score against")
    unreferenced = tuple(label for label in classes or offered if label not in referenced)
    if unreferenced:
        notes.append(f"left out of every mean, having no reference events: {some_of(unreferenced)}")
    if max(ends) > LONGEST_RECORDING:
        raise LabelError(
            f"{ids[int(np.argmax(ends))]!r} lasts {max(ends):g} s; the limit is {LONGEST_RECORDING:g} s"
        )
    recording_of, segments = _segments(chunks, ends, known)
    return Corpus(
        scored,
        unreferenced,
        pack(truth, seconds, scored),
        system,
        segments,
        recording_of,
        bool(chunks),
        tuple(notes),
    )


def _id(name: str, flat: bool = False) -> str:
    name = unicodedata.normalize("NFC", recording_id(name)).replace("\\", "/").removeprefix("./")
    return name.rpartition("/")[2] if flat else name


def _by_id(by_name: Mapping[str, Value], what: str, flat: bool) -> dict[str, Value]:
    names: dict[str, str] = {}
    for name in by_name:
        if (other := names.setdefault(_id(name, flat), name)) != name:
            raise LabelError(
                f"{other!r} and {name!r} in {what} cannot be told apart without their suffixes"
            )
    return {key: by_name[name] for key, name in names.items()}


def _prepared(
    references: Mapping[str, Sequence[Event]],
    seconds: Iterable[float],
    classes: Sequence[str] | None,
    notes: list[str],
) -> list[list[Event]]:
    wanted = [
        [event for event in clip if not classes or event.label in classes]
        for clip in references.values()
    ]
    confident = [[event for event in clip if event.confidence > 0.5] for clip in wanted]
    merged = [merge_events(clip) for clip in confident]
    counts = [sum(map(len, clips)) for clips in (wanted, confident, merged)]
    late = sum(
        event.offset > end + 1e-6
        for clip, end in zip(merged, seconds, strict=True)
        for event in clip
    )
    findings = {
        "soft labels have a confidence of 0.5 or less, and count as absent": counts[0] - counts[1],
        "reference events overlapped or touched another of their class, and were merged with it": counts[
            1
        ]
        - counts[2],
        "reference events end after their recording does, and were kept whole": late,
    }
    notes += [f"{count} {finding}" for finding, count in findings.items() if count]
    return merged


def _checked_scores(scores: Mapping[str, Scores], ids: Sequence[str]) -> list[Scores]:
    if missing := [name for name in ids if name not in scores]:
        raise LabelError(f"there are no scores for {some_of(missing)}")
    classes = scores[ids[0]].classes
    if len(set(classes)) < len(classes):
        raise LabelError(f"the scores of {ids[0]!r} name a class twice")
    for name in ids:
        clip = scores[name]
        if clip.classes != classes:
            raise LabelError(
                f"the scores of {name!r} and {ids[0]!r} do not have the same classes in the same order"
            )
        if len(clip.values) == 0 or not (
            np.isfinite(clip.times).all() and (np.diff(clip.times) > 0).all()
        ):
            raise LabelError(f"the scores of {name!r} need at least one frame, and rising times")
        if not clip.values.max() < np.inf:
            frame, column = np.argwhere(~(clip.values < np.inf))[0]
            value = clip.values[frame, column]
            raise LabelError(
                f"the score of {classes[column]!r} in {name!r} is {value} at {clip.times[frame]:g} s"
            )
    return [scores[name] for name in ids]


def _segments(
    chunks: Sequence[re.Match[str]], ends: Sequence[float], durations: Mapping[str, float]
) -> tuple[Integers, Segments]:
    if not chunks:
        recording_of = np.arange(len(ends))
        return recording_of, Segments(
            recording_of, np.zeros_like(recording_of), np.ceil(ends).astype(np.int64)
        )
    names, recording_of = np.unique([chunk[1] for chunk in chunks], return_inverse=True)
    reached = np.zeros(len(names))
    np.maximum.at(reached, recording_of, [int(chunk[3]) / 100 for chunk in chunks])
    lengths = np.ceil(
        [durations.get(name, end) for name, end in zip(names, reached, strict=True)]
    ).astype(np.int64)
    return recording_of, Segments(
        recording_of, np.array([int(chunk[2]) // 100 for chunk in chunks]), lengths
    )
