"""`harken clips`."""

import numpy as np
import pytest
import soundfile
from support.audio import burst, write_audio

from harken import audio
from harken.api.clips import clips
from harken.audio.clock import ClockOptions, start_time
from harken.errors import OutputError
from harken.labels.sets import read_clips

RATE = 44_100


def record(path, codec="pcm_s16le", seed=0):
    return write_audio(path, np.random.default_rng(seed).normal(0, 0.1, (RATE * 4, 2)), RATE, codec)


def table(folder, *rows):
    lines = ["filename\tonset\toffset\tevent_label\tconfidence"]
    lines += ["\t".join(map(str, row)) for row in rows]
    (folder / "events.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "events.tsv"


def listed(folder):
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in files if not name.startswith(".harken/"))


@pytest.mark.parametrize(
    ("name", "codec", "subtype"),
    [
        ("a.wav", "pcm_s16le", "PCM_16"),
        ("a.wav", "pcm_s24le", "PCM_24"),
        ("a.wav", "pcm_f32le", "FLOAT"),
        ("a.m4a", "aac", "FLOAT"),
    ],
)
def test_clips_hold_the_recordings_own_samples(name, codec, subtype, tmp_path):
    path = record(tmp_path / name, codec)
    whole = audio.read_excerpt(path, 0, 9).samples
    events = table(tmp_path, (name, 0.1, 1, "dog", 0.9), (name, 3.5, 3.9, "cat", 0.9))
    dog, cat = clips(path, tmp_path / "out", events=events, pad=0.5)
    assert listed(tmp_path / "out") == [
        "cat/a_0003.500-0003.900.wav",
        "dog/a_0000.100-0001.000.wav",
    ]
    for clip, expected in [(dog, whole[: RATE * 3 // 2]), (cat, whole[RATE * 3 :])]:
        samples, rate = soundfile.read(clip.path, dtype="float32")
        assert (rate, soundfile.info(clip.path).subtype) == (RATE, subtype)
        np.testing.assert_array_equal(samples, expected)


def test_one_channel_can_be_chosen(tmp_path):
    path = record(tmp_path / "a.wav")
    events = table(tmp_path, ("a.wav", 1, 2, "dog", 0.9))
    (clip,) = clips(path, tmp_path / "out", events=events, pad=0, channel=2)
    expected = soundfile.read(path)[0][RATE : 2 * RATE, 1]
    np.testing.assert_array_equal(soundfile.read(clip.path)[0], expected)


def test_top_takes_the_surest_of_each_class_from_all_recordings(tmp_path):
    record(tmp_path / "in/a.wav")
    record(tmp_path / "in/north/b.wav")
    dogs = [("a.wav", 0, 1, "dog", 0.5), ("a.wav", 2, 3, "dog", 0.8)]
    others = [("north/b.wav", 0, 1, "dog", 0.9), ("north/b.wav", 2, 3, "cat", 0.1)]
    clips(tmp_path / "in", tmp_path / "out", events=table(tmp_path, *dogs, *others), top=2)
    assert listed(tmp_path / "out") == [
        "cat/north_b_0002.000-0003.000.wav",
        "dog/a_0002.000-0003.000.wav",
        "dog/north_b_0000.000-0001.000.wav",
    ]


def test_any_class_stays_inside_the_folder_and_is_read_back_for_training(tmp_path):
    labels = [
        "../up",
        "..",
        str(tmp_path / "root"),
        r"C:\x",
        ".harken",
        "a,b",
        "noise",
        "NUL",
        "犬",
    ]
    path = record(tmp_path / "a.wav")
    events = table(tmp_path, *[("a.wav", 1, 1.1, label, 0.9) for label in labels])
    clips(path, tmp_path / "deep/out", events=events)
    assert len(listed(tmp_path / "deep/out")) == len(labels)
    assert {name for name in listed(tmp_path) if not name.startswith("deep/out/")} == {
        "a.wav",
        "events.tsv",
    }
    assert {clip.tags for clip in read_clips(tmp_path / "deep/out")} == {
        frozenset([label]) for label in labels
    }


def test_names_that_meet_or_are_long_still_get_a_file_each(tmp_path):
    names = ["a/b.wav", "a_b.wav", "é" * 125 + ".wav"]
    for name in names:
        record(tmp_path / "in" / name)
    events = table(tmp_path, *[(name, 1, 2, "dog", 0.9) for name in names])
    assert not clips(tmp_path / "in", tmp_path / "out", events=events).failed
    assert len(listed(tmp_path / "out")) == 3


def test_the_clock_goes_into_the_name_and_the_metadata(tmp_path, warned):
    record(tmp_path / "in/20270102_235958.wav")
    record(tmp_path / "in/b.wav")
    events = table(tmp_path, ("20270102_235958.wav", 3, 4, "dog", 1), ("b.wav", 1, 2, "dog", 1))
    dated, undated = clips(tmp_path / "in", tmp_path / "out", events=events, clock=True, pad=0.5)
    assert dated.path.name == "20270102_235958_0003.000-0004.000_20270103T000001.wav"
    assert start_time(dated.path, ClockOptions()).isoformat() == "2027-01-03T00:00:00.500000"
    assert undated.path.name == "b_0001.000-0002.000.wav"
    assert "b.wav: has no start time" in warned()


def test_an_edited_clip_and_another_recordings_clip_are_kept(tmp_path):
    path = record(tmp_path / "north/a.wav")
    events = table(tmp_path, ("a.wav", 1, 2, "dog", 0.9), ("a.wav", 3, 4, "dog", 0.9))
    edited, plain = clips(path, tmp_path / "out", events=events)
    edited.path.write_bytes(b"trimmed by hand")
    again = clips(path, tmp_path / "out", events=events)
    assert (list(again), list(again.failed)) == ([plain], [path])
    assert edited.path.read_bytes() == b"trimmed by hand"

    namesake = record(tmp_path / "south/a.wav", seed=1)
    assert len(clips(namesake, tmp_path / "out", events=events)) == 0
    assert len(clips(namesake, tmp_path / "out", events=events, overwrite=True)) == 2


def test_classes_that_a_disk_cannot_tell_apart_are_refused(tmp_path):
    (tmp_path / "out/.HARKEN").mkdir(parents=True)  # As such a disk would find it.
    events = table(tmp_path, ("a.wav", 1, 2, "a", 1), ("a.wav", 2, 3, "A", 1))
    with pytest.raises(OutputError, match="in one folder"):
        clips(record(tmp_path / "a.wav"), tmp_path / "out", events=events)


def test_an_event_past_the_end_is_an_error_for_that_recording(tmp_path):
    path = record(tmp_path / "a.wav")
    events = table(tmp_path, ("a.wav", 1, 2, "dog", 1), ("a.wav", 4.1, 5, "dog", 1))
    done = clips(path, tmp_path / "out", events=events)
    assert len(done) == 1
    assert "ends before its event at 4.1 s" in done.failed[path]


def test_the_command_detects_and_does_not_cut_its_own_clips(cli, energy_model, tmp_path):
    write_audio(tmp_path / "a.wav", burst(3, 1, 2), 16_000)
    (tmp_path / "bad.wav").write_bytes(b"Not a sound.")
    for _ in range(2):
        outcome = cli("clips", tmp_path, "-o", tmp_path / "out", "--model", energy_model)
        assert (outcome.status, outcome.out) == (1, "")
        assert "bad.wav" in outcome.err
        assert listed(tmp_path / "out") == ["loud/a_0001.000-0002.000.wav"]
