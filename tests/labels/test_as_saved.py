"""A file as Windows or a spreadsheet saves it gives the same result as a clean one."""

import datetime
import json
import re

import openpyxl
import pytest
from support.formats.labels import RAVEN, read, rows

from harken.errors import LabelError
from harken.labels.formats.dcase import read_durations
from harken.labels.reading import read_labels
from harken.labels.score_files import read_scores

EVENTS = [("mésange bleue", 1.25, 2.0), ("1", 3.0, 4.5)]
TABLES = {
    "dcase": (
        "filename\tonset\toffset\tevent_label\n"
        "yard.wav\t1.25\t2.0\tmésange bleue\nyard.wav\t3.0\t4.5\t1\n"
    ),
    "predictions": (
        "event_label\tonset\toffset\tfilename\tindex\n"
        "mésange bleue\t1.25\t2.0\tyard.wav\t0\n1\t3.0\t4.5\tyard.wav\t1\n"
    ),
    "own header": "Start (s)\tLength (s)\tLabel\n1.25\t0.75\tmésange bleue\n3.0\t1.5\t1\n",
    "audacity": "1.25\t2.0\tmésange bleue\n\\\t300.0\t-1.0\n3.0\t4.5\t1\n",
    "list": "yard.wav\t1.25\t2.0\tmésange bleue\nyard.wav\t3.0\t4.5\t1\n",
    "scenes": "yard.wav\thome\t1.25\t2.0\tmésange bleue\nyard.wav\thome\t3.0\t4.5\t1\n",
    "elan": "default\t\t1.25\t2.0\t0.75\tmésange bleue\ndefault\t\t3.0\t4.5\t1.5\t1\n",
    "raven": (
        f"{RAVEN}\tSpecies\tNotes\t\n"
        "1\tWaveform 1\t1\t1.25\t2.0\t0\t900\n"
        "1\tSpectrogram 1\t1\t1.25\t2.0\t0\t900\tmésange bleue\tloud\n"
        "2\tWaveform 1\t1\t3.0\t4.5\t0\t900\t1\n"
    ),
}
OBJECTS = [
    {"filename": "yard.wav", "onset": onset, "offset": offset, "event_label": label}
    for label, onset, offset in EVENTS
]
REGIONS = [{"start": onset, "end": offset, "labels": [label]} for label, onset, offset in EVENTS]
OTHERS = {
    "json": json.dumps(OBJECTS, ensure_ascii=False, indent=1),
    "jsonl": "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in OBJECTS),
    "label studio": json.dumps([{"audio": "yard.wav", "label": REGIONS}], ensure_ascii=False),
    "textgrid": (
        'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n5\n<exists>\n1\n'
        '"IntervalTier"\n"birds"\n0\n5\n3\n1.25\n2\n"mésange bleue"\n2\n3\n""\n3\n4.5\n"1"\n'
    ),
}


def decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


ENCODED = {
    "clean": lambda text: text,
    "Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "Windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
}
FROM_A_SPREADSHEET = {
    "commas": lambda text: text.replace("\t", ","),
    "semicolons": lambda text: "sep=;\n" + decimal_commas(text).replace("\t", ";"),
    "decimal commas": decimal_commas,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n\n"),
    "an empty column": lambda text: text.replace("\n", "\t\n"),
    "a title": lambda text: "Start and end of sounds in the yard, May 2026\n\n" + text,
    "quotes": lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', text),
}
FORMS = ENCODED | FROM_A_SPREADSHEET


def events_of(labels):
    assert [name.removesuffix(".wav") for name in labels.names] == ["yard"]
    return [row[1:] for row in rows(labels)]


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, table in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in table:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("layout", TABLES)
def test_tables(layout, tmp_path):
    for form, save in FORMS.items():
        assert events_of(read(tmp_path, save(TABLES[layout]))) == EVENTS, form


@pytest.mark.parametrize("layout", OTHERS)
def test_other_formats(layout, tmp_path):
    for form, save in ENCODED.items():
        assert events_of(read(tmp_path, save(OTHERS[layout]))) == EVENTS, form


