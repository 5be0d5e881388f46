"""What a command's paths stand for, and what the run gives back."""

import os
from datetime import datetime
from pathlib import PureWindowsPath

import pytest
from support.archives import write_burst
from support.audio import burst, write_audio
from support.models import write_energy_model

import harken
from harken.archive import spool
from harken.archive.jobs import relative_names
from harken.events import Band


@pytest.fixture
def detect(cli, energy_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli("detect", "--model", energy_model, *arguments)


def names(outcome):
    return [row[0] for row in outcome.rows]


def test_patterns_are_expanded_where_the_shell_left_them(detect, tmp_path):
    for name in ("a.wav", "b.wav", "[a].wav", "deep/c.wav"):
        write_burst(tmp_path / name)
    assert names(detect("?.wav")) == ["a.wav", "b.wav"]
    assert names(detect("**/c.wav")) == ["c.wav"]
    assert names(detect("[a].wav")) == ["[a].wav"]
    assert "*.mp3: no such file" in detect("*.mp3").err


def test_recordings_on_two_drives_are_named_by_their_drives():
    files = [PureWindowsPath(r"C:\field\a.wav"), PureWindowsPath(r"D:\a.wav")]
    assert relative_names(files, [file.parent for file in files]) == ["C/field/a.wav", "D/a.wav"]


def test_a_list_of_classes_gives_back_the_paths_that_follow_it(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_energy_model(tmp_path / "model", ["dog", "cat", "bird"])
    write_burst(tmp_path / "week/a.wav")
    (tmp_path / "cat").mkdir()  # A folder named after a class is no path here.
    outcome = cli("detect", "--model", "model", "--classes", "dog", "cat", "week")
    assert [row[3] for row in outcome.rows] == ["cat", "dog"]
    outcome = cli("detect", "--model", "model", "--exclude", "dog", "cat", "week")
    assert [row[3] for row in outcome.rows] == ["bird"]


def test_a_name_that_is_too_long_costs_only_its_own_result(detect, tmp_path):
    longest = os.pathconf(tmp_path, "PC_NAME_MAX")
    long_name = "a" * (longest - len(".wav"))
    write_burst(tmp_path / f"in/{long_name}.wav")
    write_burst(tmp_path / "in/b.wav")
    outcome = detect("in", "x" * 300, "-o", "out", "--format", "raven")
    assert outcome.status == 1
    assert f"{long_name}.wav: the disk refuses its result's name" in outcome.err
    assert "1 done" in outcome.err
    assert (tmp_path / "out/b.Table.1.selections.txt").exists()


def test_raven_is_told_where_a_recording_ends_in_frequency(detect, tmp_path):
    write_audio(tmp_path / "a.wav", burst(2, 0.5, 1, 8000), 8000)
    header, row = [line.split("\t") for line in detect("a.wav", "--format=raven").out.splitlines()]
    assert float(row[header.index("High Freq (Hz)")]) == 4000


def test_clock_time_is_added_and_a_recording_without_one_is_named(detect, tmp_path):
    write_burst(tmp_path / "SM4_20270102_235959.wav", 1.5, 1.8)
    write_burst(tmp_path / "undated.wav")
    outcome = detect(".", "--clock")
    assert outcome.out.startswith("filename\tonset\toffset\tevent_label\tconfidence\ttime\n")
    assert [row[5] for row in outcome.rows] == ["2027-01-03T00:00:00.500", ""]
    assert "No start time is known for 'undated.wav'" in outcome.err


@pytest.mark.parametrize(
    ("output", "format"),
    [(None, None), ("all.csv", None), ("out", None), ("out", "raven")],
)
def test_detect_gives_its_events_wherever_it_writes_them(
    output, format, energy_model, tmp_path, capfd
):
    write_burst(tmp_path / "in/20270102_230000.wav")
    write_audio(tmp_path / "in/quiet.wav", burst(2, 0, 0), 16_000)
    detector = harken.load(energy_model)
    target = output and tmp_path / output
    for _ in range(2):  # The second time, a folder's results are finished already.
        summary = harken.detect(tmp_path / "in", target, model=detector, clock=True, format=format)
        (row,) = summary.to_pandas().to_dict("records")
        assert row == {
            "filename": "20270102_230000.wav",
            "onset": 0.5,
            "offset": 1.0,
            "event_label": "loud",
            "confidence": pytest.approx(0.354, abs=0.001),
            "time": datetime(2027, 1, 2, 23, 0, 0, 500_000),
        }
        assert summary.events["quiet.wav"] == []
    assert capfd.readouterr().out == ""
    assert len(repr(summary)) < 80


def test_events_are_not_read_back_from_captions(energy_model, tmp_path):
    def detect():
        return harken.detect(tmp_path / "a.wav", tmp_path / "out", model=energy_model, format="srt")

    write_burst(tmp_path / "a.wav")
    assert detect().events["a.wav"][0].offset == 1.0
    with pytest.raises(harken.HarkenError, match="do not hold whole events"):
        detect().to_pandas()


def test_progress_can_be_shown_without_a_terminal(energy_model, tmp_path, capfd):
    harken.detect(write_burst(tmp_path / "a.wav"), model=energy_model, progress=True)
    assert "of 1 recordings" in capfd.readouterr().err


def test_events_that_wait_on_disk_come_back_in_order(monkeypatch):
    monkeypatch.setattr(spool, "MOST_IN_MEMORY", 5)
    events = [
        harken.Event(str(index % 3), float(index // 2), index + 1.5, 0.25, Band(100.0, 200.0))
        for index in range(40)
    ]
    assert list(spool.Spool(events[::-1])) == events
