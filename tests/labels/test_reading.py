import json
import re
from dataclasses import replace

import pytest
from support.audio import tone, write_audio
from support.places import SHARED, needs_shared

from harken import Event
from harken.errors import LabelError
from harken.labels.contents import LabelOptions
from harken.labels.reading import read_labels
from harken.labels.sets import read_set

EVENTS = [Event("door slam", 1.25, 2.0), Event("1", 3.0, 4.5)]
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
CLEAN = {
    "dcase": "filename\tonset\toffset\tevent_label\nyard.wav\t1.25\t2.0\tdoor slam\nyard.wav\t3.0\t4.5\t1\n",
    "predictions": (
        "event_label\tonset\toffset\tfilename\tindex\ndoor slam\t1.25\t2.0\tyard.wav\t0\n1\t3.0\t4.5\tyard.wav\t1\n"
    ),
    "own header": "Start (s)\tEnd (s)\tLabel\n1.25\t2.0\tdoor slam\n3.0\t4.5\t1\n",
    "audacity": "1.25\t2.0\tdoor slam\n\\\t300.0\t-1.0\n3.0\t4.5\t1\n",
    "list": "yard.wav\t1.25\t2.0\tdoor slam\nyard.wav\t3.0\t4.5\t1\n",
    "list with scenes": "yard.wav\thome\t1.25\t2.0\tdoor slam\nyard.wav\thome\t3.0\t4.5\t1\n",
    "raven": (
        f"{RAVEN}\tSpecies\tNotes\t\n1\tWaveform 1\t1\t1.25\t2.0\t0\t900\n"
        "1\tSpectrogram 1\t1\t1.25\t2.0\t0\t900\tdoor slam\tloud\n2\tWaveform 1\t1\t3.0\t4.5\t0\t900\t1\n"
    ),
}
AS_SAVED = {
    "clean": lambda text: text,
    "commas": lambda text: text.replace("\t", ","),
    "semicolons and decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text).replace(
        "\t", ";"
    ),
    "decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n\n"),
    "a title": lambda text: "Sounds in the yard, May 2026\n\n" + text,
    "upper-case header": lambda text: re.sub(
        r"^(?!yard)[a-zA-Z].*", lambda line: line[0].upper(), text, count=1
    ),
    "quotes": lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', text),
}


def read(folder, text, name="yard.txt", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_labels(folder / name, LabelOptions(**options))


@pytest.mark.parametrize("form", AS_SAVED)
@pytest.mark.parametrize("layout", CLEAN)
def test_files_as_people_save_them(layout, form, tmp_path):
    ((name, events),) = read(tmp_path, AS_SAVED[form](CLEAN[layout])).events.items()
    events = [replace(event, band=None) for event in events]
    assert (name.removesuffix(".wav"), events) == ("yard", EVENTS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"yard": []}),
        (f"{RAVEN}\tSpecies\t\n", {"yard": []}),
        ("1 2 door slam\n", {"yard": [Event("door slam", 1, 2)]}),
        ("1\t2\tbirds, far away\t0.25\n", {"yard": [Event("birds, far away", 1, 2, 0.25)]}),
        ("1\t2\t\n3\t4\n", {"yard": [Event("event", 1, 2), Event("event", 3, 4)]}),
        ("b.wav\na.wav\t1\t2\tdog\n", {"a.wav": [Event("dog", 1, 2)], "b.wav": []}),
        (
            "filename,onset,offset,event_label,confidence\na.wav,1,2,dog,0.3\nb.wav,,,,\n",
            {"a.wav": [Event("dog", 1, 2, 0.3)], "b.wav": []},
        ),
        (
            "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\tpresent\nx_0\t0\t1\t/m/0bt9lr\tPRESENT\ny_0\t0\t1\t/m/0bt9lr\tNOT_PRESENT\n",
            {"x_0": [Event("/m/0bt9lr", 0, 1)], "y_0": []},
        ),
        (
            f"{RAVEN}\tBegin Path\tFile Offset (s)\tSpecies\n"
            "1\tv\t1\t2\t3\t0\t9\tC:\\x\\a.wav\t2\twren\n2\tv\t1\t612\t613.5\t0\t9\tC:\\x\\b.wav\t12\twren\n",
            {
                "a.wav": [Event("wren", 2, 3, band=(0, 9))],
                "b.wav": [Event("wren", 12, 13.5, band=(0, 9))],
            },
        ),
    ],
)
def test_other_layouts(text, expected, tmp_path):
    assert read(tmp_path, text).events == expected


