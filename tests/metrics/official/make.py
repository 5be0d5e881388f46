"""Make up a small corpus, and record what the official DCASE tools give for it.

The tools need Python 3.11, a C++ compiler and older libraries, so give them an environment:

    python3.11 -m venv oracle
    oracle/bin/pip install sed-scores-eval==0.0.4 psds-eval==0.5.3 sed-eval==0.2.1 \
        "numpy>=2,<2.4" "pandas<3" "setuptools<81"
    oracle/bin/python tests/metrics/official/make.py

Run it on a processor with AVX2. Without it, sed_scores_eval's AUC orders tied points differently.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import psds_eval
import sed_eval
from sed_scores_eval import collar_based, intersection_based, segment_based
from sed_scores_eval.base_modules.scores import create_score_dataframe

HERE = Path(__file__).parent
COLUMNS = ["filename", "onset", "offset", "event_label"]

# Each class's usual seconds, and the most events that a clip has of it.
CLASSES = {"bell": (1.0, 3), "dog": (0.4, 6), "engine": (7.0, 1), "speech": (2.0, 4)}
CLIPS = 24
FRAMES = 312
TIMES = np.round(np.arange(FRAMES + 1) * 0.064, 3)
# Scores are whole numbers up to this, so that many are tied, some of them with a threshold.
LEVELS = 200

# The criteria for detections, references and cross-triggers, and the cost of a cross-trigger.
SCENARIOS = {"psds1": (0.7, 0.7, None, 0.0), "psds2": (0.1, 0.1, 0.3, 0.5)}
COLLARS = {"onset_collar": 0.2, "offset_collar": 0.2, "offset_collar_rate": 0.2}


def made_up_events(rng):
    """One clip's (onset, offset, label) rows. Some end after the clip does."""
    events = []
    for label, (usual, most) in CLASSES.items():
        offset = 0.0
        for _ in range(rng.integers(most + 1)):
            onset = round(offset + 0.1 + rng.exponential(8 / most), 3)
            offset = round(onset + usual * rng.uniform(0.5, 1.8), 3)
            if onset < TIMES[-1]:
                events.append((onset, offset, label))
    return sorted(events)


def made_up_scores(events, rng):
    """A fair system's scores: noisy, a little late or early, and at times in the wrong class."""
    labels = list(CLASSES)
    values = rng.normal(0.15, 0.12, (FRAMES, len(labels)))
    for onset, offset, label in events:
        start, end = rng.normal([onset, offset], 0.1)
        inside = (TIMES[:-1] >= start) & (TIMES[:-1] < end)
        values[inside, labels.index(label)] += rng.uniform(0.25, 0.8)
        if rng.random() < 0.3:
            values[inside, rng.integers(len(labels))] += rng.uniform(0.1, 0.6)
    values = (values + np.roll(values, 1, axis=0) + np.roll(values, -1, axis=0)) / 3
    return (values.clip(0, 1) * LEVELS).round().astype(np.uint8)


def detections_at(values, clips, threshold):
    rows = []
    for clip, frames in zip(clips, values, strict=True):
        for label, column in zip(CLASSES, frames.T, strict=True):
            edges = np.flatnonzero(np.diff(column > threshold, prepend=False, append=False))
            rows += [(f"{clip}.wav", *span, label) for span in TIMES[edges].reshape(-1, 2)]
    return pd.DataFrame(rows, columns=COLUMNS).sort_values(COLUMNS, ignore_index=True)


def f1_values(f1, thresholds=None):
    per_class = {label: {"f1": f1[label]} for label in CLASSES}
    for label in thresholds or ():
        per_class[label]["threshold"] = thresholds[label]
    return {"macro": f1["macro_average"], "micro": f1["micro_average"], "per_class": per_class}


def from_sed_scores_eval(values, reference, durations):
    """The figures over the clips that `reference` lists. `values` has scores by clip."""
    scores = {
        clip: create_score_dataframe(values[clip], TIMES, list(CLASSES)) for clip in reference
    }
    durations = {clip: durations[clip] for clip in reference}
    figures = {"clips": len(reference)}
    for name, (dtc, gtc, cttc, alpha_ct) in SCENARIOS.items():
        figures[name], figures[f"{name}_per_class"], *_ = intersection_based.psds(
            scores,
            reference,
            durations,
            dtc_threshold=dtc,
            gtc_threshold=gtc,
            cttc_threshold=cttc,
            alpha_ct=alpha_ct,
            alpha_st=1.0,
            max_efpr=100.0,
        )
    at_half = collar_based.fscore(scores, reference, 0.5, **COLLARS)[0]
    figures["collar_f1_at_0.5"] = f1_values(at_half)
    figures["collar_f1_best"] = f1_values(collar_based.best_fscore(scores, reference, **COLLARS)[0])
    criteria = {"dtc_threshold": 0.5, "gtc_threshold": 0.5}
    at_half = intersection_based.fscore(scores, reference, 0.5, **criteria)[0]
    figures["intersection_f1_at_0.5"] = f1_values(at_half)
    return figures


