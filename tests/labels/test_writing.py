import csv
import io
import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.audio import burst, write_audio

import harken
from harken.errors import UsageError
from harken.events import Band, Event, Onset
from harken.labels.contents import DetectionOptions
from harken.labels.detected import Detected, WriterOptions
from harken.labels.formats import FORMATS, format_of
from harken.labels.formats.label_studio import labelling_config
from harken.labels.reading import read_labels
from harken.labels.tables.cells import parse_number

READ_BACK = ["tsv", "csv", "json", "jsonl", "audacity", "raven", "labelstudio"]
DOG = Event("dog", 1.5, 2.0, 0.45)

words = st.text("a1 ,;\"'\\=+-@(|\t<é犬", min_size=1, max_size=8).filter(
    lambda text: text == text.strip() and not (parse_number(text) or 0) % 1
)
spans = st.tuples(st.integers(0, 10**9), st.integers(1, 10**7), st.integers(1, 1000))
labelled_spans = st.lists(st.tuples(words, spans), min_size=1, max_size=3)


def written(format, *recordings, **options):
    return "".join(FORMATS[format].write(recordings, WriterOptions(**options)))


def read_back(folder, format, *recordings, **options):
    path = folder / f"a{FORMATS[format].suffix}"
    path.write_text(written(format, *recordings, **options), encoding="utf-8")
    return read_labels(path, DetectionOptions()).events


def as_kept(format, event):
    """What a format holds of an event. Neither Audacity nor Raven can quote a tab."""
    label = re.sub("\t+", " ", event.label) if format in ("audacity", "raven") else event.label
    confidence = 1 if format == "audacity" else event.confidence
    band = Band(0, 8000) if format == "raven" else None
    return Event(label, event.onset, event.offset, confidence, band)


@pytest.mark.parametrize("format", READ_BACK)
@settings(max_examples=25)
@given(recordings=st.dictionaries(words, labelled_spans, min_size=1, max_size=2))
def test_what_is_written_reads_back(format, recordings, tmp_path_factory):
    events = {
        f"{name}.wav": [
            Event(label, start / 1e6, (start + length) / 1e6, score / 1000)
            for label, (start, length, score) in rows
        ]
        for name, rows in recordings.items()
    }
    if format == "audacity":
        events = {"a": next(iter(events.values()))}
    detected = [Detected(name, found, 2000.0) for name, found in events.items()]
    assert read_back(tmp_path_factory.getbasetemp(), format, *detected) == {
        name: [as_kept(format, event) for event in found] for name, found in events.items()
    }


def test_the_plain_tables_and_json():
    recording = Detected("a,b.wav", [DOG, Onset("cat", 1 / 3, 0.5)])
    assert written("csv", recording) == (
        "filename,onset,offset,event_label,confidence\n"
        '"a,b.wav",1.500,2.000,dog,0.450\n"a,b.wav",0.333333,,cat,0.500\n'
    )
    first = '{"filename": "a,b.wav", "onset": 1.5, "offset": 2.0, "event_label": "dog", '
    assert written("json", recording).startswith(f'[\n{first}"confidence": 0.45}},\n')
    assert written("json") == "[\n]\n"


def test_jsonl_gives_each_line_before_it_asks_for_the_next_event():
    events = iter([DOG, DOG])
    lines = FORMATS["jsonl"].write([Detected("stdin", events)], WriterOptions())
    line = next(lines)
    assert line.endswith("\n")
    assert json.loads(line)["event_label"] == "dog"
    assert list(events) == [DOG]


@pytest.mark.parametrize("format", ["tsv", "jsonl"])
def test_a_live_log_reads_back_without_its_onsets(format, tmp_path):
    recording = Detected("stdin", [Onset("dog", 1.4, 0.3), DOG])
    assert read_back(tmp_path, format, recording) == {"stdin": [DOG]}


@pytest.mark.parametrize("format", ["tsv", "csv", "raven", "audacity"])
def test_no_cell_is_a_formula(format):
    for text in ["=SUM(A1)", "+1", "@x", "-2+cmd|x", "a\t=b", '"\t=b']:
        table = written(format, Detected(text, [Event(text, 0, 1)]))
        rows = list(csv.reader(io.StringIO(table), delimiter="," if format == "csv" else "\t"))
        assert len({len(row) for row in rows}) == 1
        assert not [cell for row in rows for cell in row if cell.startswith(("=", "+", "@", "-"))]


@pytest.mark.parametrize(
    ("start", "time"),
    [
        (datetime(2027, 1, 2, 23, 59, 59), "2027-01-03T00:00:00.500"),
        (
            datetime(2027, 1, 2, tzinfo=timezone(timedelta(hours=-5))),
            "2027-01-02T00:00:01.500-05:00",
        ),
        (
            datetime(2027, 3, 28, 0, 59, 59, tzinfo=ZoneInfo("Europe/London")),
            "2027-03-28T02:00:00.500+01:00",
        ),
    ],
)
def test_clock_times_have_a_zone_only_if_the_start_has(start, time):
    table = written("tsv", Detected("a.wav", [DOG], clock=True), Detected("b", [DOG], start=start))
    assert [row["time"] for row in csv.DictReader(io.StringIO(table), delimiter="\t")] == ["", time]