@pytest.mark.parametrize("form", FORMS)
def test_rttm_weak_labels_durations_and_scores(form, tmp_path):
    def saved(text):
        data = FORMS[form](text)
        path = tmp_path / "yard.txt"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        return path

    rttm = saved("SPEAKER\tyard\t1\t0.5\t1.55\t<NA>\t<NA>\tRené\t<NA>\t<NA>\n")
    assert rows(read_labels(rttm)) == [("yard", "René", 0.5, 2.05)]
    weak = saved("filename\tevent_labels\na.wav\tmésange\nb.wav\t\n")
    assert read_labels(weak).tags == {"a.wav": {"mésange"}, "b.wav": set()}
    assert read_durations(saved("filename\tduration\né.wav\t2.5\n")) == {"é.wav": 2.5}
    scores = read_scores(saved("onset\toffset\té\n0\t0.5\t0.25\n0.5\t1\t-inf\n"))
    assert scores.classes == ("é",)
    assert scores.times.tolist() == [0, 0.5, 1]
    assert scores.values.tolist() == [[0.25], [-float("inf")]]


@pytest.mark.parametrize("layout", TABLES)
def test_workbooks(layout, tmp_path):
    def typed(cell):
        return float(cell) if re.fullmatch(r"[-\d.]+", cell) else cell

    table = [[None, *map(typed, line.split("\t"))] for line in TABLES[layout].splitlines()]
    path = save_workbook(tmp_path / "yard.xlsx", labels=[[], *table])
    assert events_of(read_labels(path)) == EVENTS


def test_the_sheet_with_the_table_is_found_unless_there_are_two(tmp_path):
    table = [["start", "end", "label"], [1, 2, "dog"]]
    path = save_workbook(tmp_path / "yard.xlsx", about=[["Checked in May"]], may=table)
    assert rows(read_labels(path)) == [("yard", "dog", 1, 2)]
    with pytest.raises(LabelError, match="the sheets 'may', 'june' could each"):
        read_labels(save_workbook(path, may=table, june=table))


def test_a_workbooks_times(tmp_path):
    header = ["start", "end", "label"]
    typed = [datetime.time(0, 1, 1, 500_000), datetime.timedelta(hours=25, seconds=2), "dog"]
    path = save_workbook(tmp_path / "yard.xlsx", labels=[header, typed])
    assert rows(read_labels(path)) == [("yard", "dog", 61.5, 90_002)]

    mistaken = [datetime.time(1, 30), datetime.time(1, 45), "dog"]
    with pytest.raises(LabelError, match="may have taken m:ss for h:mm"):
        read_labels(save_workbook(path, labels=[header, mistaken]))


def test_text_with_a_workbooks_suffix_is_read_as_text(tmp_path):
    assert events_of(read(tmp_path, TABLES["dcase"], "yard.xlsx")) == EVENTS


def test_a_damaged_workbook_is_refused(tmp_path):
    whole = save_workbook(tmp_path / "whole.xlsx", labels=[[1, 2, "dog"]]).read_bytes()
    with pytest.raises(LabelError, match=r"yard\.xlsx: is not a workbook"):
        read(tmp_path, whole[:1000], "yard.xlsx")


@pytest.mark.parametrize(
    "rows",
    [
        "0\t0.5\t0.30000000000000004\t1e-05\n0.5\t1\t-inf\t1\n",
        "0\t.5\t.30000000000000004\t1.E-5\n\n0.5\t1\t-Inf\t+1",
        "0\t0,5\t0,30000000000000004\t0,00001\n0,5\t1\t-inf\t1\n",
    ],
)
def test_scores_are_read_to_the_last_digit_however_they_are_spelt(rows, tmp_path):
    path = tmp_path / "yard.tsv"
    path.write_text(f"onset\toffset\tdog\tcat\n{rows}")
    assert read_scores(path).values.tolist() == [[0.1 + 0.2, 1e-5], [-float("inf"), 1]]


@pytest.mark.parametrize("rows", ["0\t1\n1\t1\t2\t0.5\n", "0\t1\tNaN\n1\t2\t0.5\n"])
def test_a_row_without_its_score_is_named(rows, tmp_path):
    path = tmp_path / "yard.tsv"
    path.write_text(f"onset\toffset\tdog\n{rows}")
    with pytest.raises(LabelError, match=r"yard\.tsv:2: the dog"):
        read_scores(path)