def segment_figures(values, times, reference, durations):
    scores = {
        clip: create_score_dataframe(values[clip], times, list(CLASSES)) for clip in reference
    }
    given = (scores, reference, durations)
    partial = segment_based.auroc(*given, segment_length=1.0, max_fpr=0.1)[0]
    whole = segment_based.auroc(*given, segment_length=1.0)[0]
    best, _, _, thresholds, _ = segment_based.best_fscore(*given, segment_length=1.0)
    errors = segment_based.error_rate(*given, 0.5, segment_length=1.0)[0]
    return {
        "mpauc": partial["mean"],
        "mpauc_per_class": {label: partial[label] for label in CLASSES},
        "mauc": whole["mean"],
        "f1_best": f1_values(best, thresholds),
        "f1_at_0.5": f1_values(segment_based.fscore(*given, 0.5, segment_length=1.0)[0]),
        "error_rate_macro_at_0.5": errors["macro_average"],
    }


def means_by_second(frames):
    """Each second's mean score, weighted by overlap, as the DCASE 2024 recipe pools them."""
    starts = np.arange(np.ceil(TIMES[-1]))[:, None]
    overlaps = (np.minimum(TIMES[1:], starts + 1) - np.maximum(TIMES[:-1], starts)).clip(0)
    return overlaps @ frames / overlaps.sum(axis=1, keepdims=True)


def from_psds_eval(values, clips, table, durations):
    def evaluator(dtc, gtc, cttc):
        return psds_eval.PSDSEval(dtc, gtc, cttc or 0.3, ground_truth=table, metadata=durations)

    figures = {}
    for name, (*criteria, alpha_ct) in SCENARIOS.items():
        psds = evaluator(*criteria)
        for threshold in np.arange(1, 100, 2) / 100:
            psds.add_operating_point(detections_at(values, clips, threshold))
        figures[name] = psds.psds(alpha_ct=alpha_ct, alpha_st=1.0, max_efpr=100.0).value
    detections = detections_at(values, clips, 0.5)
    macro, per_class = evaluator(0.5, 0.5, None).compute_macro_f_score(detections)
    return figures, {"f1_macro": macro, "per_class": per_class}


def from_sed_eval(metrics, table, detections):
    for name in table.filename.unique():
        metrics.evaluate(
            table[table.filename == name].dropna().to_dict("records"),
            detections[detections.filename == name].to_dict("records"),
        )
    results = metrics.results()
    means = results["class_wise_average"]
    return {
        "f1_macro": means["f_measure"]["f_measure"],
        "f1_micro": results["overall"]["f_measure"]["f_measure"],
        "error_rate_macro": means["error_rate"]["error_rate"],
        "overall": results["overall"]["error_rate"],
        "per_class": {
            label: {"f1": figures["f_measure"]["f_measure"]}
            for label, figures in results["class_wise"].items()
        },
    }


def main():
    rng = np.random.default_rng(0)
    clips = [f"clip{index:02}" for index in range(CLIPS)]
    reference = {clip: made_up_events(rng) for clip in clips}
    stored = np.stack([made_up_scores(reference[clip], rng) for clip in clips])
    # These keep their scores, which become false alarms.
    reference.update({clip: [] for clip in clips[::8]})
    durations = dict.fromkeys(clips, 20.0)

    rows = [(f"{clip}.wav", *event) for clip in clips for event in reference[clip] or [()]]
    table = pd.DataFrame(rows, columns=COLUMNS)
    duration_table = pd.DataFrame({"filename": table.filename.unique(), "duration": 20.0})
    tied = stored / LEVELS
    jittered = tied + np.random.RandomState(0).uniform(-0.004, 0.004, tied.shape)
    detections = detections_at(tied, clips, 0.5)

    expected = {}
    with_events = {clip: events for clip, events in reference.items() if events}
    for variant, values in (("scores", tied), ("jittered_scores", jittered)):
        by_clip = dict(zip(clips, values, strict=True))
        figures = from_sed_scores_eval(by_clip, reference, durations)
        figures["segment_max_pooled"] = segment_figures(by_clip, TIMES, reference, durations)
        if values is jittered:  # Means of tied scores can differ in their last digit alone.
            means = {clip: means_by_second(frames) for clip, frames in by_clip.items()}
            seconds = np.arange(21.0)
            figures["segment_mean_pooled"] = segment_figures(means, seconds, reference, durations)
        expected[variant] = {
            "all_clips": figures,
            "clips_with_events": from_sed_scores_eval(by_clip, with_events, durations),
        }
    expected["operating_point_psds"], intersection = from_psds_eval(
        tied, clips, table, duration_table
    )
    by_collar = sed_eval.sound_event.EventBasedMetrics(
        list(CLASSES), percentage_of_length=0.2, empty_system_output_handling="zero_score"
    )
    by_segment = sed_eval.sound_event.SegmentBasedMetrics(list(CLASSES))
    expected["detections_at_0.5"] = {
        "collar": from_sed_eval(by_collar, table, detections),
        "segment": from_sed_eval(by_segment, table, detections),
        "intersection": intersection,
    }

    table.to_csv(HERE / "reference.tsv", sep="\t", index=False)
    duration_table.to_csv(HERE / "durations.tsv", sep="\t", index=False)
    detections.to_csv(HERE / "detections.tsv", sep="\t", index=False)
    np.savez_compressed(
        HERE / "scores.npz",
        scores=stored,
        scale=LEVELS,
        timestamps=TIMES,
        classes=list(CLASSES),
        ids=clips,
    )
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
