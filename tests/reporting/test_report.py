"""`harken report` as a table and as a picture."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.archives import write_burst
from support.audio import burst, write_audio

import harken
from harken.detection.options import AudioOptions
from harken.reporting.activity.catalogue import Catalogue, Recording
from harken.reporting.activity.levels import measure_levels
from harken.reporting.activity.periods import tally
from harken.reporting.activity.table import rows

HEADER = "period,event_label,events,seconds,recorded_seconds\n"


@pytest.fixture
def week(tmp_path, monkeypatch):
    """A sound after midnight in a file that began before it, a quiet hour, and one more sound."""
    monkeypatch.chdir(tmp_path)
    write_burst(tmp_path / "week/SM4_20270102_235958.wav", 2.5, 3, seconds=4)
    write_burst(tmp_path / "week/SM4_20270103_020000.wav", 0, 0)
    write_burst(tmp_path / "week/SM4_20270103_050000.wav", 0.5, 1.5)
    return "week"


def table(text):
    return list(csv.reader(io.StringIO(text)))[1:]


def test_hours_that_were_recorded_have_rows_and_others_have_none(week, cli, energy_model):
    assert cli("report", week, "--model", energy_model).out == HEADER + (
        "2027-01-02T23:00:00,loud,0,0.000,2.000\n"
        "2027-01-03T00:00:00,loud,1,0.500,2.000\n"
        "2027-01-03T02:00:00,loud,0,0.000,2.000\n"
        "2027-01-03T05:00:00,loud,1,1.000,2.000\n"
    )


def test_days_and_files(week, cli, energy_model):
    days = table(cli("report", week, "--model", energy_model, "--by", "day").out)
    assert days == [
        ["2027-01-02T00:00:00", "loud", "0", "0.000", "2.000"],
        ["2027-01-03T00:00:00", "loud", "2", "1.500", "6.000"],
    ]
    files = table(cli("report", week, "--model", energy_model, "--by", "file").out)
    assert files[0] == ["SM4_20270102_235958.wav", "loud", "1", "0.500", "4.000"]
    assert len(files) == 3


@pytest.mark.parametrize(
    "output", [("all.tsv",), ("all.jsonl", "--clock"), ("each",), ("each", "--format=raven")]
)
def test_stored_results_give_the_same_table(output, week, cli, energy_model):
    cli("detect", week, "--model", energy_model, "-o", *output)
    assert cli("report", week, "--events", output[0], "-o", "counts.csv").status == 0
    assert Path("counts.csv").read_text() == cli("report", week, "--model", energy_model).out


def test_a_recording_that_a_result_folder_lacks_is_not_called_quiet(week, cli, energy_model):
    cli("detect", week, "--model", energy_model, "-o", "each")
    Path("each/SM4_20270103_050000.tsv").unlink()
    outcome = cli("report", week, "--events", "each")
    assert "T05:00" not in outcome.out
    assert "SM4_20270103_050000.wav" in outcome.err


def test_stored_results_are_narrowed_by_class_and_threshold(week, cli):
    Path("found.csv").write_text(
        "filename,onset,offset,event_label,confidence\n"
        "SM4_20270103_020000.wav,0,1,Dog,0.9\n"
        "SM4_20270103_020000.wav,1,2,Dog,0.3\n"
        "SM4_20270103_020000.wav,0,1,=cat,0.9\n"
    )
    command = ["report", week, "--events", "found.csv", "--by", "day"]
    dogs = table(cli(*command, "--classes", "dog", "--threshold", 0.5).out)
    assert [row[1:3] for row in dogs] == [["Dog", "0"], ["Dog", "1"]]
    assert {row[1] for row in table(cli(*command, "--exclude", "dog").out)} == {"'=cat"}
    assert "speceis" in cli(*command, "--label-column", "speceis").err


def test_results_that_do_not_fit_their_recording_are_named(week, cli):
    Path("found.csv").write_text("filename,onset,offset,label\nSM4_20270103_020000.wav,50,51,dog\n")
    outcome = cli("report", week, "--events", "found.csv")
    assert outcome.status == 1
    assert "SM4_20270103_020000.wav: ends at 2 s" in outcome.err


def test_a_recording_without_a_start_is_named_and_never_given_one(week, cli, energy_model):
    write_burst(Path("week/undated.wav"))
    outcome = cli("report", week, "--model", energy_model)
    assert outcome.status == 1
    assert "undated.wav: has no start time" in outcome.err
    assert len(table(outcome.out)) == 4
    assert cli("report", week, "--model", energy_model, "--by", "file").status == 0


def test_without_any_start_files_or_elapsed_time_are_counted(cli, energy_model, tmp_path):
    write_burst(tmp_path / "a.wav", 59.5, 61, seconds=62)
    write_burst(tmp_path / "b.wav")
    assert table(cli("report", tmp_path / "a.wav", "--model", energy_model).out) == [
        ["PT0H0M", "loud", "1", "0.500", "60.000"],
        ["PT0H1M", "loud", "0", "1.000", "2.000"],
    ]
    files = table(cli("report", tmp_path, "--model", energy_model).out)
    assert [row[0] for row in files] == ["a.wav", "b.wav"]
    refused = cli("report", tmp_path, "--model", energy_model, "--by", "hour")
    assert refused.status == 1
    assert "no start time is known for 'a.wav', 'b.wav'" in refused.err


def test_a_report_replaces_no_file_of_the_users(week, cli, energy_model):
    Path("notes.csv").write_text("mine")
    assert cli("report", week, "--model", energy_model, "-o", "notes.csv").status == 1
    assert cli("report", week, "--model", energy_model, "-o", "notes.xlsx").status == 2
    cli("detect", week, "--model", energy_model, "-o", "found.csv")
    assert cli("report", week, "--events", "found.csv", "-o", "found.csv").status == 2


def test_the_function_gives_the_table(week, energy_model):
    report = harken.report(week, model=harken.load(energy_model), by="day")
    assert report.to_pandas()["events"].tolist() == [0, 2]
    assert repr(report) == "<Report of 2 events in 2 days>"


@pytest.mark.slow
@pytest.mark.parametrize("by", ["hour", "file"])
def test_the_picture_shows_what_was_not_recorded(by, week, energy_model):
    from PIL import Image

    harken.report(week, "counts.png", model=energy_model, by=by)
    colours = {colour for _, colour in Image.open("counts.png").convert("RGB").getcolors(2**24)}
    assert (0x2F, 0x6F, 0xD0) in colours
    assert ((0xDF, 0xE3, 0xEA) in colours) == (by == "hour")


def test_the_hour_that_repeats_when_summer_time_ends_is_two_periods():
    def recording(zone):
        start = datetime(2027, 10, 31, 2, 30, tzinfo=timezone(timedelta(hours=zone)))
        return Recording(Path("a.wav"), "a.wav", 60.0, start), []

    counts = tally(Catalogue.of([recording(1), recording(2)], []), "hour")
    assert counts.names == ["2027-10-31T02:00:00+02:00", "2027-10-31T02:00:00+01:00"]


@st.composite
def results(draw):
    start = datetime(2027, 1, 2, tzinfo=UTC) + timedelta(seconds=draw(st.integers(0, 9000)))
    length = draw(st.integers(2, 9000))
    spans = st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)
    marks = draw(st.lists(st.tuples(st.sampled_from("ab"), spans), max_size=5))
    events = [harken.Event(label, *span) for label, span in marks]
    return Recording(Path("a.wav"), "a.wav", length, start), events


@given(st.lists(results(), min_size=1, max_size=4))
def test_counts_equal_those_made_one_event_at_a_time(all_results):
    counted = list(rows(tally(Catalogue.of(all_results, "ab"), "hour"), "ab"))
    expected = Counter()
    seconds = 0
    for recording, events in all_results:
        for event in events:
            time = recording.start + timedelta(seconds=event.onset)
            expected[time.replace(minute=0, second=0).isoformat(), event.label] += 1
            seconds += event.offset - event.onset
    assert {(row.period, row.event_label): row.events for row in counted if row.events} == expected
    assert sum(row.seconds for row in counted) == seconds
    recorded = sum(recording.seconds for recording, _ in all_results)
    assert sum(row.recorded_seconds for row in counted) == 2 * recorded


def test_a_peak_is_the_largest_sample_inside_a_classs_events(tmp_path):
    samples = burst(80, 1, 2) + burst(80, 70, 71) / 10 + burst(80, 9, 10) / 100
    recording = Recording(write_audio(tmp_path / "a.wav", samples, 16_000), "a.wav", 80.0, None)
    events = [
        harken.Event("near", 1, 2),
        harken.Event("far", 3, 79, confidence=0.5),
        harken.Event("far", 9, 10),
    ]
    catalogue = Catalogue.of([(recording, events)], ["near", "far", "unheard"])
    levels = measure_levels(catalogue, AudioOptions(), most_seconds=1000)
    assert levels.decibels(0) == pytest.approx(-6, abs=0.1)
    assert levels.decibels(1) == pytest.approx(-26, abs=0.1)
    assert levels.decibels(2) is None

    hurried = measure_levels(catalogue, AudioOptions(), most_seconds=10)
    assert hurried.measured.tolist() == [1, 1, 0]
    assert hurried.decibels(1) == pytest.approx(-46, abs=0.1)
