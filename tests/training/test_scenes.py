"""What the mixer does to sounds must leave their labels true."""

import numpy as np
import pytest
from support.audio import tone, write_audio

from harken.detection.options import AudioOptions
from harken.errors import RecipeError
from harken.labels.sets import read_clips
from harken.model.timing import Timing
from harken.training.data import acoustics
from harken.training.data.audio_cache import AudioCache
from harken.training.data.scenes import SceneMixer
from harken.training.recipe.scenes import Scenes

RATE = 16_000
WINDOW = 6
STEP = 0.01
UNDISTORTED = {
    "most_sounds": 1,
    "empty": 0,
    "silent_background": 1,
    "reverberation": 0,
    "equaliser": 0,
    "speed": 0,
    "peak_level": (-6, -6),
}


@pytest.fixture
def mixer_of(tmp_path):
    """Builds a mixer from one clip for each folder."""

    def build(clips, **settings):
        for folder, samples in clips.items():
            write_audio(tmp_path / "clips" / folder / "a.wav", samples, RATE)
        cache = AudioCache(tmp_path / "cache", RATE, AudioOptions(), threads=1)
        decoded = cache.decode(read_clips(tmp_path / "clips"))
        timing = Timing(sample_rate=RATE, window=WINDOW * RATE, frame=1600, overlap=0)
        return SceneMixer(decoded, timing, Scenes(**UNDISTORTED | settings))

    return build


def scenes(mixer, count=20):
    return [mixer.example(index, np.random.default_rng(index)) for index in range(count)]


def marked_steps(scene):
    middles = STEP * (np.arange(round(WINDOW / STEP)) + 0.5)
    marked = np.zeros(len(middles), bool)
    for event in scene.events:
        marked |= (event.onset <= middles) & (middles < event.offset)
    return marked


def wrongly_marked_seconds(scene):
    sounding = scene.inputs.reshape(-1, round(STEP * RATE)).std(axis=1) > 0.01
    return STEP * (marked_steps(scene) != sounding).sum()


def repeated(sound, pause, times):
    return np.tile(np.pad(sound, (0, round(pause * RATE))), times)


def strength(samples, pitch):
    spectrum = np.abs(np.fft.rfft(samples)) ** 2
    near = np.abs(np.fft.rfftfreq(len(samples), 1 / RATE) - pitch) < 50
    return np.sqrt(spectrum[near].sum())


@pytest.mark.parametrize("seed", range(4))
def test_a_codec_moves_nothing_in_time(seed):
    sound = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    samples = np.pad(sound, 3000)
    heard = acoustics.compress(samples, np.random.default_rng(seed))
    assert np.correlate(heard, sound).argmax() == 3000
    assert np.abs(heard - samples).max() > 0.01


@pytest.mark.parametrize(("pitch", "expected"), [(3000, 0.354), (7800, 0)])
def test_a_band_limit_keeps_the_low_and_drops_the_high(pitch, expected):
    limited = acoustics.band_limit(tone(1, RATE, pitch), np.random.default_rng(0))
    assert limited.std() == pytest.approx(expected, abs=0.02)


def test_a_distant_sound_is_muffled_and_as_strong():
    sound = tone(1, RATE, 200) + tone(1, RATE, 7000)
    heard = [acoustics.from_afar(sound, RATE, np.random.default_rng(seed)) for seed in range(9)]
    assert np.std(heard, axis=1) == pytest.approx(sound.std(), rel=0.01)
    assert np.median([strength(each, 7000) / strength(each, 200) for each in heard]) < 0.3


def test_idle_inputs_span_every_level_without_clipping():
    inputs = [acoustics.idle_input(8001, RATE, np.random.default_rng(seed)) for seed in range(100)]
    peaks = np.abs(inputs).max(axis=1)
    assert 0 < peaks.min() < 2e-4
    assert 0.5 < peaks.max() <= 1


