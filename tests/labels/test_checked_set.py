import os
import shutil
import unicodedata

import pytest
from support.audio import tone, write_audio

from harken.errors import LabelError, OutputError
from harken.events import Band, Checked, Event
from harken.labels.checked_set import CheckedSet, Mark, marks_of
from harken.labels.contents import LabelOptions
from harken.labels.reading import read_labels
from harken.labels.sets import read_set

DOG = Event("dog", 1 / 3, 1.0, 0.45)
CAT = Event("cat", 2.0, 2.5, 0.9)


@pytest.fixture
def north(tmp_path):
    return write_audio(tmp_path / "week/north/0600.wav", tone(4, 8000), 8000)


@pytest.fixture
def south(tmp_path):
    return write_audio(tmp_path / "week/south/0600.wav", tone(4, 8000), 8000)


@pytest.fixture
def review(tmp_path):
    with CheckedSet.open(tmp_path / "review") as opened:
        yield opened


def known(folder):
    return {each.path.resolve(): (each.events, each.checked) for each in read_set(folder)}


def test_decisions_are_a_set_of_partial_labels(review, north, south):
    fox = Event("=fox", 2.1, 2.4, band=Band(300, 900.5))
    owl = Event("owl", 3, 3.5)
    review.add(Mark(north, DOG, "accepted", DOG))
    review.add(Mark(north, fox, "relabelled", CAT))
    review.add(Mark(north, owl, "added"))
    review.add(Mark(south, CAT, "rejected", CAT))
    assert known(review.folder) == {
        north: ((Event("dog", 1 / 3, 1.0), fox, owl), (Checked(2.0, 2.5, "cat"),)),
        south: ((), (Checked(2.0, 2.5, "cat"),)),
    }
    assert CheckedSet(review.folder).marks == review.marks


def test_a_candidate_has_one_decision_and_undo_brings_back_the_earlier(review, north):
    review.add(Mark(north, DOG, "accepted", DOG))
    rescored = Event("dog", 1 / 3, 1.0, 0.2)
    review.add(Mark(north, DOG, "rejected", rescored))
    assert [mark.decision for mark in review.marks] == ["rejected"]
    assert review.undo().decision == "rejected"
    assert review.decision(north, rescored).decision == "accepted"
    review.undo()
    assert review.undo() is None
    assert CheckedSet(review.folder).marks == []


def test_a_later_run_can_undo_decisions_but_not_the_examples(review, north):
    north.with_suffix(".txt").write_text("0.5\t1\tdog\n")
    examples = marks_of(read_set(north.parent, options=LabelOptions(marked="until-last")))
    review.add(*examples)
    review.add(Mark(north, CAT, "accepted", CAT))

    resumed = CheckedSet(review.folder)
    resumed.add(*examples)
    assert resumed.undo().candidate == CAT
    assert resumed.undo() is None
    assert known(review.folder) == {north: ((Event("dog", 0.5, 1),), (Checked(0, 1, "dog"),))}


def test_examples_that_were_checked_throughout_stay_so(review, north):
    north.with_suffix(".txt").write_text("")
    review.add(*marks_of(read_set(north.parent)))
    assert known(review.folder) == {north: ((), (Checked(0, 4),))}


def test_edits_in_a_spreadsheet_survive_the_next_decision(review, north):
    review.add(Mark(north, DOG, "accepted", DOG))
    header, row = review.file.read_text().replace("accepted", "Rejected").splitlines()
    review.file.write_bytes(f"{header}\tNote\r\n{row}\ttoo faint\r\n".encode("utf-16"))
    review.add(Mark(north, CAT, "accepted", CAT))
    marks = CheckedSet(review.folder).marks
    assert [(mark.decision, mark.notes) for mark in marks] == [
        ("rejected", ("too faint",)),
        ("accepted", ("",)),
    ]


def test_a_failed_write_changes_nothing(review, north, monkeypatch):
    review.add(Mark(north, DOG, "accepted", DOG))

    def fail(descriptor):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        review.add(Mark(north, CAT, "accepted", CAT))
    assert len(review.marks) == 1
    assert CheckedSet(review.folder).marks == review.marks


@pytest.mark.parametrize("moved", [["review"], ["review", "week"]])
def test_the_audio_is_found_after_a_move(moved, review, north, tmp_path):
    review.add(Mark(north, DOG, "accepted", DOG))
    for name in moved:
        shutil.move(tmp_path / name, tmp_path / "else/where" / name)
    root = tmp_path / "else/where" if "week" in moved else tmp_path
    assert list(known(tmp_path / "else/where/review")) == [root / "week/north/0600.wav"]


def test_a_name_from_a_mac_is_found(review, tmp_path):
    name = unicodedata.normalize("NFD", "mésange.wav")
    path = write_audio(tmp_path / name, tone(1, 8000), 8000)
    review.add(Mark(path, DOG, "accepted", DOG))
    assert CheckedSet(review.folder).decision(path, DOG)
    assert list(known(review.folder)) == [path]


def test_exports_hold_the_sounds_and_are_no_part_of_the_set(review, north, south):
    review.add(Mark(north, CAT, "accepted", CAT), Mark(north, DOG, "rejected", DOG))
    review.add(Mark(south, CAT, "accepted", CAT))
    before = known(review.folder)
    assert len(review.export()) == 4
    assert known(review.folder) == before
    exports = review.folder / "export"
    assert (exports / "audacity/north/0600.txt").read_text() == "2.000000\t2.500000\tcat\n"
    assert read_labels(exports / "raven").events["south/0600.wav"] == [
        Event("cat", 2, 2.5, band=Band(0, 4000))
    ]

    review.undo()
    assert len(review.export()) == 2
    assert not (exports / "audacity/south/0600.txt").exists()


def test_somebody_elses_table_is_not_taken_over(tmp_path):
    (tmp_path / "checked.tsv").write_text("onset\toffset\tlabel\n1\t2\tdog\n")
    with pytest.raises(OutputError, match="is not a review's"):
        CheckedSet(tmp_path)


def test_a_mark_needs_a_class(review, north):
    with pytest.raises(LabelError, match="needs a class"):
        review.add(Mark(north, Event(" ", 1, 2), "added"))
