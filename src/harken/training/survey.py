"""What the data holds, said before training starts."""

import difflib
import itertools
import logging
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from harken.errors import some_of
from harken.events import Event
from harken.labels.confidences import PRESENT_ABOVE
from harken.metrics.reference import separate_sounds
from harken.model.timing import Timing
from harken.reporting.tables import print_table
from harken.training.data.audio_cache import Decoded
from harken.training.data.prepare import Sets

log = logging.getLogger(__name__)

# A weakly labelled recording may be this many windows long before its tags become doubtful.
_LONGEST_TAGGED = 1.1
# Names of at least this many letters are nearly alike above this ratio of `difflib`'s.
_SHORTEST_COMPARED = 5
_NEARLY_ALIKE = 0.85


def survey(sets: Sets, timing: Timing) -> None:
    training = sets.training_recordings
    if log.isEnabledFor(logging.INFO):
        validation = [decoded for each in sets.validation for decoded in each.recordings]
        _print_audio(sets, validation, timing.sample_rate)
        _print_classes(sets.classes, training, validation)

    marked = sum(len(_present(decoded)) for decoded in training)
    if joined := marked - len(_merged_events(training)):
        log.warning("%d events overlap another of their class, and count as one with it", joined)
    tagged = sets.training.get("weak", ())
    if long := sum(decoded.length > _LONGEST_TAGGED * timing.window for decoded in tagged):
        log.warning(
            "%d weakly labelled recordings outlast the window, so a crop may miss the tagged sound",
            long,
        )
    for pair in near_duplicates(sets.classes):
        log.warning("The classes %r and %r are spelt nearly alike, and are trained as two", *pair)
    for annotated in dict.fromkeys(decoded.recording.annotated for decoded in training):
        if annotated and (unknown := [label for label in sets.classes if label not in annotated]):
            log.info(
                "Unknown, and not absent, in a set that does not annotate them: %s",
                some_of(unknown),
            )
    if not sets.validation:
        log.warning(
            "There is no audio with onsets and offsets to validate on, "
            "so the model is neither scored nor tuned"
        )


def near_duplicates(classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    plain = {label: re.sub(r"[\W_]+", "", label.casefold()) for label in classes}
    for one, other in itertools.combinations(classes, 2):
        if _nearly_alike(plain[one], plain[other]):
            yield one, other


def _nearly_alike(one: str, other: str) -> bool:
    if one.removesuffix("s") == other.removesuffix("s"):
        return True
    if re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False  # Numbered classes, such as call1 and call2, differ on purpose.
    if min(len(one), len(other)) < _SHORTEST_COMPARED:
        return False
    return difflib.SequenceMatcher(None, one, other).ratio() > _NEARLY_ALIKE


def _print_audio(sets: Sets, validation: list[Decoded], rate: int) -> None:
    rows = []
    for role, recordings in (sets.training | {"validation": validation}).items():
        minutes = sum(decoded.length for decoded in recordings) / rate / 60
        if recordings:
            rows.append([role, str(len(recordings)), f"{minutes:.1f}"])
    print_table(["Audio", "Recordings", "Minutes"], rows, sys.stderr)


def _print_classes(
    classes: Sequence[str], training: Sequence[Decoded], validation: Sequence[Decoded]
) -> None:
    events = Counter[str]()
    minutes = dict.fromkeys(classes, 0.0)
    for event in _merged_events(training):
        if event.label in minutes:
            events[event.label] += 1
            minutes[event.label] += (event.offset - event.onset) / 60
    tagged = Counter(label for decoded in training for label in decoded.recording.tags or ())
    held_out = Counter(event.label for event in _merged_events(validation))
    rows = [
        [label, f"{events[label]}", f"{time:.2f}", f"{tagged[label]}", f"{held_out[label]}"]
        for label, time in minutes.items()
    ]
    header = ["Class", "Events", "Minutes", "Tagged clips", "Validation events"]
    print_table(header, rows, sys.stderr)


def _present(decoded: Decoded) -> list[Event]:
    """A soft label counts as an event above one half."""
    return [event for event in decoded.recording.events or () if event.confidence > PRESENT_ABOVE]


def _merged_events(recordings: Sequence[Decoded]) -> list[Event]:
    """Labels that only touch stay two sounds."""
    return [
        event for decoded in recordings for event in separate_sounds(decoded.recording.events or ())
    ]