def test_a_steady_sound_can_fill_a_window_that_is_longer_than_its_clip(mixer_of):
    mixed = scenes(mixer_of({"hum": tone(4.5, RATE)}))
    assert max(map(wrongly_marked_seconds, mixed)) < 0.05
    assert any(marked_steps(scene).all() for scene in mixed)


def test_the_pauses_between_short_calls_are_not_bridged(mixer_of):
    song = repeated(tone(0.08, RATE, 3000), pause=0.05, times=6)
    mixed = scenes(mixer_of({"finch": song}))
    assert max(len(scene.events) for scene in mixed) == 6
    assert max(event.offset - event.onset for scene in mixed for event in scene.events) < 0.1


@pytest.mark.parametrize("seconds", [0.01, 0.4], ids=["clicks", "words"])
def test_the_pauses_within_other_sounds_are_bridged(seconds, mixer_of):
    sound = repeated(tone(seconds, RATE, 3000), pause=0.15, times=4)
    assert {len(scene.events) for scene in scenes(mixer_of({"sound": sound}))} == {1}


def test_a_recipe_can_say_which_pauses_are_bridged(mixer_of):
    song = repeated(tone(0.08, RATE, 3000), pause=0.05, times=6)
    mixer = mixer_of({"finch": song}, longest_pause=0.1)
    assert {len(scene.events) for scene in scenes(mixer)} == {1}


@pytest.mark.parametrize("folder", ["noise", "Background", "-dog"])
def test_negatives_are_heard_and_are_no_class(folder, mixer_of):
    mixer = mixer_of({"dog": tone(0.5, RATE), folder: tone(0.5, RATE, 3000)}, negatives=0.5)
    unmarked = [scene for scene in scenes(mixer) if not scene.events]
    assert mixer.classes == ["dog"]
    assert unmarked
    assert all(scene.inputs.any() and scene.annotated == {"dog"} for scene in unmarked)


def test_a_clip_that_is_no_dog_may_still_be_a_cat(mixer_of):
    clips = {"dog": tone(0.5, RATE), "cat": tone(0.5, RATE, 900), "-dog": tone(0.5, RATE, 3000)}
    known = {
        (bool(scene.events), scene.annotated) for scene in scenes(mixer_of(clips, negatives=0.5))
    }
    assert known == {(True, frozenset({"cat", "dog"})), (False, frozenset({"dog"}))}


def test_a_folder_of_two_classes_marks_both(mixer_of):
    mixer = mixer_of({"cat,dog": tone(0.5, RATE)})
    assert mixer.classes == ["cat", "dog"]
    for scene in scenes(mixer, 5):
        cat, dog = scene.events
        assert (cat.label, dog.label) == ("cat", "dog")
        assert (cat.onset, cat.offset) == (dog.onset, dog.offset)


def test_scenes_of_unknown_sounds_have_their_own_level(mixer_of):
    clips = {"dog": tone(0.5, RATE), "noise": tone(0.5, RATE, 3000)}
    for scene in scenes(mixer_of(clips, unknown=1, unknown_level=(-40, -40)), 5):
        assert scene.events == []
        assert np.abs(scene.inputs).max() == pytest.approx(0.01, rel=0.01)


def test_a_layer_lies_under_another_and_both_are_marked(mixer_of):
    layers = {"share": 1, "over": {"speech": 1}, "under": {"music": 1}, "level": (-20, -20)}
    clips = {"speech": tone(7, RATE, 500), "music": tone(7, RATE, 3000)}
    for scene in scenes(mixer_of(clips, layers=layers), 5):
        assert [event.label for event in scene.events] == ["speech", "music"]
        ratio = strength(scene.inputs, 3000) / strength(scene.inputs, 500)
        assert ratio == pytest.approx(0.1, rel=0.05)


def test_a_setting_for_a_class_without_clips_is_refused(mixer_of):
    mixer = mixer_of({"speech": tone(1, RATE)}, distant={"speach": 0.5})
    with pytest.raises(RecipeError, match=r"scenes\.distant.*did you mean 'speech'"):
        mixer.check_names()
