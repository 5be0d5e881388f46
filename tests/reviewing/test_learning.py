"""A review of the sounds that are like some marked ones."""

import numpy as np
import pytest
from support.audio import write_audio
from support.reviews import RATE, accept, call, saved, serve

import harken
from harken.labels.sets import read_set

pytestmark = pytest.mark.slow

LENGTH = 0.2
# A call comes at each odd second, and a hoot at each even one.
CALLS = range(1, 20, 2)
HOOTS = range(2, 20, 2)


def sweep(low, high):
    phases = np.cumsum(np.linspace(low, high, round(LENGTH * RATE))) * 2 * np.pi / RATE
    return 0.2 * np.sin(phases) * np.hanning(len(phases)) ** 0.25


@pytest.fixture
def folder(tmp_path):
    generator = np.random.default_rng(0)
    samples = generator.normal(0, 0.005, 20 * RATE)
    for onsets, low, high in [(CALLS, 2000, 3500), (HOOTS, 700, 600)]:
        for onset in onsets:
            sound = sweep(low * generator.uniform(0.95, 1.05), high)
            samples[onset * RATE :][: len(sound)] += sound
    write_audio(tmp_path / "audio/a.wav", samples, RATE)
    write_marks(tmp_path, [(1, "call"), (2, "hoot"), (3, "call"), (4, "hoot")])
    return tmp_path


def write_marks(folder, marks):
    rows = [f"{onset}\t{onset + LENGTH}\t{label}\n" for onset, label in marks]
    (folder / "audio/a.txt").write_text("".join(rows))


def test_a_decision_changes_the_confidences_and_undoing_restores_them(folder):
    with serve(folder, like=folder / "audio", classes=["hoot"]) as url:
        first = call(url, "state")["candidate"]
        assert (first["label"], round(first["onset"]) in HOOTS[2:]) == ("hoot", True)
        second = call(url, "skip", candidate=first["id"])["candidate"]
        rejected = call(url, "reject", candidate=first["id"])
        assert rejected["candidate"]["confidence"] < second["confidence"]
        assert call(url, "undo")["candidate"] == first


def test_the_learners_order_resumes_and_the_set_has_the_examples(folder):
    with serve(folder, like=folder / "audio") as url:
        state = call(url, "state", order="learning")
        assert state["candidate"] != call(url, "state", order="surest")["candidate"]
        for _ in range(3):
            state = accept(url, state["candidate"], order="learning")
    with serve(folder, like=folder / "audio") as url:
        resumed = call(url, "state", order="learning")
    assert resumed["candidate"] == pytest.approx(state["candidate"], abs=1e-3)
    (recording,) = read_set(folder / "checked")
    assert len(recording.events) == 4 + 3
    assert harken.find(folder / "audio", like=folder / "checked").to_pandas().shape[0] > 0


def test_examples_that_were_corrected_are_replaced(folder):
    with serve(folder, like=folder / "audio"):
        pass
    write_marks(folder, [(1.01, "call"), (2, "hoot")])
    with serve(folder, like=folder / "audio") as url:
        assert not call(url, "state")["canUndo"]
    assert [row[2:4] for row in saved(folder) if row[0] == "given"] == [("call", 1.01), ("hoot", 2)]