def test_weak_labels(tmp_path):
    assert read(tmp_path, "filename\tevent_labels\na.wav\tDog, Speech\nb.wav\t\n").tags == {
        "a.wav": {"Dog", "Speech"},
        "b.wav": set(),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onset\toffset\tlabel\n3\t4\n", r"yard\.txt:2: the event_label is missing"),
        ("1\t2\tdog\n3\tsoon\tcat\n", r"yard\.txt:2: expected an onset"),
        ("1\tsoon\tdog\n3\t4\tcat\n", r"yard\.txt:1: expected an onset"),
        ("n/a\t2\tdog\n3\t4\tcat\n", r"yard\.txt:1: expected an onset"),
        (
            "filename\tevent_labels\na.wav\tdog\nChecked in May\n",
            r"yard\.txt:3: 'Checked in May' is neither",
        ),
        ("4.5\tclick\n", r"yard\.txt:1: 'click' has no length"),
        ("onset,offset,event_label\n1,5,2,5,dog\n", r"yard\.txt:2: has more fields"),
        ('onset\toffset\tevent_label\n1\t2\t"dog\n3\t4\tcat\n', r"yard\.txt:2: a quotation mark"),
        (
            "onset\toffset\tevent_label\n0:01\t0:02\tdog\n",
            r"yard\.txt:2: the onset '0:01' is not a plain number",
        ),
        ("onset\toffset\tspecies\n1\t2\tdog\n", r"yard\.txt:1: .*--label-column"),
        (
            f"{RAVEN}\tSpecies\tCall\n1\tv\t1\t2\t3\t0\t9\twren\tsong\n",
            r"yard\.txt:1: .*Species, Call.*--label-column",
        ),
        (
            f"{RAVEN}\tBegin File\n1\tv\t1\t2\t3\t0\t9\ta.wav\n2\tv\t1\t62\t63\t0\t9\tb.wav\n",
            "File Offset",
        ),
        ("Dear diary\n", "is not a label file"),
        ('[{"data": ', r"yard\.txt:1: is not valid JSON"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_explained(text, message, tmp_path):
    with pytest.raises(LabelError, match=message):
        read(tmp_path, text)


def test_the_label_column_can_be_named(tmp_path):
    text = f"{RAVEN}\tSpecies\tCall\n1\tv\t1\t2\t3\t9000\t12000\twren\tsong\n"
    labels = read(tmp_path, text, label_column="call")
    assert labels.events == {"yard": [Event("song", 2, 3, band=(9000, 12000))]}


def annotation(person, *labels, cancelled=False):
    regions = [
        {"type": "labels", "value": {"start": 1.5, "end": 2.25, "labels": list(labels)}}
    ] * bool(labels)
    return {
        "completed_by": person,
        "was_cancelled": cancelled,
        "result": [*regions, {"type": "choices", "value": {}}],
    }


def test_label_studio_keeps_empty_and_unannotated_apart(tmp_path):
    tasks = [
        {
            "data": {"audio": "/data/upload/2/0a1b2c3d-yard.wav"},
            "annotations": [annotation(1, "dog", "cat")],
        },
        {
            "data": {"sound": "/data/local-files/?d=far%20away/empty.wav"},
            "annotations": [annotation(1)],
        },
        {"data": {"audio": "skipped.wav"}, "annotations": [annotation(1, cancelled=True)]},
        {
            "data": {"audio": "guessed.wav"},
            "annotations": [],
            "predictions": [annotation(1, "dog")],
        },
        {"audio": "flat.wav", "annotator": 1, "label": [{"start": 1, "end": 2, "labels": ["owl"]}]},
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    for name in ("yard", "empty", "skipped", "guessed", "flat"):
        write_audio(tmp_path / f"{name}.wav", tone(0.1, 8000), 8000)
    found = {
        recording.path.stem: recording.classes for recording in read_set(tmp_path / "export.json")
    }
    assert found == {"yard": {"dog", "cat"}, "empty": set(), "flat": {"owl"}}


def test_annotators_are_never_pooled(tmp_path):
    text = json.dumps(
        [{"data": {"audio": "a.wav"}, "annotations": [annotation(1, "dog"), annotation(7, "cat")]}]
    )
    with pytest.raises(
        LabelError, match=r"task 1: 'a\.wav' has 2 annotations, by 1, 7.*--annotator"
    ):
        read(tmp_path, text)
    assert read(tmp_path, text, annotator="7").events == {"a.wav": [Event("cat", 1.5, 2.25)]}


def test_a_folder_keeps_empty_and_unannotated_apart(tmp_path):
    for name in ("a.wav", "a.b.wav", "deep/a.wav", "bare.wav"):
        write_audio(tmp_path / name, tone(0.1, 8000), 8000)
    files = {
        "a.txt": "1\t2\tdog",
        "a.b.Table.1.selections.txt": RAVEN,
        "deep/a.wav.txt": "1\t2\tcat",
        "README.txt": "Notes",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    found = {
        recording.path.relative_to(tmp_path).as_posix(): recording.events
        for recording in read_set(tmp_path)
    }
    assert found == {
        "a.wav": (Event("dog", 1, 2),),
        "a.b.wav": (),
        "deep/a.wav": (Event("cat", 1, 2),),
        "bare.wav": None,
    }
    (tmp_path / "a.csv").write_text("3,4,dog")
    with pytest.raises(LabelError, match=r"'a' is labelled in 'a\.csv', 'a\.txt'"):
        read_set(tmp_path)


def test_audioset_ids_find_their_audio_and_their_names(tmp_path):
    write_audio(tmp_path / "strong" / "Yab_cd-EFGhi_30.000_40.000.wav", tone(0.1, 8000), 8000)
    (tmp_path / "strong.tsv").write_text(
        "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\nab_cd-EFGhi_30000\t1\t2\t/m/05tny_\n"
    )
    (tmp_path / "mid_to_display_name.tsv").write_text("/m/05tny_\tBark\n")
    assert [recording.classes for recording in read_set(tmp_path / "strong.tsv")] == [{"Bark"}]


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        ("MSD*", 10),
        ("raven*", 1),
        ("Empty*", 0),
        ("Recording*", 6),
        ("spinetail*", 18),
        ("100*", 77),
    ],
)
def test_real_files(pattern, count):
    (events,) = read_labels(next((SHARED / "labels").glob(pattern))).events.values()
    assert len(events) == count
