"""Our figures against those of sed_scores_eval, psds_eval and sed_eval.

`official/` holds a made-up corpus, the tools' values for it, and the script that made both. Where
DESED's labels and two real systems' output are at hand, they are checked too.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support.places import SHARED, needs_shared

import harken

MADE_UP = Path(__file__).parent / "official"
DESED = SHARED / "desed"


class Case(NamedTuple):
    reference: Path
    durations: Path
    scores: Path
    detections: Path
    official: dict


@pytest.fixture(
    scope="module",
    params=["made up", pytest.param("DESED", marks=[needs_shared, pytest.mark.slow])],
)
def case(request):
    if request.param == "made up":
        return Case(
            MADE_UP / "reference.tsv",
            MADE_UP / "durations.tsv",
            MADE_UP / "scores.npz",
            MADE_UP / "detections.tsv",
            json.loads((MADE_UP / "expected.json").read_text()),
        )
    return Case(
        DESED / "validation.tsv",
        DESED / "validation_durations.tsv",
        DESED / "student_scores.npz",
        DESED / "student_detections_0.5.tsv",
        json.loads((DESED / "expected.json").read_text())["student"],
    )


def stored_scores(path, jitter=False):
    stored = np.load(path)
    values = stored["scores"].astype(np.float64) / stored.get("scale", 1)
    if jitter:
        values += np.random.RandomState(0).uniform(-0.004, 0.004, values.shape)
    times = stored["timestamps"]
    classes = tuple(stored["classes"].tolist())
    return {
        clip: harken.Scores(frames, times, classes)
        for clip, frames in zip(stored["ids"].tolist(), values, strict=True)
    }


def assert_same(actual, official, name=None):
    assert actual == pytest.approx(official, abs=1e-9, rel=0), name


def by_class(result, name):
    return {label: figures[name] for label, figures in result.per_class.items()}


def official_by_class(official, name):
    return {label: figures[name] for label, figures in official["per_class"].items()}


def check_f1(result, name, official):
    assert_same(result.figures[name], official["macro"], name)
    assert_same(result.figures[f"{name}_micro"], official["micro"], name)
    assert_same(by_class(result, name), official_by_class(official, "f1"), name)


def check_segments(result, official, area_suffix, best_f1):
    assert_same(result.figures[f"mpauc{area_suffix}"], official["mpauc"])
    assert_same(result.figures[f"mauc{area_suffix}"], official["mauc"])
    assert_same(by_class(result, f"mpauc{area_suffix}"), official["mpauc_per_class"])
    check_f1(result, best_f1, official["f1_best"])
    thresholds = official_by_class(official["f1_best"], "threshold")
    assert_same(by_class(result, f"{best_f1}_threshold"), thresholds)


def check_scores(result, official):
    for name in ("psds1", "psds2"):
        assert_same(result.figures[name], official[name], name)
        assert_same(by_class(result, name), official[f"{name}_per_class"], name)
    for name, key in (
        ("event_f1", "collar_f1_at_0.5"),
        ("best_event_f1", "collar_f1_best"),
        ("intersection_f1", "intersection_f1_at_0.5"),
    ):
        if key in official:
            check_f1(result, name, official[key])
    if segments := official.get("segment_mean_pooled"):
        check_segments(result, segments, "", "best_segment_f1_mean_pooled")
    if segments := official.get("segment_max_pooled"):
        check_segments(result, segments, "_max_pooled", "best_segment_f1")
        check_f1(result, "segment_f1", segments["f1_at_0.5"])
        assert_same(result.segment_error_rate, segments["error_rate_macro_at_0.5"])


@pytest.mark.parametrize("variant", ["scores", "jittered_scores"])
@pytest.mark.parametrize(
    ("protocol", "clips"), [("standard", "all_clips"), ("challenge", "clips_with_events")]
)
def test_scores(case, variant, protocol, clips):
    scores = stored_scores(case.scores, jitter=variant == "jittered_scores")
    result = harken.evaluate(
        case.reference, scores=scores, durations=case.durations, protocol=protocol
    )
    official = case.official[variant][clips]
    check_scores(result, official)
    assert result.protocol["clips_without_events_dropped"] == len(scores) - official["clips"]
    for name in ("psds1", "psds2", "event_f1", "segment_f1", "intersection_f1", "mpauc"):
        low, high = result.intervals[name]
        assert low < result.figures[name] < high


def test_operating_points(case):
    result = harken.evaluate(
        case.reference,
        scores=stored_scores(case.scores),
        durations=case.durations,
        metrics=["operating_points"],
    )
    for name in ("psds1", "psds2"):
        official = case.official["operating_point_psds"][name]
        assert_same(result.figures[f"{name}_operating_points"], official, name)


def test_detections(case):
    result = harken.evaluate(case.reference, events=case.detections, durations=case.durations)
    official = case.official["detections_at_0.5"]
    check_f1(result, "event_f1", case.official["scores"]["all_clips"]["collar_f1_at_0.5"])
    segments = official["segment"]
    means = {"macro": segments["f1_macro"], "micro": segments["f1_micro"]}
    check_f1(result, "segment_f1", segments | means)
    assert_same(result.intersection_f1, official["intersection"]["f1_macro"])
    assert_same(by_class(result, "intersection_f1"), official["intersection"]["per_class"])
    for name, key in (("event_error_rate", "collar"), ("segment_error_rate", "segment")):
        assert_same(result.figures[name], official[key]["error_rate_macro"], name)
        assert_same(result.figures[f"{name}_overall"], official[key]["overall"]["error_rate"], name)
    assert (result.psds1, result.psds2, result.mpauc) == (None, None, None)


def test_score_files_through_the_command_line(cli, tmp_path):
    for clip, scores in stored_scores(MADE_UP / "scores.npz").items():
        table = np.column_stack([scores.times[:-1], scores.times[1:], scores.values])
        header = "\t".join(["onset", "offset", *scores.classes])
        np.savetxt(tmp_path / f"{clip}.tsv", table, "%g", "\t", header=header, comments="")
    tables = ("--reference", MADE_UP / "reference.tsv", "--durations", MADE_UP / "durations.tsv")
    printed = json.loads(cli("evaluate", *tables, "--scores", tmp_path, "--json").out)
    official = json.loads((MADE_UP / "expected.json").read_text())["scores"]["all_clips"]
    assert_same(printed["psds1"], official["psds1"])
    assert_same(printed["psds2"], official["psds2"])


@needs_shared
def test_a_real_system_s_unrounded_scores():
    result = harken.evaluate(
        DESED / "real20_ground_truth.tsv",
        scores=stored_scores(DESED / "real20_scores.npz"),
        durations=DESED / "real20_durations.tsv",
    )
    check_scores(result, json.loads((DESED / "expected.json").read_text())["real20"])
