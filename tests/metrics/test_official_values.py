"""Our figures against those of sed_scores_eval, psds_eval and sed_eval, on real systems' output."""

import json

import numpy as np
import pytest
from support.places import SHARED, needs_shared

import harken
from harken.labels.score_files import writing_scores

pytestmark = needs_shared
DESED = SHARED / "desed"
VALIDATION = {
    "reference": DESED / "validation.tsv",
    "durations": DESED / "validation_durations.tsv",
}


@pytest.fixture(scope="module")
def expected():
    return json.loads((DESED / "expected.json").read_text())


def stored_scores(name, jitter=False):
    stored = np.load(DESED / f"{name}_scores.npz")
    values = stored["scores"].astype(np.float64) / stored.get("scale", 1)
    if jitter:
        values += np.random.RandomState(0).uniform(-0.004, 0.004, values.shape)
    times, classes = stored["timestamps"], tuple(stored["classes"].tolist())
    return {
        clip: harken.Scores(frames, times, classes)
        for clip, frames in zip(stored["ids"].tolist(), values, strict=True)
    }


def same(actual, official, name=None):
    assert actual == pytest.approx(official, abs=1e-9, rel=0), name


def by_class(result, name):
    return {label: figures[name] for label, figures in result.per_class.items()}


def check_f1(result, name, official, thresholds=False):
    same(
        (result.figures[name], result.figures[f"{name}_micro"]),
        (official["macro"], official["micro"]),
        name,
    )
    same(
        by_class(result, name),
        {label: each["f1"] for label, each in official["per_class"].items()},
        name,
    )
    if thresholds:
        same(
            by_class(result, f"{name}_threshold"),
            {label: each["threshold"] for label, each in official["per_class"].items()},
        )


def check(result, official):
    for name in ("psds1", "psds2"):
        same(result.figures[name], official[name], name)
        same(by_class(result, name), official[f"{name}_per_class"], name)
    for name, key in (
        ("event_f1", "collar_f1_at_0.5"),
        ("best_event_f1", "collar_f1_best"),
        ("intersection_f1", "intersection_f1_at_0.5"),
    ):
        if key in official:
            check_f1(result, name, official[key])
    for key, area, best in (
        ("segment_max_pooled", "_max_pooled", ""),
        ("segment_mean_pooled", "", "_mean_pooled"),
    ):
        if segment := official.get(key):
            same(
                (result.figures[f"mpauc{area}"], result.figures[f"mauc{area}"]),
                (segment["mpauc"], segment["mauc"]),
                key,
            )
            same(by_class(result, f"mpauc{area}"), segment["mpauc_per_class"], key)
            check_f1(result, f"best_segment_f1{best}", segment["f1_best"], thresholds=True)
    if segment := official.get("segment_max_pooled"):
        check_f1(result, "segment_f1", segment["f1_at_0.5"])
        same(result.segment_error_rate, segment["error_rate_macro_at_0.5"])


@pytest.mark.parametrize(("variant", "jitter"), [("scores", False), ("jittered_scores", True)])
@pytest.mark.parametrize(
    ("protocol", "clips"), [("standard", "all_clips"), ("challenge", "clips_with_events")]
)
def test_student_scores(variant, jitter, protocol, clips, expected):
    result = harken.evaluate(
        scores=stored_scores("student", jitter), protocol=protocol, **VALIDATION
    )
    check(result, expected["student"][variant][clips])
    for name in ("psds1", "psds2"):
        same(
            result.figures[f"{name}_operating_points"],
            expected["student"]["operating_point_psds"][name],
            name,
        )
    assert (
        result.protocol["clips_without_events_dropped"]
        == 1168 - expected["student"][variant][clips]["clips"]
    )
    assert "16 reference events end after" in result.notes[-1]
    for name, (low, high) in result.intervals.items():
        assert low < result.figures[name] < high < low + 0.12


def test_real_scores_through_files_and_the_command_line(expected, cli, tmp_path):
    scores = stored_scores("real20")
    files = {
        "reference": DESED / "real20_ground_truth.tsv",
        "durations": DESED / "real20_durations.tsv",
    }
    check(harken.evaluate(scores=scores, **files), expected["real20"])
    for clip, frames in scores.items():
        list(writing_scores([frames], tmp_path / f"{clip}.tsv"))
    outcome = cli(
        "evaluate",
        "--scores",
        tmp_path,
        "--json",
        *(f"--{key}={path}" for key, path in files.items()),
    )
    printed = json.loads(outcome.out)
    same(
        (printed["psds1"], printed["psds2"]),
        (expected["real20"]["psds1"], expected["real20"]["psds2"]),
    )


def test_student_detections(expected):
    result = harken.evaluate(events=DESED / "student_detections_0.5.tsv", **VALIDATION)
    official = expected["student"]["detections_at_0.5"]
    check_f1(result, "event_f1", expected["student"]["scores"]["all_clips"]["collar_f1_at_0.5"])
    segment = official["segment"]
    check_f1(
        result, "segment_f1", segment | {"macro": segment["f1_macro"], "micro": segment["f1_micro"]}
    )
    same(result.intersection_f1, official["intersection"]["f1_macro"])
    same(by_class(result, "intersection_f1"), official["intersection"]["per_class"])
    for name, key in (("event", "collar"), ("segment", "segment")):
        same(result.figures[f"{name}_error_rate"], official[key]["error_rate_macro"], name)
        same(
            result.figures[f"{name}_error_rate_overall"],
            official[key]["overall"]["error_rate"],
            name,
        )
    assert (result.psds1, result.psds2, result.mpauc) == (None, None, None)
