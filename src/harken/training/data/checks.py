"""Refusing data from which a model would learn the wrong thing."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from harken.detection.options import AudioOptions
from harken.errors import LabelError, some_of
from harken.search.unmarked import find_unmarked
from harken.training.data.audio_cache import Decoded
from harken.training.data.partial import known_stretches
from harken.training.data.teacher import Teacher

log = logging.getLogger(__name__)


def within_audio(name: str, recordings: Sequence[Decoded], rate: int) -> list[Decoded]:
    """A set without the events that start after their recording. Most of them must not."""
    kept = []
    total = 0
    late = 0
    for decoded in recordings:
        recording = decoded.recording
        duration = decoded.length / rate
        if recording.events:
            in_time = tuple(event for event in recording.events if event.onset < duration)
            total += len(recording.events)
            late += len(recording.events) - len(in_time)
            recording = replace(recording, events=in_time)
        if known_stretches(recording, duration):
            kept.append(replace(decoded, recording=recording))
    finding = f"{name}: {late} of {total} events start after their recording has ended"
    if late >= total / 2 > 0:
        raise LabelError(f"{finding}; are the times in milliseconds or samples, and not seconds?")
    if late:
        log.warning("%s, and are not used", finding)
    return kept


def check_fully_marked(name: str, recordings: Sequence[Decoded], options: AudioOptions) -> None:
    """Labels that were taken for complete must not have left most of their sounds unmarked."""
    labelled = [decoded.recording for decoded in recordings]
    if unmarked := find_unmarked(labelled, options.channel, options.salvage):
        raise LabelError(
            f"{name}: {unmarked[0]}. Training would take them for other sounds. "
            "Pass `marked=until-last` if each class is marked up to its last mark, "
            "`marked=only` if the marks are just examples, or `marked=all` if none is missing"
        )


def check_teacher_hears(teacher: Teacher, recordings: Sequence[Decoded]) -> None:
    """A student learns a class only if it sounds in the audio."""
    if any(decoded.teacher_scores is None for decoded in recordings):
        return  # Scenes are yet to be mixed.
    heard = {label for decoded in recordings for label in decoded.recording.classes}
    heard |= {event.label for decoded in recordings for event in teacher.events(decoded)}
    classes = teacher.detector.classes
    if not heard:
        raise LabelError(
            f"the teacher detects nothing of {some_of(classes)} in the training audio, "
            "so there is nothing to learn"
        )
    if unheard := [label for label in classes if label not in heard]:
        log.warning(
            "The teacher never detects %s in the training audio, so the student will not either",
            some_of(unheard),
        )
