"""Tables with a header, and lists without one."""

import pytest
from support.formats.labels import RAVEN, read, rows
from support.places import SHARED, needs_shared

from harken.errors import LabelError
from harken.events import Band, Event
from harken.labels.contents import NoSuchColumn
from harken.labels.reading import read_labels


@pytest.mark.parametrize(
    "text",
    [
        "onset,duration,label\n0.5,1.55,dog",
        "start_ms,end_ms,label\n500,2050,dog",
        "StartTime [ms],Length (s),Class\n500,1.55,dog",
        "start (min),end (min),species\n0.0083333333333,0.0341666666667,dog",
        "labels\tstart\tstop\ndog\t0.5\t2.05",
        ",name,start_seconds,stop_seconds\n0,dog,0.5,2.05\n1,cat,,",
        "tmin\ttier\ttext\ttmax\n0.5\tsounds\tdog\t2.05",
        "Begin Time - msec\tBegin Time - ss.msec\tEnd Time - ss.msec\tlabel\n500\t0.5\t2.05\tdog",
        "time,duration,event\n0.5,1.55,dog",
        "# onset offset label\n0.5 2.05 dog",
        "from;to;sound\n500 ms;2,05 s;dog",
        "start (mm:ss),end (mm:ss),label\n00:00.5,0:00:02.05,dog",
        'onset,offset,label,notes\n0.5,2.05,dog,"far,\nand faint, too"',
        "Recording\tthe yard\nonset\toffset\tlabel\n0.5\t2.05\tdog\n# checked in May",
        f"{RAVEN}\tID\n1\tv\t1\t0.5\t2.05\t0\t9\tdog",
        "0.5 2.05 dog",
        "0:00.5\t0:02.05\tdog",
        "0.5\t2.05\tdog\tfar away",
        "0.5\t2.05\t300\t4000\tdog",
        "default\t\t0.5\t2.05\tdog",
        "sounds\tAnna\t0.5\t2.05\t1.55\tdog",
        "default\t\t00:00:00.500\t0.5\t00:00:02.050\t2.05\t00:00:01.550\t1.55\tdog",
    ],
)
def test_units_durations_and_synonyms(text, tmp_path):
    assert rows(read(tmp_path, text)) == [("yard", "dog", 0.5, 2.05)]


@pytest.mark.parametrize("title", ["filename", "recording", "Audio File", "path", "tape", "name"])
def test_recordings_stay_apart_whatever_their_column_is_called(title, tmp_path):
    text = f"{title},start,end,label\na.wav,1,2,dog\nb.wav,3,4,cat\nc.wav,NA,NA,NA\n"
    assert read(tmp_path, text).events == {
        "a.wav": [Event("dog", 1, 2)],
        "b.wav": [Event("cat", 3, 4)],
        "c.wav": [],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"yard": []}),
        (f"{RAVEN}\tSpecies\t\n", {"yard": []}),
        ("1\t2\tbirds, far away\n", {"yard": [Event("birds, far away", 1, 2)]}),
        ("1\t2\t\n3\t4\n", {"yard": [Event("event", 1, 2), Event("event", 3, 4)]}),
        ("0:01.5\t1:00:02\ta\n5\t6\tb\n", {"yard": [Event("a", 1.5, 3602), Event("b", 5, 6)]}),
        ("b.wav\na.wav\t1\t2\tdog\n", {"a.wav": [Event("dog", 1, 2)], "b.wav": []}),
        ("1\t2\tdog\n\\\t30\t90\n\\\t1\t2\n", {"yard": [Event("dog", 1, 2, band=Band(30, 90))]}),
        ('start,end\n"1,234.5","1,236.0"\n', {"yard": [Event("event", 1234.5, 1236)]}),
        (
            "sound.files,selec,start,end,bottom.freq,top.freq\na.wav,1,1,2,0.5,4\n",
            {"a.wav": [Event("event", 1, 2, band=Band(500, 4000))]},
        ),
        (
            "file,path,start,end,label\na.wav,n/a.wav,1,2,dog\na.wav,s/a.wav,1,2,cat\n",
            {"n/a.wav": [Event("dog", 1, 2)], "s/a.wav": [Event("cat", 1, 2)]},
        ),
        (
            "segment_id\tstart_time_seconds\tend_time_seconds\tlabel\tpresent\n"
            "x_0\t0\t1\t/m/0bt9lr\tPRESENT\ny_0\t0\t1\t/m/0bt9lr\tNOT_PRESENT\n",
            {"x_0": [Event("/m/0bt9lr", 0, 1)], "y_0": []},
        ),
        (
            f"{RAVEN}\tOccupancy\tPFC Num Inf Pts\tPeak Amp (U)\tBegin Date\n"
            "1\tv\t1\t1\t2\t0\t9\t0.857\t3\t12\t2026/5/1\n",
            {"yard": [Event("event", 1, 2, band=Band(0, 9))]},
        ),
        (
            f"{RAVEN}\tBegin Hour\tSpecies (code)\tDistance\n1\tv\t1\t1\t2\t0\t9\t6\twren\t20\n",
            {"yard": [Event("wren", 1, 2, band=Band(0, 9))]},
        ),
        (
            f"{RAVEN}\tBegin File\tFile Offset (s)\tSpecies\n"
            "1\tv\t1\t2\t3\t0\t9\ta.wav\t2\twren\n2\tv\t1\t612\t613.5\t0\t9\tb.wav\t12\twren\n",
            {
                "a.wav": [Event("wren", 2, 3, band=Band(0, 9))],
                "b.wav": [Event("wren", 12, 13.5, band=Band(0, 9))],
            },
        ),
    ],
)
def test_other_layouts(text, expected, tmp_path):
    assert read(tmp_path, text).events == expected


