"""A background for marks that come with little or none.

From a few marks, a network hardly learns what else there is to hear, and fires on any sound that
it has not met. As is usual in learning from positive and unlabelled examples, the audio that is
plainly unlike every mark then serves as more negatives.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harken.detection.options import AudioOptions
from harken.errors import some_of
from harken.events import Checked, Event
from harken.search.examples import read_stretch
from harken.search.finder import Finder
from harken.training.data.audio_cache import Decoded
from harken.training.data.partial import known_stretches

log = logging.getLogger(__name__)

# What `find` gives this confidence stays unknown. Its own threshold is 0.5.
_DOUBTFUL = 0.3
# So does this share of its length on either side, as its ends are only estimates.
_DOUBT_MARGIN = 0.25
# Seconds that are searched on either side of the labels: in all, and at most beside each stretch.
_SEARCHED = 600.0
_FURTHEST = 120.0


def with_background(
    recordings: Sequence[Decoded], rate: int, least_seconds: float, options: AudioOptions
) -> list[Decoded]:
    """The strongly labelled recordings, with more spans for classes with too little background."""
    classes = {label for decoded in recordings for label in decoded.recording.classes}
    partial = [decoded for decoded in recordings if decoded.recording.checked is not None]
    if not partial:
        return list(recordings)
    lacking = sorted(
        label
        for label in classes
        if sum(_background(decoded, label, rate) for decoded in recordings) < least_seconds
    )
    if not lacking:
        return list(recordings)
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
        for start, end in known_stretches(recording, decoded.length / rate, reach):
            # Without its name, as the finder would pass over that file's marks at the wrong times.
            audio = replace(read_stretch(recording.path, start, end, options), name="")
            doubtful = list(finder.events(audio, _DOUBTFUL))
            for label in lacking:
                own = [event for event in doubtful if event.label == label]
                spans += _between(own, label, start, end)
        return replace(decoded, recording=replace(recording, checked=tuple(spans)))

    return [extended(decoded) for decoded in recordings]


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
