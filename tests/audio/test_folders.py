"""Which files of a folder are recordings."""

import os

import numpy as np

from harken import audio


def names(folder):
    return [path.relative_to(folder).as_posix() for path in audio.find_recordings(folder)]


def test_what_decodes_is_taken_and_the_rest_is_named(encoded, save, tmp_path, warned):
    taken = {"a.MTS": "ts", "b.qta": "m4a", "c.flv": "flv", "d.rec": "mp3", "e": "wav"}
    for name, suffix in taken.items():
        save(name, encoded(suffix))
    save("broken.wav", b"It is an error later, and is not passed over.")
    save("notes.txt", b"Rain at night.")
    save("photo.jpg", b"\xff\xd8")
    save("script.ts", b"export const a = 1;")
    save("x.wac", np.random.default_rng(0).bytes(9000))
    assert names(tmp_path) == sorted([*taken, "broken.wav"])
    assert "passed over 4 files" in warned()
    assert "'script.ts', 'x.wac', 'notes.txt' and 1 more" in warned()


def test_labels_and_results_beside_recordings_are_not_mentioned(encoded, save, tmp_path, warned):
    save("a.wav", encoded("wav"))
    for name in ("a.txt", "a.Table.1.selections.txt", "a.png", "all.csv", "a.TextGrid", ".hidden"):
        save(name, b"")
    save("Label Track.txt", b"1.0\t2.0\tdog\n")
    assert names(tmp_path) == ["a.wav"]
    assert warned() == ""


def test_a_folder_that_cannot_be_read_is_named(encoded, save, tmp_path, warned, monkeypatch):
    save("a.wav", encoded("wav"))
    (tmp_path / "lost+found").mkdir()
    scandir = os.scandir

    def refusing(path):  # Permissions do not bind root.
        if path.endswith("lost+found"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert names(tmp_path) == ["a.wav"]
    assert "lost+found: passed over: permission denied" in warned()


def test_paths_that_are_too_long_are_named(encoded, save, tmp_path, warned, monkeypatch):
    save("a.wav", encoded("wav"))
    monkeypatch.chdir(tmp_path)
    for _ in range(os.pathconf(".", "PC_PATH_MAX") // 250 + 1):
        os.mkdir("x" * 250)  # noqa: PTH102
        os.chdir("x" * 250)
    os.chdir(tmp_path)
    assert names(tmp_path) == ["a.wav"]
    assert "too long" in warned()


def test_only_audio_suffixes_are_stripped_from_ids():
    assert audio.recording_id("Yx_30.000_40.000.WAV") == "Yx_30.000_40.000"
    assert audio.recording_id("Yx_30.000_40.000") == "Yx_30.000_40.000"
