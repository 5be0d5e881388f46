"""`harken view`, as far as it needs no browser."""

import base64
import inspect
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.archives import write_burst
from support.audio import burst, tone, write_audio
from support.models import write_energy_model
from support.scripted import RATE, scripted_detector, wandering

import harken
from harken.audio import open_mono
from harken.cli.view import view as view_command
from harken.events import Band, Event
from harken.postprocess.settings import Calibration, Postprocessing, Rule
from harken.reporting import inline
from harken.reporting.sound import audible, slowing_for
from harken.reporting.timeline import content
from harken.reporting.timeline.sweep import SLIDER_THRESHOLDS

RULES = {
    "none": Rule(method="none"),
    "median": Rule(method="median", length=0.1, threshold=0.333),
    "maximum": Rule(method="maximum", length=0.1),
    "hysteresis": Rule(
        method="hysteresis", length=0.06, gap=0.2, calibration=Calibration(bias=-1, duration=0.5)
    ),
}


@pytest.mark.parametrize("lengths", [{}, {"merge_gap": 0.3, "min_duration": 0.25}])
@pytest.mark.parametrize(
    "rule", [*RULES.values(), pytest.param(Rule(method="boxes"), marks=pytest.mark.slow)]
)
def test_each_step_of_the_slider_has_the_events_of_detect(rule, lengths):
    scores = {"a": wandering(14, seed=1)}
    detector = scripted_detector(scores, Postprocessing(default=rule)).using(**lengths)
    silence = np.zeros(14 * RATE, np.float32)
    timeline = content.build_timeline(detector, open_mono(silence, RATE), "a", None, True)
    (lane,) = timeline.lanes
    cleaned = detector.score(silence, RATE)
    counts = set()
    for step, threshold in enumerate([None, *SLIDER_THRESHOLDS]):
        shown = [span.event for span in lane.spans if span.first_step <= step <= span.last_step]
        assert shown == detector.using(threshold=threshold).cut([cleaned])
        counts.add(len(shown))
    assert len(counts) > 3


def test_a_long_spectrogram_is_thinned_and_keeps_its_times(energy_model, monkeypatch):
    monkeypatch.setattr(content, "_MOST_COLUMNS", 500)
    mono = open_mono(burst(100, 88, 89), RATE)
    timeline = content.build_timeline(harken.load(energy_model), mono, "long", None, False)
    loud = np.flatnonzero(timeline.spectrogram.max(axis=0) > 200) * timeline.column_seconds
    assert timeline.spectrogram.shape[1] <= 500
    assert (loud[0], loud[-1]) == pytest.approx((88, 89), abs=timeline.column_seconds)


def test_a_click_shows_in_the_coarsest_spectrogram_of_a_page(energy_model, tmp_path):
    audio = write_audio(tmp_path / "a.wav", burst(120, 88, 88.01), RATE)
    page = harken.view(audio, tmp_path / "a.html", model=energy_model).read_text()
    coarsest = json.loads(re.search('application/json">(.*?)</script>', page)[1])["layers"][-1]
    (tile,) = coarsest["tiles"]
    red = np.asarray(Image.open(io.BytesIO(base64.b64decode(tile.partition(",")[2]))))[..., 0]
    assert red.shape[1] < 1500
    assert red.max() > 200
    assert red.max(axis=0).argmax() * coarsest["columnSeconds"] == pytest.approx(88, abs=0.5)


