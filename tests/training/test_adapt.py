from pathlib import Path

import numpy as np
import pytest
from support.audio import tone, write_audio
from support.models import write_energy_model

import harken
from harken.events import Band, Event
from harken.labels.sets import Recording
from harken.networks.settings import EncoderSettings
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.data.manifest import Listed
from harken.training.recipe.files import read_recipe

WHISPER = EncoderSettings(kind="whisper", width=16, heads=2, layers=2, taps=(1, 2))


def calls(seconds, band=None, role="strong"):
    events = tuple(Event("call", start, start + seconds, band=band) for start in range(10))
    return Listed("set", role, [Recording("a", Path("a.wav"), events)])


def adapted(*listed, settings=None):
    return adapt_network(read_recipe("frozen-encoder", settings), listed, WHISPER)


@pytest.mark.parametrize(
    ("seconds", "frame", "window"), [(0.03, 0.01, 2.5), (0.15, 0.02, 5), (0.9, 0.04, 10)]
)
def test_a_short_event_gets_six_frames(seconds, frame, window):
    recipe = adapted(calls(seconds))
    assert (recipe.network.frame, recipe.network.window) == (frame, window)
    assert recipe.postprocessing.default.length < seconds


@pytest.mark.parametrize(
    ("band", "factor"), [(Band(40_000, 50_000), 7), (Band(2000, 9000), 1), (Band(0, 96_000), 1)]
)
def test_only_sounds_above_the_encoder_s_range_are_slowed(band, factor):
    assert adapted(calls(0.01, band)).network.time_expansion == factor


def test_validation_labels_and_the_user_s_settings_choose_nothing():
    bats = calls(0.01, Band(40_000, 50_000), role="validation")
    network = adapted(calls(0.9), bats, settings={"network.window": 4}).network
    assert (network.time_expansion, network.frame, network.window) == (1, 0.04, 4)


def test_the_window_holds_a_weakly_labelled_clip(tmp_path):
    write_audio(tmp_path / "a.wav", np.ones(8000 * 7), 8000)
    weak = Listed("weak", "weak", [Recording("a", tmp_path / "a.wav", tags=frozenset({"call"}))])
    assert adapted(calls(0.03), weak).network.window == 7


@pytest.mark.parametrize(("minutes", "factor"), [(0.1, 0.5), (60, 1), (6000, 1.5)])
def test_steps_and_their_schedule_grow_with_the_labels(minutes, factor):
    settings = {"stages.detection.steps": 1000, "stages.detection.decay_from": 400}
    settings |= {"stages.detection.objective.ramp_steps": 200, "cached_examples": 2000}
    recipe = read_recipe("frozen-encoder", settings).model_copy(update={"adapt": ("steps",)})
    recipe = adapt_steps(recipe, minutes)
    stage = recipe.stages[-1]
    counts = (stage.steps, stage.decay_from, stage.objective.ramp_steps, recipe.cached_examples)
    assert counts == (1000 * factor, 400 * factor, 200 * factor, 2000 * factor)


def test_little_audio_is_not_encoded_over_and_over():
    recipe = adapt_steps(read_recipe("frozen-encoder"), 20, windows=120)
    assert (recipe.cached_examples, recipe.stages[-1].steps) == (240, 192)


def bursts(folder, rate, hertz, seconds, band=None):
    """Twelve tones in noise, as a labelled set."""
    samples = np.random.default_rng(0).normal(0, 0.003, round(50 * seconds * rate))
    events = []
    for onset in 4 * seconds * np.arange(12) + seconds:
        sound = tone(seconds, rate, hertz) * np.hanning(round(seconds * rate))
        samples[round(onset * rate) :][: len(sound)] += sound
        events.append(Event("call", onset, onset + seconds, band=band))
    path = write_audio(folder / "a.wav", samples, rate)
    return Listed("set", "strong", [Recording("a", path, tuple(events))])


def cnn_for(*listed, settings=None, teacher=None):
    network = adapt_network(read_recipe("quick", settings), listed, None, teacher).network
    network.check_encoder(None)
    return network


@pytest.mark.parametrize(
    ("rate", "hertz", "seconds"),
    [(44_100, 80, 0.12), (8000, 600, 1.0), (48_000, 13_000, 0.05), (384_000, 110_000, 0.003)],
)
def test_the_cnn_fits_itself_to_sounds_from_heartbeats_to_bats(rate, hertz, seconds, tmp_path):
    network = cnn_for(bursts(tmp_path, rate, hertz, seconds))
    low, high = network.band
    assert low < hertz < high < 8 * hertz
    assert rate % network.sample_rate == 0
    assert min(seconds / 10, 0.019) < network.frame < seconds / 4
    assert network.spectrum < seconds


def test_stated_bounds_set_the_band(tmp_path):
    network = cnn_for(bursts(tmp_path, 96_000, 30_000, 0.01, Band(20_000, 32_000)))
    assert network.band == (14_000, 45_000)


def test_sounds_that_do_not_stand_out_get_all_that_was_recorded(tmp_path):
    listed = bursts(tmp_path, 22_050, 1000, 0.2)
    write_audio(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 220_500), 22_050)
    assert cnn_for(listed).band == (0, 11_025)


def test_the_user_s_band_and_frame_stay(tmp_path):
    settings = {"network.band": [100, 3000], "network.frame": 0.04}
    network = cnn_for(bursts(tmp_path, 48_000, 13_000, 0.05), settings=settings)
    assert (network.band, network.frame, network.sample_rate) == ((100, 3000), 0.04, 16_000)


def test_tags_alone_teach_no_edges(tmp_path):
    path = write_audio(tmp_path / "a.wav", tone(3, 16_000, 900), 16_000)
    weak = Listed("weak", "weak", [Recording("a", path, tags=frozenset({"call"}))])
    recipe = adapt_network(read_recipe("quick"), [weak], None)
    assert (recipe.network.edges, recipe.postprocessing.default.method) == (False, "median")


def test_a_student_hears_what_its_teacher_does(tmp_path):
    teacher = harken.load(write_energy_model(tmp_path / "teacher", ("call",)))
    network = cnn_for(bursts(tmp_path, 48_000, 13_000, 0.5), teacher=teacher)
    assert network.band == (0, teacher.description.timing.sample_rate / 2)
    assert not network.edges


def test_a_teacher_s_audio_is_used_by_a_recipe_that_makes_no_guesses(tmp_path):
    teacher = harken.load(write_energy_model(tmp_path / "teacher", ("call",)))
    recipe = adapt_network(read_recipe("frozen-encoder"), [], WHISPER, teacher)
    assert recipe.stages[-1].batch["unlabelled"]
