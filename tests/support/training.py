"""Tones that any network can tell apart, and short recipes to learn them with. No torch."""

import numpy as np
from support.audio import tone, write_audio

from harken.api.training import TrainOptions, resolve_recipe
from harken.detection.options import AudioOptions
from harken.events import Event
from harken.labels.sets import Recording
from harken.model.timing import Timing
from harken.training.data.audio_cache import AudioCache
from harken.training.data.manifest import list_sets
from harken.training.data.prepare import prepare_sets

RATE = 16_000
PITCHES = {"low": 400, "high": 2500}
TIMING = Timing(sample_rate=RATE, window=2 * RATE, frame=320, overlap=0)


def scene(rng, seconds=4):
    """Faint noise with a tone in every two seconds, and the tones as events."""
    samples = rng.normal(0, 0.003, seconds * RATE).astype(np.float32)
    events = []
    for start in range(0, seconds, 2):
        label = str(rng.choice(list(PITCHES)))
        onset = start + int(rng.integers(100)) / 100
        length = int(rng.integers(40, 90)) / 100
        sound = tone(length, RATE, PITCHES[label] * rng.uniform(0.9, 1.1))
        samples[round(onset * RATE) :][: len(sound)] += sound
        events.append(Event(label, onset, onset + length))
    return samples, events


def write_labelled(path, samples, events):
    """A recording with an Audacity file beside it."""
    write_audio(path, samples, RATE)
    lines = [f"{event.onset:.3f}\t{event.offset:.3f}\t{event.label}\n" for event in events]
    path.with_suffix(".txt").write_text("".join(lines))


def write_sets(root):
    """Ten recordings each in labelled/, validation/, unlabelled/ and weak.tsv, and clips/."""
    rng = np.random.default_rng(0)
    weak_rows = ["filename\tevent_labels\n"]
    for index in range(10):
        name = f"{index}.wav"
        write_labelled(root / "labelled" / name, *scene(rng))
        write_labelled(root / "validation" / name, *scene(rng))
        write_audio(root / "unlabelled" / name, scene(rng)[0], RATE)
        samples, (event,) = scene(rng, seconds=2)
        write_audio(root / "weak" / name, samples, RATE)
        weak_rows.append(f"{name}\t{event.label}\n")
        for label, pitch in PITCHES.items():
            clip = np.pad(tone(0.5, RATE, pitch + 9 * index), 4000)
            write_audio(root / "clips" / label / name, clip, RATE)
    (root / "weak.tsv").write_text("".join(weak_rows))
    return root


def audio_cache(folder, **options):
    return AudioCache(folder, RATE, AudioOptions(**options), threads=1)


def stored(folder, samples, name="a", **labels):
    """Samples as training holds them, with `Recording`'s fields."""
    return audio_cache(folder).store(Recording(name, folder / f"{name}.wav", **labels), samples)


def recipe_for(settings=None, **options):
    return resolve_recipe(TrainOptions.of(options), settings or {})


def prepared(folder, settings=None, teacher=None, **options):
    """The sets that `harken train` would train on, cached in a folder."""
    recipe = recipe_for(settings, **options)
    cache = AudioCache(folder / "cache", RATE, recipe.data, threads=1)
    return prepare_sets(list_sets(recipe), recipe, TIMING, cache, teacher)
