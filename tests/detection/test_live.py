"""Streams of samples, in Python."""

import operator

import numpy as np
import pytest
from support.audio import burst

import harken
from harken.detection import runner
from harken.errors import AudioError

RATE = 44_100
SAMPLES = burst(32, 0.5, 1, RATE) + burst(32, 8, 21, RATE) + burst(32, 31, 32, RATE)


@pytest.mark.parametrize("postprocess", ["none", "median", "boxes", "hysteresis"])
@pytest.mark.parametrize("onsets", [False, True])
def test_a_stream_gives_the_events_of_the_whole_recording(postprocess, onsets, energy_model):
    detector = harken.load(energy_model).using(postprocess=postprocess, threshold=0.1)
    cuts = np.sort(np.random.default_rng(0).integers(len(SAMPLES), size=200))
    items = detector.stream(np.split(SAMPLES, cuts), RATE, onsets=onsets, hop=2)
    events = [item for item in items if isinstance(item, harken.Event)]
    assert sorted(events, key=lambda event: event.onset) == detector.detect(SAMPLES, RATE)
    assert len(events) >= 3


def test_each_onset_is_announced_once_and_at_once(energy_model):
    seconds_fed = 0.0

    def blocks():
        nonlocal seconds_fed
        for block in np.split(SAMPLES, 320):
            seconds_fed += len(block) / RATE
            yield block

    onsets = []
    for item in harken.load(energy_model).stream(blocks(), RATE, onsets=True):
        if isinstance(item, harken.Onset):
            assert seconds_fed - item.onset < 0.75
            onsets.append(item.onset)
    assert onsets == pytest.approx([0.5, 8, 31], abs=0.03)


@pytest.mark.parametrize("rate", [8000, 16_000, RATE])
def test_joining_short_blocks_delays_no_event(rate, energy_model, monkeypatch):
    samples = burst(32, 0.5, 1, rate) + burst(32, 8, 21, rate)
    detector = harken.load(energy_model)

    def blocks_left_at_each_event():
        blocks = iter(np.array_split(samples, 1000))
        return [operator.length_hint(blocks) for _ in detector.stream(blocks, rate)]

    joined = blocks_left_at_each_event()
    monkeypatch.setattr(runner, "samples_lacking", lambda *_: 0)
    assert joined == blocks_left_at_each_event()
    assert joined[0] > 0


def test_a_failure_in_a_stream_reaches_the_caller(energy_model):
    with pytest.raises(AudioError, match="NaN"):
        list(harken.load(energy_model).stream([SAMPLES, np.full(9, np.nan)], RATE, onsets=True))