def test_weak_labels(tmp_path):
    listed = read(tmp_path, "filename\tevent_labels\na.wav\tDog, Speech\nb.wav\t\n")
    assert listed.tags == {"a.wav": {"Dog", "Speech"}, "b.wav": set()}
    one_to_a_row = read(tmp_path, "file\tlabel\na.wav\tHorn, car\na.wav\tDog\n")
    assert one_to_a_row.tags == {"a.wav": {"Horn, car", "Dog"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("von,bis,Art\n1,2,dog\n", ":1: .*'von', 'bis', 'Art'"),
        ("von bis Art\n1 2 dog\n", ":1: .*'von', 'bis', 'Art'"),
        ("filename,von,bis,label\na.wav,1,2,dog\n", ":1: .*'von', 'bis'"),
        ("start_sample,end_sample,label\n1,2,dog\n", ":1: .*'start_sample', 'end_sample'"),
        ("onset,fin,label\n1,2,dog\n", ":1: .*'fin'"),
        ("offset,duration,label\n1,2,dog\n", ":1: has no onset column"),
        ("start_ms,duration,label\n500,2,dog\n", ":1: 'start_ms' has a unit, so 'duration'"),
        ("start_min,start_sec,end,label\n1,30,95,dog\n", ":1: .*'start_min', 'start_sec'"),
        ("start (mm.ss),end (mm.ss)\n1.30,1.45\n", ":2: .*'1.30' has no colon"),
        ("take,start,end,label\na,1,2,dog\nb,1,2,dog\n", ":1: the column 'take' is not understood"),
        ("start_ms;end_ms\n500;1.550\n", ":2: .*'1.550' could have decimals or thousands"),
        ('start,end\n1.5,"1,236"\n', ":2: .*'1,236' could have decimals or thousands"),
        ("onset\toffset\tlabel\n3\t4\n", ":2: the label is missing"),
        ("onset\toffset\tlabel\n0:61\t2:00\tdog\n", ":2: the onset '0:61' is neither"),
        ("onset\toffset\tArt\n1\t2\tdog\n", ":1: .*Art.*`label_column=NAME`"),
        ("onset,offset,description\n1,2,dog\n", ":1: .*description.*`label_column=NAME`"),
        ("onset,offset,event_label\n1,5,2,5,dog\n", ":2: has more fields"),
        ('onset\toffset\tevent_label\n1\t2\t"dog\n3\t4\tcat\n', ":2: a quotation mark"),
        ("filename\tevent_labels\na.wav\tdog\nChecked in May\n", ":3: 'Checked in May' is neither"),
        ("1\t2\tdog\n3\tsoon\tcat\n", ":2: expected an onset"),
        ("1\tsoon\tdog\n3\t4\tcat\n", ":1: expected an onset"),
        ("n/a\t2\tdog\n3\t4\tcat\n", ":1: expected an onset"),
        ("0\t1\tcar\tn/a\n1\t2\tcar\t0.7\n", ":1: has no number where other rows"),
        ("4.5\tclick\n", ":1: 'click' has no length.*`point_width=SECONDS`"),
        ("dog\t1\t2\ncat\t3\t4\n", ":1: 'dog' could be a recording or a class"),
        ("1\t3\t2\tdog\n", ":1: the class could be any of '2', 'dog'"),
        ("1\t2\t0.87\n3\t4\t0.91\n", ": has measurements where the classes should be"),
        (f"{RAVEN}\tSpecies\tCall\n1\tv\t1\t2\t3\t0\t9\twren\tsong\n", ":1: .*Species, Call"),
        (
            f"{RAVEN}\tBegin File\n1\tv\t1\t2\t3\t0\t9\ta.wav\n2\tv\t1\t62\t63\t0\t9\tb.wav\n",
            ":1: .*File Offset",
        ),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_by_name(text, message, tmp_path):
    with pytest.raises(LabelError, match=r"yard\.txt" + message):
        read(tmp_path, text)


def test_the_label_column_can_be_named(tmp_path):
    text = f"{RAVEN}\tSpecies\tCall type\n1\tv\t1\t2\t3\t9000\t12000\twren\tsong\n"
    assert rows(read(tmp_path, text, label_column="call_type")) == [("yard", "song", 2, 3)]


@pytest.mark.parametrize(
    "text",
    [
        f"{RAVEN}\tSpecies\n1\tv\t1\t2\t3\t0\t9\twren\n",
        f"{RAVEN}\tSpecies\tCall\n1\tv\t1\t2\t3\t0\t9\twren\tsong\n",
        "onset,offset,event_label,Species\n1,2,bird,wren\n",
    ],
)
def test_a_mistyped_label_column_is_an_error(text, tmp_path):
    with pytest.raises(NoSuchColumn, match=r"no column 'Speceis'.*did you mean 'Species'"):
        read(tmp_path, text, label_column="Speceis")


@pytest.mark.parametrize("text", ["2\t2\tclick\n", "2\tclick\n", "time,label\n2,click\n"])
def test_points_can_be_given_a_width(text, tmp_path):
    assert rows(read(tmp_path, text, point_width=0.5)) == [("yard", "click", 1.75, 2.25)]


def test_spellings_of_one_class_are_joined_but_short_codes_are_not(tmp_path):
    labels = ["Dog bark", "dog bark", "dog\xa0bark", "dog bark.", "a", "A"]
    text = "".join(f"{onset}\t{onset + 1}\t{label}\n" for onset, label in enumerate(labels))
    assert [row[1] for row in rows(read(tmp_path, text))] == ["dog bark"] * 4 + ["a", "A"]


HEADER = "filename\tonset\toffset\tevent_label\tconfidence\n"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (f"{RAVEN}\tSpecies\tConfidence\n1\tv\t1\t1\t2\t0\t9\tdog\t0.45\n", {}, [1]),
        ("0\t3\tdog\t0.45\n3\t6\tdog\t0.9\n", {}, [1, 1]),
        ("0\t1\tcar\t0.45\n1\t2\tcar\t0.9\n2\t2.4\tcar\t0.2\n", {}, [0.45, 0.9, 0.2]),
        (f"{HEADER}a.wav\t3\t4\tcar\t0.45\n", {}, [0.45]),
        (f"{HEADER}a.wav\t3\t4\tcar\t0.45\n", {"confidences": "ignore"}, [1]),
        (f"{HEADER}a.wav\t0.5\t2\tdog\t0.8\na.wav\t3\t4\tdog\t\n", {}, [1, 1]),
        (f"{HEADER}a.wav\t0.5\t2\tdog\t45%\n", {"confidences": "soft"}, [0.45]),
        (f"{HEADER}a.wav\t0.5\t2\tdog\tsure\n", {"confidences": "ignore"}, [1]),
    ],
)
def test_only_soft_labels_keep_their_confidences(text, options, expected, tmp_path):
    (events,) = read(tmp_path, text, **options).events.values()
    assert [event.confidence for event in events] == expected


@pytest.mark.parametrize("times", ["0.5\t2", "0\t0.8", "0\t3"])
def test_a_table_that_could_be_soft_or_detections_is_refused(times, tmp_path):
    with pytest.raises(LabelError, match=r"`confidences=ignore`.*`confidences=soft`"):
        read(tmp_path, f"{HEADER}a.wav\t{times}\tdog\t0.45\n")


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "count"),
    [("MSD*", 10), ("raven*", 1), ("Empty*", 0), ("Recording*", 6), ("spine*", 18), ("100*", 77)],
)
def test_real_files(pattern, count):
    (events,) = read_labels(next((SHARED / "labels").glob(pattern))).events.values()
    assert len(events) == count
