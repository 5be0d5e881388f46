"""Guesses that fill out a few marks, from what `find` makes of the audio around them.

From a few marks, a network hardly learns what else there is to hear, and fires on any sound that
it has not met. As is usual in learning from positive and unlabelled examples, the audio that is
plainly unlike every mark then serves as more negatives. A network that starts from nothing also
learns a few marks by heart, so the sounds that are just like them can serve as more marks.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harken.detection.options import AudioOptions
from harken.errors import some_of
from harken.events import Checked, Event
from harken.labels.sets import Recording
from harken.search.examples import read_stretch
from harken.search.finder import Finder
from harken.training.data.audio_cache import Decoded
from harken.training.data.partial import known_stretches
from harken.training.recipe.data import TargetSettings

log = logging.getLogger(__name__)

# What `find` gives this confidence stays unknown. Its own threshold is 0.5.
_DOUBTFUL = 0.3
# So does this share of its length on either side, as its ends are only estimates.
_DOUBT_MARGIN = 0.25
# What it gives more than this may count as a mark.
_SURE = 0.9
# Seconds that are searched on either side of the labels: in all, and at most beside each stretch.
_SEARCHED = 600.0
_FURTHEST = 120.0


def with_guesses(
    recordings: Sequence[Decoded], rate: int, settings: TargetSettings, options: AudioOptions
) -> list[Decoded]:
    """The strongly labelled recordings, with more background and marks where there is little."""
    partial = [decoded for decoded in recordings if decoded.recording.checked is not None]
    if not partial:
        return list(recordings)
    marks = Counter(event.label for each in recordings for event in each.recording.events or ())
    few_marks = sorted(label for label in marks if marks[label] < settings.least_marks)
    lacking = sorted(
        label
        for label in marks
        if sum(_background(each, label, rate) for each in recordings) < settings.least_background
    )
    if not (lacking or few_marks):
        return list(recordings)
    if lacking:
        log.info(
            "Little audio was checked for %s, so what is plainly unlike the marks counts as absent",
            some_of(lacking),
        )
    labelled = [decoded.recording for decoded in recordings]
    finder = Finder.learn(labelled, options.channel, options.salvage)
    count = sum(len(known_stretches(each.recording, each.length / rate)) for each in partial)
    reach = min(_FURTHEST, _SEARCHED / count)

    def extended(decoded: Decoded) -> Decoded:
        recording = decoded.recording
        if recording.checked is None:
            return decoded
        spans = list(recording.checked)
        events = list(recording.events or ())
        for start, end in known_stretches(recording, decoded.length / rate, reach):
            # Without its name, as the finder would pass over that file's marks at the wrong times.
            audio = replace(read_stretch(recording.path, start, end, options), name="")
            doubtful = list(finder.events(audio, _DOUBTFUL))
            for label in lacking:
                own = [event for event in doubtful if event.label == label]
                spans += _between(own, label, start, end)
            sure = [
                each for each in doubtful if each.label in few_marks and each.confidence > _SURE
            ]
            events += _as_marks(sure, start, recording)
        recording = replace(recording, events=tuple(events), checked=tuple(spans))
        return replace(decoded, recording=recording)

    guessed = [extended(decoded) for decoded in recordings]
    if added := sum(len(each.recording.events or ()) for each in guessed) - marks.total():
        log.info("There are few marks, so %d sounds just like them count as marks too", added)
    return guessed


def _as_marks(found: Iterable[Event], start: float, recording: Recording) -> Iterator[Event]:
    """Those that lie where nothing is known of their class. Their times run from `start`."""
    known = [(each.onset, each.offset, each.label) for each in recording.events or ()]
    checked = [(each.start, each.end, each.label) for each in recording.checked or ()]
    for event in found:
        onset = start + event.onset
        offset = start + event.offset
        if not any(
            first < offset and onset < last and label in (None, event.label)
            for first, last, label in [*known, *checked]
        ):
            yield Event(event.label, onset, offset)


def _background(decoded: Decoded, label: str, rate: int) -> float:
    """The seconds that were gone through for a class, and found free of it."""
    recording = decoded.recording
    if recording.annotated is not None and label not in recording.annotated:
        return 0.0
    marks = [event for event in recording.events or () if event.label == label]
    checked = decoded.length / rate
    if recording.checked is not None:
        # A span without a mark in it is a rejected candidate, which is no ordinary audio.
        checked = sum(
            span.end - span.start
            for span in recording.checked
            if span.label is None
            or (span.label == label and any(span.start <= mark.onset < span.end for mark in marks))
        )
    return max(0.0, checked - sum(mark.offset - mark.onset for mark in marks))


def _between(doubtful: Iterable[Event], label: str, start: float, end: float) -> Iterator[Checked]:
    """The spans up to `end` that are clear of the events, whose times run from `start`."""
    clear_from = start
    for event in sorted(doubtful, key=lambda event: event.onset):
        margin = _DOUBT_MARGIN * (event.offset - event.onset)
        clear_until = start + event.onset - margin
        if clear_from < clear_until:
            yield Checked(clear_from, clear_until, label)
        clear_from = max(clear_from, start + event.offset + margin)
    if clear_from < end:
        yield Checked(clear_from, end, label)
