"""The teacher here scores each frame by its level, so an example's scores can be checked."""

import numpy as np
import pytest
from support.audio import write_audio
from support.models import write_energy_model
from support.training import RATE, TIMING, prepared, scene

import harken
from harken.errors import LabelError, RecipeError
from harken.model.timing import Timing
from harken.training.data.teacher import Teacher

UNCHANGED_LEVELS = {"augmentation": {"speed": 0.2}}


@pytest.fixture
def teach(tmp_path):
    # At another rate and with other frames than the student's.
    timing = Timing(sample_rate=8000, window=24_000, frame=80, overlap=0)
    model = write_energy_model(tmp_path / "teacher", ("loud", "noisy"), timing)

    def prepare(settings=None, **options):
        teacher = Teacher(harken.load(model), tmp_path / "scores")
        settings = UNCHANGED_LEVELS | {"teacher.model": str(model)} | (settings or {})
        return prepared(tmp_path, settings, teacher, recipe="distil", **options)

    return prepare


def draw(source, index):
    return source.example(index, np.random.default_rng(index))


def mismatch(example):
    """The frames that are loud by the teacher's scores or by the samples, but not by both."""
    levels = example.inputs.reshape(TIMING.frames, -1).std(axis=1)
    half = levels.max() / 2
    return ((example.teacher_scores.values[:, 0] > half) != (levels > half)).sum()


def test_scores_follow_their_audio_through_crops_and_changes_of_speed(teach, tmp_path):
    write_audio(tmp_path / "audio/long.wav", scene(np.random.default_rng(0), 30)[0], RATE)
    found = teach(unlabelled=tmp_path / "audio")
    assert found.classes == ("loud", "noisy")
    assert max(mismatch(draw(found.streams["unlabelled"], index)) for index in range(12)) <= 2


def test_without_labels_the_teacher_s_events_are_validated_on(teach, sets):
    found = teach(unlabelled=sets / "unlabelled")
    (validation,) = found.validation
    assert (validation.origin, len(validation.recordings)) == ("teacher", 2)
    assert len(validation.events) == 2 * 2 * 2  # Recordings, tones and classes.
    assert all(decoded.recording.events is None for decoded in found.training["unlabelled"])


def test_a_fixed_number_of_scenes_is_scored_once(teach, sets, tmp_path):
    settings = {"teacher.scenes": 3, "data.held_out": 0, "scenes.silent_background": 1}
    scenes = teach(settings, clips=sets / "clips").streams["synthetic"]
    examples = [draw(scenes, index) for index in range(6)]
    np.testing.assert_array_equal(examples[1].inputs, examples[4].inputs)
    assert len(list((tmp_path / "scores").iterdir())) == 3
    assert max(map(mismatch, examples)) <= 2


def test_labels_add_classes_and_some_can_be_chosen(teach, sets):
    assert teach(labelled=sets / "labelled").classes == ("high", "loud", "low", "noisy")
    assert teach(labelled=sets / "labelled", classes=["low", "loud"]).classes == ("low", "loud")
    with pytest.raises(RecipeError, match="did you mean 'high'"):
        teach(labelled=sets / "labelled", classes=["loud", "hihg"])


def test_audio_in_which_the_teacher_hears_nothing_is_refused(teach, tmp_path):
    write_audio(tmp_path / "audio/quiet.wav", np.random.default_rng(0).normal(0, 1e-3, RATE), RATE)
    with pytest.raises(LabelError, match="detects nothing"):
        teach(unlabelled=tmp_path / "audio")
