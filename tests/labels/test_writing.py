import csv
import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.audio import burst, write_audio

import harken
from harken import Event
from harken.labels.contents import DetectionOptions
from harken.labels.reading import read_labels
from harken.labels.detected import Detected, WriterOptions
from harken.labels.formats import FORMATS

words = st.text(st.sampled_from("a1 ,;\"'\\=+-@(|\t<é犬"), min_size=1, max_size=8).filter(
    lambda text: text == text.strip()
)
spans = st.tuples(st.integers(0, 10**9), st.integers(1, 10**7), st.integers(1, 1000))


def written(format, *recordings):
    return "".join(FORMATS[format].write(recordings, WriterOptions()))


@pytest.mark.parametrize("format", ["tsv", "csv", "json", "audacity", "raven", "labelstudio"])
@given(
    recordings=st.dictionaries(
        words, st.lists(st.tuples(words, spans), min_size=1, max_size=3), min_size=1, max_size=2
    )
)
def test_what_is_written_reads_back(format, recordings, tmp_path_factory):
    events = {
        f"{name}.wav": [
            Event(label, start / 1e6, (start + length) / 1e6, score / 1000)
            for label, (start, length, score) in rows
        ]
        for name, rows in recordings.items()
    }
    if format == "audacity":
        events = {
            "a": [
                Event(each.label, each.onset, each.offset) for each in next(iter(events.values()))
            ]
        }
    path = tmp_path_factory.getbasetemp() / f"a{FORMATS[format].suffix}"
    path.write_text(
        written(format, *(Detected(name, found, 2000.0) for name, found in events.items())),
        encoding="utf-8",
    )
    if format in ("audacity", "raven"):  # Neither program can quote a tab.
        events = {
            name: [replace(each, label=re.sub("\t+", " ", each.label)) for each in found]
            for name, found in events.items()
        }
    if format == "raven":
        events = {
            name: [replace(each, band=(0, 8000)) for each in found]
            for name, found in events.items()
        }
    assert read_labels(path, DetectionOptions()).events == events


@pytest.mark.parametrize("format", ["tsv", "csv", "raven", "audacity"])
@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "@x", "-2+cmd|x", "a\t=b", '"\t=b'])
def test_no_cell_is_a_formula(format, text):
    table = written(format, Detected(text, [Event(text, 0, 1)]))
    rows = list(csv.reader(io.StringIO(table), delimiter="," if format == "csv" else "\t"))
    assert len({len(row) for row in rows}) == 1
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "@", "-"))]


def test_subtitles():
    events = [Event("<b>a</b> &\n\n--> b", 59.9996, 59.9998), Event("dog", 3723.45, 3724)]
    assert written("vtt", Detected("a.wav", events)).split("\n\n")[1:] == [
        "00:01:00.000 --> 00:01:00.001\n&lt;b&gt;a&lt;/b&gt; &amp; --&gt; b",
        "01:02:03.450 --> 01:02:04.000\ndog\n",
    ]


def test_raven_times_run_along_all_files():
    table = written(
        "raven", Detected("a.wav", [], 600.0), Detected("b.wav", [Event("wren", 12, 13.5)], 60.0)
    )
    (row,) = csv.DictReader(io.StringIO(table), delimiter="\t")
    assert [float(row[name]) for name in ("Begin Time (s)", "End Time (s)", "File Offset (s)")] == [
        612,
        613.5,
        12,
    ]


def test_label_studio_gets_predictions_which_are_no_ground_truth(tmp_path):
    (tmp_path / "a.json").write_text(
        written(
            "labelstudio", Detected("a.wav", [Event("dog", 1, 2, 0.5)], 60.0), Detected("b.wav", [])
        )
    )
    first, second = json.loads((tmp_path / "a.json").read_text())
    assert (
        first["data"],
        first["predictions"][0]["score"],
        second["predictions"][0]["result"],
    ) == (
        {"audio": "a.wav"},
        0.5,
        [],
    )
    assert first["predictions"][0]["result"][0]["value"] == {
        "start": 1,
        "end": 2,
        "channel": 0,
        "labels": ["dog"],
    }
    assert read_labels(tmp_path / "a.json").events == {}


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("a.tsv", "filename\t"),
        ("a.csv", "filename,"),
        ("a.JSON", "["),
        ("a.txt", "0.5"),
        ("a.selections.txt", "Selection"),
        ("a.vtt", "WEBVTT"),
    ],
)
def test_the_suffix_decides_the_format(name, opening, cli, energy_model, tmp_path):
    audio = write_audio(tmp_path / "in.wav", burst(2, 0.5, 1), 16_000)
    assert cli("detect", audio, "--model", energy_model, "--output", tmp_path / name).status == 0
    assert (tmp_path / name).read_text().startswith(opening)


@pytest.mark.parametrize("format", ["tsv", "json", "audacity", "raven", "labelstudio"])
def test_a_folder_of_results_can_be_evaluated(format, energy_model, tmp_path):
    for name, labels in (("a", "0.5\t1\tloud"), ("deep/a", "0.5\t1\tloud"), ("quiet", "")):
        write_audio(tmp_path / f"set/{name}.wav", burst(2, 0.5, 1) * bool(labels), 16_000)
        (tmp_path / f"set/{name}.txt").write_text(labels)
    harken.detect(tmp_path / "set", tmp_path / "out", model=energy_model, format=format)
    assert harken.evaluate(tmp_path / "set", events=tmp_path / "out").event_f1 == 1


def test_a_format_that_names_no_recording_takes_only_one(cli, energy_model, tmp_path):
    files = [write_audio(tmp_path / f"{name}.wav", burst(2, 0.5, 1), 16_000) for name in "ab"]
    assert cli("detect", *files, "--model", energy_model, "--format", "vtt").status == 2