def test_two_recordings_of_one_name_do_not_replace_each_other(
    cli, energy_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_burst(Path("north/a.wav"), onset=0.5)
    write_burst(Path("south/a.wav"), onset=0.7)
    for _ in range(2):
        assert cli("view", "north/a.wav", "--model", energy_model).status == 0
    northern = Path("a.html").read_bytes()
    refused = cli("view", "south/a.wav", "--model", energy_model)
    assert refused.status == 1
    assert "a.html: was made from another recording" in refused.err
    assert Path("a.html").read_bytes() == northern
    assert cli("view", "south/a.wav", "--model", energy_model, "-o", "pages/").status == 0
    assert Path("pages/a.html").read_bytes() != northern


def test_a_page_that_was_edited_is_kept(energy_model, tmp_path):
    audio = write_burst(tmp_path / "a.wav")
    page = harken.view(audio, tmp_path / "a.html", model=energy_model)
    page.write_text(page.read_text() + "<p>My notes.")
    with pytest.raises(harken.HarkenError, match="overwrite"):
        harken.view(audio, page, model=energy_model)
    harken.view(audio, page, model=energy_model, overwrite=True)
    assert "My notes" not in page.read_text()


def test_a_recording_that_is_too_long_is_refused_before_the_model_is_opened(cli, tmp_path):
    audio = write_audio(tmp_path / "long.wav", np.zeros(5 * 3600 * 1000), 1000, "pcm_u8")
    refused = cli("view", audio, "--model", tmp_path / "absent", "-o", tmp_path / "long.html")
    assert refused.status == 1
    assert "long.wav: is longer than a timeline's limit of 4 hours" in refused.err


def test_a_damaged_recording_can_be_salvaged(cli, energy_model, tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 6 * RATE)
    audio = write_audio(tmp_path / "a.flac", noise, RATE, "flac")
    whole = audio.read_bytes()
    audio.write_bytes(whole[: len(whole) // 3] + whole[len(whole) // 2 :])
    command = ["view", audio, "--model", energy_model, "-o", tmp_path / "a.html"]
    assert "--salvage" in cli(*command).err
    assert cli(*command, "--salvage").status == 0


def test_the_function_takes_the_options_of_the_command(cli, tmp_path):
    model = write_energy_model(tmp_path / "model", ["dog", "cat", "hen"])
    audio = write_burst(tmp_path / "a.wav")
    flags = ["--threshold", 0.2, "--postprocess", "median", "--classes", "dog", "cat"]
    assert cli("view", "--model", model, "-o", tmp_path / "1.html", *flags, audio).status == 0
    options = {"threshold": 0.2, "postprocess": "median", "classes": ["dog", "cat"]}
    chosen = harken.view(audio, tmp_path / "2.html", model=harken.load(model), **options)
    plain = harken.view(audio, tmp_path / "3.html", model=model)
    assert (tmp_path / "1.html").read_text() == chosen.read_text() != plain.read_text()
    assert set(inspect.signature(view_command).parameters) - {"example"} == set(
        inspect.signature(harken.view).parameters
    )


def test_a_page_holds_no_path(energy_model, tmp_path):
    audio = write_burst(tmp_path / "private" / "a.wav")
    assert "private" not in harken.view(audio, tmp_path / "a.html", model=energy_model).read_text()


def test_labels_of_other_recordings_are_refused(cli, energy_model, tmp_path):
    audio = write_burst(tmp_path / "a.wav")
    labels = tmp_path / "labels.tsv"
    labels.write_text("filename\tonset\toffset\tevent_label\nb.wav\t0\t1\tloud\n")
    refused = cli("view", audio, "--model", energy_model, "--reference", labels, "-o", tmp_path)
    assert "labels.tsv: has no timed labels for a.wav" in refused.err


def test_a_notebook_is_spared_a_huge_page(energy_model, tmp_path, monkeypatch):
    page = harken.view(write_burst(tmp_path / "a.wav"), tmp_path / "a.html", model=energy_model)
    assert page == tmp_path / "a.html"
    assert page._repr_html_().startswith("<iframe")
    assert page._repr_png_() is page.parent._repr_html_() is None
    monkeypatch.setattr(inline, "_MOST_BYTES", 1000)
    assert "too large" in page._repr_html_()


@pytest.mark.parametrize(
    ("call", "hum", "expected"),
    [(45_000, 0, 8), (45_000, 0.5, 8), (3_000, 0, 1), (3_000, 0.5, 1)],
)
def test_only_a_sound_beyond_hearing_is_slowed(call, hum, expected):
    rate = 192_000
    samples = hum * tone(0.3, rate, 500) + np.random.default_rng(0).normal(0, 1e-3, 57_600)
    samples[rate // 10 : rate // 10 + 3840] += 0.05 * tone(0.02, rate, call) * np.hanning(3840)
    assert slowing_for(Event("call", 5.1, 5.12), samples, rate, start=5) == expected


def test_frequency_bounds_decide_where_there_are_some():
    event = Event("bat", 0, 1, band=Band(30_000, 60_000))
    assert slowing_for(event, tone(1, 192_000), 192_000, start=0) == 5


def test_a_slowed_sound_is_lower_longer_and_loud_enough():
    heard = audible(0.05 * tone(0.1, 192_000, 40_000), 192_000, 24_000, slowed=8)
    assert len(heard) == 0.8 * 24_000
    assert np.abs(np.fft.rfft(heard)).argmax() / 0.8 == 5_000
    assert heard.max() == pytest.approx(0.7, abs=0.05)