@pytest.mark.parametrize("format", [format for format in READ_BACK if format != "audacity"])
def test_results_with_clock_times_read_back(format, tmp_path):
    recording = Detected("a.wav", [DOG], start=datetime(2027, 1, 2))
    assert "2027-01-02T00:00:01.500" in written(format, recording)
    assert read_back(tmp_path, format, recording) == {"a.wav": [as_kept(format, DOG)]}


@pytest.mark.parametrize("format", ["raven", "audacity", "json"])
def test_bands_end_where_the_recordings_band_does(format, tmp_path):
    event = Event("wren", 1, 2, band=Band(2500.5, 9000))
    (events,) = read_back(tmp_path, format, Detected("a", [event], highest_frequency=4000)).values()
    assert events[0].band == (2500.5, 4000)


def test_raven_times_run_along_all_files():
    table = written("raven", Detected("a.wav", [], 600.0), Detected("b.wav", [DOG], 60.0))
    (row,) = csv.DictReader(io.StringIO(table), delimiter="\t")
    titles = ["Begin Time (s)", "End Time (s)", "File Offset (s)"]
    assert [float(row[title]) for title in titles] == [601.5, 602, 1.5]


def test_cues_are_merged_and_long_enough_to_read():
    events = [
        Event("dog", 1.0, 1.2),
        Event("crying_baby", 1.1, 4),
        Event("dog", 2.2, 2.4),
        Event("dog", 3723.9, 3724),
    ]
    assert written("srt", Detected("a.wav", events, 3724.0)) == (
        "1\n00:00:01,000 --> 00:00:03,200\n[dog]\n\n"
        "2\n00:00:01,100 --> 00:00:04,000\n[crying baby]\n\n"
        "3\n01:02:03,000 --> 01:02:04,000\n[dog]\n\n"
    )


def test_a_class_stays_text_in_subtitles():
    recording = Detected("a.wav", [Event("<b>{\\an8} &\n\n--> b", 59.9996, 59.9998)])
    assert written("vtt", recording).split("\n\n")[1:] == [
        "00:01:00.000 --> 00:01:01.000\n[&lt;b&gt;{\\an8} &amp; --&gt; b]\n"
    ]
    _, _, text = written("srt", recording).strip().split("\n")
    assert not set(text) & set("<>{}\\")


def test_label_studio_gets_predictions_which_are_no_ground_truth(tmp_path):
    text = written("labelstudio", Detected("a.wav", [DOG], 60.0), Detected("b.wav", []))
    first, second = json.loads(text)
    assert first["data"] == {"audio": "a.wav"}
    assert first["predictions"][0]["score"] == 0.45
    assert second["predictions"][0]["result"] == []
    (tmp_path / "a.json").write_text(text)
    assert read_labels(tmp_path / "a.json").events == {}


@pytest.mark.parametrize(
    ("prefix", "url"),
    [
        ("https://example.org/audio", "https://example.org/audio/north/a%20%231.wav"),
        ("/data/local-files/?d=", "/data/local-files/?d=north/a%20%231.wav"),
        ("s3://bucket/", "s3://bucket/north/a #1.wav"),
    ],
)
def test_label_studios_audio_gets_a_url(prefix, url, tmp_path):
    recording = Detected("north/a #1.wav", [DOG])
    (task,) = json.loads(written("labelstudio", recording, url_prefix=prefix))
    assert task["data"]["audio"] == url
    assert read_back(tmp_path, "labelstudio", recording, url_prefix=prefix) == {
        recording.name: [DOG]
    }


def test_the_labelling_config_fits_the_predictions():
    label = '"big" <dog> & cat'
    (task,) = json.loads(written("labelstudio", Detected("a.wav", [Event(label, 1, 2)])))
    (region,) = task["predictions"][0]["result"]
    view = ElementTree.fromstring(labelling_config([label]))
    assert view.find("Labels").attrib == {"name": region["from_name"], "toName": region["to_name"]}
    assert view.find("Audio").attrib == {"name": region["to_name"], "value": "$audio"}
    assert [each.get("value") for each in view.iter("Label")] == region["value"]["labels"]


def test_the_suffix_decides_the_format():
    names = ["a.tsv", "a.JSON", "a.jsonl", "a.txt", "a.selections.txt", "a.srt"]
    formats = [format_of(Path(name)) for name in names]
    assert formats == ["tsv", "json", "jsonl", "audacity", "raven", "srt"]
    with pytest.raises(UsageError, match=r"writes no \.xlsx files"):
        format_of(Path("a.xlsx"))


@pytest.mark.slow
@pytest.mark.parametrize("format", READ_BACK)
def test_a_folder_of_results_can_be_evaluated(format, energy_model, tmp_path):
    for name, labels in (("a", "0.5\t1\tloud"), ("deep/a", "0.5\t1\tloud"), ("quiet", "")):
        write_audio(tmp_path / f"set/{name}.wav", burst(2, 0.5, 1) * bool(labels), 16_000)
        (tmp_path / f"set/{name}.txt").write_text(labels)
    harken.detect(tmp_path / "set", tmp_path / "out", model=energy_model, format=format)
    assert harken.evaluate(tmp_path / "set", events=tmp_path / "out").event_f1 == 1
