"""What the mixer does to sounds must leave their labels true."""

import numpy as np
import pytest
from support.audio import tone, write_audio

from harken.events import frame_targets
from harken.labels.sets import read_clips
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import decode_all
from harken.training.data.scenes import SceneMixer
from harken.training.recipe.scenes import Scenes

RATE = 16_000


@pytest.mark.parametrize("seed", range(4))
def test_a_codec_moves_nothing_in_time(seed):
    sound = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    heard = acoustics.compress(samples := np.pad(sound, 3000), np.random.default_rng(seed))
    assert np.correlate(heard, sound).argmax() == 3000
    assert np.abs(heard - samples).max() > 0.01


def test_a_band_limit_keeps_the_low_and_drops_the_high():
    low, high = (
        acoustics.band_limit(tone(1, RATE, pitch), np.random.default_rng(0)).std()
        for pitch in (3000, 7800)
    )
    assert (low, high) == pytest.approx((0.354, 0), abs=0.02)


def test_a_steady_sound_can_fill_a_window_that_is_longer_than_its_clip(tmp_path):
    write_audio(tmp_path / "clips/hum/a.wav", tone(4.5, RATE), RATE)
    settings = Scenes(
        most_sounds=1,
        empty=0,
        silent_background=1,
        reverberation=0,
        equaliser=0,
        peak_level=(-6, -6),
    )
    timing = Timing(sample_rate=RATE, window=6 * RATE, frame=1600, overlap=0)
    mixer, shares = (
        SceneMixer(decode_all(read_clips(tmp_path / "clips"), RATE, tmp_path), timing, settings),
        [],
    )
    for index in range(20):
        example = mixer.example(index, np.random.default_rng(index))
        marked = frame_targets(example.events, ["hum"], 60, 0.1)[:, 0] > 0
        assert (marked != (example.inputs.reshape(60, -1).std(axis=1) > 0.01)).sum() <= 2
        shares.append(marked.mean())
    assert max(shares) == 1


def test_idle_inputs_span_every_level_without_clipping():
    peaks = [
        np.abs(acoustics.idle_input(8001, RATE, np.random.default_rng(seed))).max()
        for seed in range(100)
    ]
    assert 0 < min(peaks) < 2e-4 and 0.5 < max(peaks) <= 1
