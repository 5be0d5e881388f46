"""Label files together with their recordings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.formats.labels import RAVEN

from harken.errors import LabelError
from harken.events import Checked, Event
from harken.labels.classes import class_folder, folder_classes, match_classes
from harken.labels.contents import DetectionOptions, LabelOptions
from harken.labels.naming import match_names
from harken.labels.reading import read_labels
from harken.labels.sets import read_clips, read_set

DOG = "1\t2\tdog"
HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"


def make(folder, *recordings):
    """Recordings are only listed here, so they need no sound."""
    write(folder, dict.fromkeys(recordings, ""))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def classes(source, root, **keywords):
    recordings = read_set(source, **keywords)
    return {each.path.relative_to(root).as_posix(): each.classes for each in recordings}


def test_a_folder_keeps_empty_and_unannotated_apart(tmp_path):
    make(tmp_path, "a.wav", "a.b.wav", "deep/a.wav", "c.wav", "bare.wav")
    files = {
        "a.txt": DOG,
        "a.b.Table.1.selections.txt": RAVEN,
        "deep/a.wav.txt": "1\t2\tcat",
        "c.tsv": HEADER,
    }
    write(tmp_path, files)
    found = {each.path.relative_to(tmp_path).as_posix(): each.events for each in read_set(tmp_path)}
    assert found == {
        "a.wav": (Event("dog", 1, 2),),
        "a.b.wav": (),
        "deep/a.wav": (Event("cat", 1, 2),),
        "c.wav": (),
        "bare.wav": None,
    }


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_annotations.csv", ",name,start_seconds,stop_seconds\n0,dog,1,2"),
        ("a.BirdNET.results.txt", "1\t2\tdog\t0.3"),
        ("a.rttm", "SPEAKER a 1 1 1 <NA> <NA> dog <NA> <NA>"),
        ("a.txt", f"{RAVEN}\tBegin Path\tSpecies\n1\tv\t1\t1\t2\t0\t9\tC:\\old\\a.wav\tdog"),
    ],
)
def test_a_label_file_finds_the_recording_beside_it(name, text, tmp_path):
    make(tmp_path, "north/a.wav", "south/a.wav")
    write(tmp_path, {f"north/{name}": text})
    assert classes(tmp_path, tmp_path) == {"north/a.wav": {"dog"}, "south/a.wav": set()}


def test_a_recording_is_labelled_in_one_file(tmp_path):
    make(tmp_path, "a.wav")
    write(tmp_path, {"a.txt": DOG, "a.csv": "3,4,dog"})
    with pytest.raises(LabelError, match=r"'a' is labelled in 'a\.csv', 'a\.txt'"):
        read_set(tmp_path)


def test_files_that_hold_no_labels_are_passed_over(tmp_path):
    make(tmp_path, "a.wav")
    files = {
        "a.txt": DOG,
        "a.json": '{"recorder": "SM4"}',
        "~$a.xlsx": "lock",
        "README.txt": "Notes",
        "sites.csv": "site,lat,lon\nnorth,51.5,0.1\n",
        "durations.tsv": "filename\tduration\na.wav\t3\n",
        "model/model.json": "{}",
        "model/training/held_out.tsv": HEADER + "a.wav\t1\t2\tcat\t1\n",
    }
    write(tmp_path, files)
    assert classes(tmp_path, tmp_path) == {"a.wav": {"dog"}}


def test_labels_that_cannot_be_read_are_not_passed_over(tmp_path):
    make(tmp_path, "a.wav", "b.wav")
    write(tmp_path, {"a.eaf": "<ANNOTATION_DOCUMENT>"})
    with pytest.raises(LabelError, match=r"a\.eaf: is an ELAN file"):
        read_set(tmp_path)
    write(tmp_path, {"a.txt": DOG, "b.csv": "von,bis,Art\n1,2,dog\n"})
    with pytest.raises(LabelError, match=r"b\.csv:1: .*'von'"):
        read_set(tmp_path)


def test_a_folder_of_results_covers_recordings_without_events(tmp_path):
    write(
        tmp_path, {"a.tsv": HEADER + "a.wav\t1\t2\tdog\t0.3\n", "n/b.tsv": HEADER, "c.json": "[]"}
    )
    labels = read_labels(tmp_path, DetectionOptions())
    assert labels.events == {"a.wav": [Event("dog", 1, 2, 0.3)], "n/b": [], "c": []}


def test_one_file_on_the_grid_by_chance_is_not_soft(tmp_path):
    write(tmp_path, {"a.txt": "1\t2\tdog\t0.3", "b.txt": "0.5\t2\tdog\t0.3"})
    assert read_labels(tmp_path).events["a"] == [Event("dog", 1, 2)]


def test_ravens_paths_tell_recordings_of_one_name_apart(tmp_path):
    make(tmp_path, "north/0600.wav", "south/0600.wav")
    table = (
        f"{RAVEN}\tSpecies\tBegin File\tBegin Path\tFile Offset (s)\n"
        "1\tv\t1\t1\t2\t0\t9\towl\t0600.wav\tD:\\survey\\north\\0600.wav\t1\n"
        "2\tv\t1\t17\t18\t0\t9\twren\t0600.wav\tD:\\survey\\south\\0600.wav\t3\n"
    )
    write(tmp_path, {"all.selections.txt": table})
    assert classes(tmp_path / "all.selections.txt", tmp_path, audio=tmp_path) == {
        "north/0600.wav": {"owl"},
        "south/0600.wav": {"wren"},
    }


def test_label_studios_uploads_find_their_originals(tmp_path):
    make(tmp_path, "back yard (1).ogg")
    regions = [{"start": 1, "end": 2, "labels": ["dog"]}]
    tasks = [{"audio": "/data/upload/1/0a1b2c3d-back_yard_1.ogg", "label": regions}]
    write(tmp_path, {"export.json": json.dumps(tasks)})
    assert classes(tmp_path / "export.json", tmp_path) == {"back yard (1).ogg": {"dog"}}


def test_audioset_ids_find_their_audio_and_their_names(tmp_path):
    audio = "strong/Yab_cd-EFGhi_30.000_40.000.wav"
    make(tmp_path, audio)
    header = "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\n"
    files = {
        "strong.tsv": header + "ab_cd-EFGhi_30000\t1\t2\t/m/05tny_\n",
        "mid_to_display_name.tsv": "/m/05tny_\tBark\n",
    }
    write(tmp_path, files)
    assert classes(tmp_path / "strong.tsv", tmp_path) == {audio: {"Bark"}}


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("a", "a.wav"),
        ("A.WAV", "a.wav"),
        ("a.BirdNET.results", "a.wav"),
        ("../week/north/b.wav", "north/b.wav"),
        ("C:\\week\\south\\b.wav", "south/b.wav"),
        ("c.wav", None),
    ],
)
def test_which_recording_a_name_means(name, meant):
    assert match_names([name], ["a.wav", "north/b.wav", "south/b.wav"]).get(name) == meant


def test_a_name_that_could_mean_two_recordings_is_refused():
    with pytest.raises(LabelError, match="could be any of"):
        match_names(["b.wav"], ["north/b.wav", "south/b.wav"])


def test_classes_match_across_letter_case():
    assert match_classes(["Rooster", "owl"], ["rooster", "dog"]) == {"Rooster": "rooster"}
    assert match_classes(["a", "A"], ["a"]) == {"a": "a"}


@pytest.mark.parametrize(
    ("marked", "checked"),
    [("all", None), ("only", ()), ("until-last", (Checked(0, 6, "dog"), Checked(0, 4, "cat")))],
)
def test_how_much_was_checked(marked, checked, tmp_path):
    write(tmp_path, {"a.wav": "", "a.txt": f"{DOG}\n3\t4\tcat\n5\t6\tdog"})
    (recording,) = read_set(tmp_path, options=LabelOptions(marked=marked))
    assert recording.checked == checked


def test_folders_of_clips_follow_birdnets_conventions(tmp_path):
    folders = ["dog", "dog,cat", "Noise", "background", "-dog"]
    make(tmp_path, *(f"{folder}/a.wav" for folder in folders))
    found = {each.path.parent.name: (each.tags, each.annotated) for each in read_clips(tmp_path)}
    assert found == {
        "dog": ({"dog"}, None),
        "dog,cat": ({"dog", "cat"}, None),
        "Noise": (set(), None),
        "background": (set(), None),
        "-dog": (set(), {"dog"}),
    }


@given(st.text("a-,./\\%2F+ :", min_size=1, max_size=6) | st.sampled_from(["noise", "CON"]))
def test_the_folder_of_a_class_is_safe_and_reads_back(label):
    folder = class_folder(label)
    assert not set(folder) & set("/\\:")
    assert not folder.startswith(".")
    assert folder_classes(folder) == ({label}, set())
