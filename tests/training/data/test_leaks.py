import numpy as np
import pytest
from support.audio import write_audio
from support.training import RATE, audio_cache, scene, stored

from harken.labels.sets import Recording
from harken.training.data.leaks import copies_of


def sounds(seed, seconds):
    return scene(np.random.default_rng(seed), seconds)[0]


@pytest.mark.parametrize("seconds", [4, 16])
def test_a_renamed_and_re_encoded_copy_is_found(seconds, tmp_path):
    samples = sounds(0, seconds)
    write_audio(tmp_path / "other.mp3", samples, RATE, "mp3")
    (copy,) = audio_cache(tmp_path).decode([Recording("other", tmp_path / "other.mp3")])
    assert copies_of([stored(tmp_path, samples)], [copy]) == [copy]


def test_a_recording_whose_start_is_scored_on_is_found(tmp_path):
    samples = sounds(0, 30)
    whole = stored(tmp_path, samples, "whole")
    assert copies_of([stored(tmp_path, samples[: 14 * RATE])], [whole]) == [whole]


def test_the_same_sounds_at_the_same_times_make_no_copy(tmp_path):
    levels = np.repeat([0.01, 0.5, 0.01, 0.01], RATE)
    noises = np.random.default_rng(0).normal(size=(2, len(levels)))
    one, namesake = (stored(tmp_path, levels * noise) for noise in noises)
    assert copies_of([one], [namesake]) == []


@pytest.mark.parametrize(("own_seconds", "outro_seconds"), [(4, 0), (20, 0), (20, 6)])
def test_a_shared_intro_makes_no_copy_and_hides_none(own_seconds, outro_seconds, tmp_path):
    intro = sounds(100, 12)

    def episode(seed, gain=1.0):
        parts = [intro, sounds(seed, own_seconds), intro[: outro_seconds * RATE]]
        return stored(tmp_path, gain * np.concatenate(parts), f"{seed} at {gain}")

    unseen = [episode(0), episode(1), episode(2)]
    quieter_copy = episode(1, gain=0.5)
    assert copies_of(unseen, [episode(3), quieter_copy, episode(4)]) == [quieter_copy]
