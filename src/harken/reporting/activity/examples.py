"""The surest few events of each class, with their sound."""

from dataclasses import dataclass

import numpy as np

from harken.audio import read_excerpt
from harken.detection.options import AudioOptions
from harken.errors import AudioError
from harken.events import Event
from harken.reporting.activity.catalogue import Catalogue
from harken.reporting.sound import audible, mp3, slowing_for

_EXAMPLES_PER_CLASS = 3
_PADDING_SECONDS = 0.4
_LONGEST_SECONDS = 4.0
# Keeps the page small enough to send. As text in the page, these bytes grow by a third.
_MOST_SOUND_BYTES = 3_500_000
_RATE = 24_000


@dataclass(frozen=True)
class Example:
    event: int  # Its index in the catalogue.
    # An MP3 file. None once the page holds as much sound as it may, or if the audio is damaged.
    sound: bytes | None


def surest_examples(catalogue: Catalogue, options: AudioOptions) -> list[Example]:
    count = np.minimum(catalogue.events_by_class(), _EXAMPLES_PER_CLASS).sum()
    examples = []
    sound_bytes = 0
    for event in catalogue.surest_in_turn()[:count].tolist():
        sound = _sound(catalogue, event, options) if sound_bytes < _MOST_SOUND_BYTES else None
        sound_bytes += len(sound or b"")
        examples.append(Example(event, sound))
    return examples


def _sound(catalogue: Catalogue, index: int, options: AudioOptions) -> bytes | None:
    recording = catalogue.recordings[catalogue.recording_indices[index]]
    label = catalogue.classes[catalogue.class_indices[index]]
    event = Event(label, catalogue.onsets[index], catalogue.offsets[index])
    start = max(0.0, event.onset - _PADDING_SECONDS)
    end = min(event.offset + _PADDING_SECONDS, start + _LONGEST_SECONDS)
    try:
        excerpt = read_excerpt(recording.path, start, end, options.salvage)
        samples = np.concatenate(list(excerpt.mono(options.channel).at(excerpt.rate)))
    except AudioError:
        return None
    slowed = slowing_for(event, samples, excerpt.rate, start)
    # Slowed sound lasts longer, so less of it is taken, with less padding.
    first = round((event.onset - start) * (1 - 1 / slowed) * excerpt.rate)
    kept = samples[first:][: round(_LONGEST_SECONDS / slowed * excerpt.rate)]
    return mp3(audible(kept, excerpt.rate, _RATE, slowed), _RATE) if len(kept) else None
