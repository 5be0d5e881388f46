from pathlib import Path

import numpy as np
import pytest
from support.audio import write_audio

from harken.events import Band, Event
from harken.labels.sets import Recording
from harken.model.timing import Timing
from harken.networks.settings import EncoderSettings
from harken.training.adapt import adapt_network, adapt_steps
from harken.training.data.manifest import Listed
from harken.training.recipe.files import read_recipe

WHISPER = EncoderSettings(kind="whisper", width=16, heads=2, layers=2, taps=(1, 2))


def calls(seconds, band=None, role="strong"):
    events = tuple(Event("call", start, start + seconds, band=band) for start in range(10))
    return Listed("set", role, [Recording("a", Path("a.wav"), events)])


def adapted(*listed, settings=None):
    return adapt_network(read_recipe("quick", settings), listed, WHISPER)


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


def test_a_student_hears_as_high_and_as_finely_as_its_teacher():
    teacher = Timing(sample_rate=112_000, window=40_000, frame=160, overlap=0)
    network = adapt_network(read_recipe("distil"), [], None, teacher).network
    student = Timing.of(None, network)
    assert (student.sample_rate, student.frame) == (teacher.sample_rate, teacher.frame)


@pytest.mark.parametrize(("minutes", "factor"), [(0.1, 0.5), (60, 1), (6000, 1.5)])
def test_steps_and_their_schedule_grow_with_the_labels(minutes, factor):
    recipe = adapt_steps(read_recipe("quick"), minutes)
    stage = recipe.stages[-1]
    counts = (stage.steps, stage.decay_from, stage.objective.ramp_steps, recipe.cached_examples)
    assert counts == (750 * factor, 330 * factor, 500 * factor, 1550 * factor)
