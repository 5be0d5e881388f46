"""Praat, RTTM, Label Studio, and the formats that harken does not read."""

import json

import pytest
from support.formats.labels import read, rows

from harken.errors import LabelError

LONG_TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 14
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "events"
        xmin = 0
        xmax = 14
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 5e-1
            text = " "
        intervals [2]:
            xmin = 5e-1
            xmax = 2
            text = "the ""item [3]"" call!"
"""


def textgrid(**tiers):
    """The short form. A tier's marks are intervals with a text, or points with a text."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', 0, 9, "<exists>", len(tiers)]
    for name, marks in tiers.items():
        kind = "TextTier" if marks and len(marks[0]) == 2 else "IntervalTier"
        lines += [f'"{kind}"', f'"{name}"', 0, 9, len(marks)]
        for *times, text in marks:
            lines += [*times, f'"{text}"']
    return "\n".join(map(str, lines))


def test_the_long_form_of_a_textgrid(tmp_path):
    labels = read(tmp_path, LONG_TEXTGRID, "a.TextGrid")
    assert rows(labels) == [("a", 'the "item [3]" call!', 0.5, 2)]


def test_a_textgrid_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(LabelError, match="cut short"):
        read(tmp_path, textgrid(calls=[(1, 2, "dog"), (3, 4, "cat")]).removesuffix('"cat"'))


def test_a_tier_for_each_class_needs_no_option(tmp_path):
    text = textgrid(dogs=[(1, 3, "dog")], cats=[(2, 4, "cat")], unused=[], peaks=[(2, "top")])
    assert rows(read(tmp_path, text)) == [("yard", "dog", 1, 3), ("yard", "cat", 2, 4)]
    peaks = read(tmp_path, text, label_column="peaks", point_width=1)
    assert rows(peaks) == [("yard", "top", 1.5, 2.5)]


@pytest.mark.parametrize(
    "text",
    [
        textgrid(anna=[(1, 2, "dog")], ben=[(1, 3, "dog")]),
        "anna\t\t1\t2\tdog\nben\t\t1\t3\tdog\n",
    ],
)
def test_other_tiers_are_not_pooled_unasked(text, tmp_path):
    with pytest.raises(LabelError, match="has the tiers anna, ben"):
        read(tmp_path, text)
    assert rows(read(tmp_path, text, label_column="ben")) == [("yard", "dog", 1, 3)]
    assert len(rows(read(tmp_path, text, label_column="all"))) == 2


def test_rttm(tmp_path):
    text = (
        ";; Two meetings\n"
        "SPKR-INFO a 1 <NA> <NA> <NA> unknown anna <NA>\n"
        "SPEAKER a 1  3.0 2.6 <NA> <NA> anna <NA>\n"
        "NON-SPEECH b 1 1 1 <NA> music <NA> <NA> <NA>\n"
    )
    assert rows(read(tmp_path, text, "all.rttm")) == [("a", "anna", 3, 5.6), ("b", "music", 1, 2)]


def region(*labels):
    value = {"start": 1.5, "end": 2.25, "labels": list(labels)}
    return {"type": "labels", "from_name": "label", "value": value}


def choice(*choices):
    return {"type": "choices", "from_name": "kind", "value": {"choices": list(choices)}}


def task(audio, *results, **more):
    annotation = {"completed_by": 1, "result": list(results)} | more
    return {"data": {"audio": audio}, "annotations": [annotation]}


def test_label_studio_keeps_empty_tagged_and_unannotated_apart(tmp_path):
    relation = {"from_id": "a", "to_id": "b", "type": "relation"}
    tasks = [
        task("/data/upload/2/yard.wav", region("dog", "cat"), relation, choice("noisy")),
        task("/data/local-files/?d=far%20away/empty.wav"),
        task("tagged.wav", choice("owl")),
        task("skipped.wav", was_cancelled=True),
        {"data": {"audio": "guessed.wav"}, "predictions": [{"result": [region("dog")]}]},
    ]
    labels = read(tmp_path, json.dumps(tasks))
    assert list(labels.events) == ["yard.wav", "far away/empty.wav"]
    assert rows(labels) == [("yard.wav", "dog", 1.5, 2.25), ("yard.wav", "cat", 1.5, 2.25)]
    assert labels.tags == {"tagged.wav": {"owl"}}


def test_label_studios_minimal_export(tmp_path):
    shared = {"site": "north", "annotator": 1, "annotation_id": 1}
    tasks = [
        {"audio": "a.wav", "label": [region("dog")["value"]]} | shared,
        {"audio": "empty.wav"} | shared,
        {"audio": "tagged.wav", "kind": "owl"} | shared,
    ]
    labels = read(tmp_path, json.dumps(tasks))
    assert rows(labels) == [("a.wav", "dog", 1.5, 2.25)]
    assert labels.events["empty.wav"] == []
    assert labels.tags == {"tagged.wav": {"owl"}}


def test_annotators_are_never_pooled(tmp_path):
    text = json.dumps([task("a.wav", region("dog")), task("a.wav", region("cat"), completed_by=7)])
    with pytest.raises(LabelError, match=r"'a\.wav' has 2 annotations, by 1, 7.*`annotator=ID`"):
        read(tmp_path, text)
    assert rows(read(tmp_path, text, annotator="7")) == [("a.wav", "cat", 1.5, 2.25)]
    with pytest.raises(LabelError, match="only by 1, 7"):
        read(tmp_path, text, annotator="8")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '[{"audio": "a.wav", "events": [[1, 2]]}]', "neither harken's nor Label Stu"),
        ("a.json", '{"data": {"audio": "a.wav"}, "segments": []}', "neither harken's nor Label"),
        ("a.json", '{"file_metadata": {}, "annotations": []}', "is a JAMS file"),
        ("a.json", '[{"data": ', ":1: is not valid JSON"),
        ("a.json", "[" * 100_000, "too deep"),
        ("a.json", "", "is empty"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>", "is an ELAN file"),
        ("a.aup3", "SQLite format 3\0", "is an Audacity project"),
        ("a.txt", '<?xml version="1.0"?>\n<sv/>', "is XML"),
        ("a.txt", "1\n00:00:01,000 --> 00:00:02,000\n[dog]\n", "is subtitles"),
        ("a.csv", "# YTID, start_seconds, end_seconds, positive_labels\n", "AudioSet's list"),
        ("a.txt", "Dear diary\n", "is not a label file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_format_that_is_not_read_is_named(name, text, message, tmp_path):
    with pytest.raises(LabelError, match=message):
        read(tmp_path, text, name)
