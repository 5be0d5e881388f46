"""The one sweep against counting each threshold separately, straight from the definitions."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import harken
from harken import Event, Scores
from harken.events import Checked
from harken.metrics.changes import Changes, curve_of
from harken.metrics.collar import collar_changes
from harken.metrics.corpus import build_corpus
from harken.metrics.evaluation import evaluate_corpus
from harken.metrics.intersection import Criteria, intersection_changes
from harken.metrics.matching import match_events

CLASSES = ("a", "b", "c")
LEVELS = [-math.inf, 0.1, 0.3, 0.5, 0.6, 0.8, 0.9]  # So few that ties abound.
# Long enough for a few false alarms to fit under 100 an hour.
CLIP_SECONDS = 150.5


class Case(NamedTuple):
    reference: dict
    scores: dict

    @property
    def durations(self):
        return dict.fromkeys(self.scores, CLIP_SECONDS)

    def corpus(self, checked=None):
        return build_corpus(
            self.reference, scores=self.scores, durations=self.durations, checked=checked
        )

    def labelled(self, clip, label):
        events = self.reference[clip]
        return [(event.onset, event.offset) for event in events if event.label == label]

    def all_labelled(self, label):
        return [span for clip in self.reference for span in self.labelled(clip, label)]

    def detected(self, clip, label, threshold):
        scores = self.scores[clip]
        spans = []
        start = 0
        for active, run in itertools.groupby(scores.values[:, CLASSES.index(label)] > threshold):
            stop = start + len(list(run))
            if active:
                spans.append((scores.times[start], scores.times[stop]))
            start = stop
        return spans


@st.composite
def cases(draw, touching=False):
    """Times lie on a coarse grid, so that overlaps often meet a criterion or a collar exactly."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    case = Case({}, {})
    for clip in map(str, range(draw(st.integers(1, 4)))):
        times = np.cumsum([0, *rng.choice([1, 1, 2, 5], rng.integers(1, 40))]) / 20
        values = rng.choice(LEVELS, (len(times) - 1, len(CLASSES)))
        case.scores[clip] = Scores(values, times, CLASSES)
        case.reference[clip] = []
        for label in CLASSES if rng.random() < 0.8 else ():
            steps = rng.choice([1, 1, 2, 3, 8, 30], (rng.integers(0, 6), 2))  # Gaps and lengths.
            if touching:
                steps[:, 0] *= rng.integers(2, size=len(steps))
            spans = np.cumsum(steps).reshape(-1, 2) / 20
            case.reference[clip] += [Event(label, *span) for span in spans.tolist()]
    assume(all(case.all_labelled(label) for label in CLASSES))
    return case


def is_covered(span, others, share):
    overlap = sum(max(0, min(span[1], other[1]) - max(span[0], other[0])) for other in others)
    return np.round(overlap, 6) >= np.round(share * (span[1] - span[0]), 6)


def intersection_counts(case, label, threshold, criteria):
    hits = false_alarms = cross_triggers = 0
    for clip in case.reference:
        labelled = case.labelled(clip, label)
        detected = case.detected(clip, label, threshold)
        accepted = [span for span in detected if is_covered(span, labelled, criteria.detection)]
        hits += sum(is_covered(span, accepted, criteria.reference) for span in labelled)
        for span in set(detected) - set(accepted):
            false_alarms += 1
            for other in set(CLASSES) - {label}:
                if is_covered(span, case.labelled(clip, other), criteria.cross_trigger):
                    cross_triggers += 1 / np.diff(case.all_labelled(other)).sum()
    return hits, false_alarms, cross_triggers


def largest_matching(labelled, detected, collar):
    """By augmenting paths."""
    partners = {}

    def is_close(label, detection):
        limits = (collar, max(collar, 0.2 * (label[1] - label[0])))
        return (np.round(np.abs(np.subtract(label, detection)) - limits, 6) <= 0).all()

    def augment(label, tried):
        for detection in detected:
            if detection not in tried and is_close(label, detection):
                tried.add(detection)
                if detection not in partners or augment(partners[detection], tried):
                    partners[detection] = label
                    return True
        return False

    return sum(augment(label, set()) for label in labelled)


def staircase(points, rate):
    return max(height for own_rate, height in points if own_rate <= rate)


def runs_and_flags(corpus, column):
    runs = corpus.system.runs_of(corpus.system.scores(column))
    return runs, np.ones(len(runs.births), bool)


@settings(max_examples=30)
@given(
    cases(), st.sampled_from([Criteria(0.7, 0.7), Criteria(0.1, 0.1, 0.3), Criteria(0.5, 1.0, 1.0)])
)
def test_intersection_counts(case, criteria):
    corpus = case.corpus()
    for column, label in enumerate(CLASSES):
        runs, flags = runs_and_flags(corpus, column)
        curve = intersection_changes(runs, flags, corpus.merged, column, criteria).curve()
        points = np.searchsorted(-curve.scores, -np.array(LEVELS)) - 1
        expected = [intersection_counts(case, label, level, criteria) for level in LEVELS]
        np.testing.assert_allclose(np.transpose(curve[1:])[points], expected, atol=1e-9)


@given(cases(touching=True), st.sampled_from([0.05, 0.2, 0.5]))
def test_collar_counts(case, collar):
    corpus = case.corpus()
    for column, label in enumerate(CLASSES):
        changes = collar_changes(*runs_and_flags(corpus, column), corpus.sounds, column, collar)
        for level in LEVELS:
            hits = detections = 0
            for clip in case.scores:
                detected = case.detected(clip, label, level)
                hits += largest_matching(case.labelled(clip, label), detected, collar)
                detections += len(detected)
            assert changes.at(level).tolist() == [hits, detections - hits, 0]


@settings(max_examples=30)
@given(cases(touching=True), st.sampled_from([None, [], [Checked(0.5, 1.5), Checked(1, 3, "a")]]))
def test_matching_one_recording_gives_the_counts_of_the_evaluation(case, checked):
    corpus = case.corpus(dict.fromkeys(case.scores, checked))
    result = evaluate_corpus(corpus, metrics=["event"], intervals=False)
    for label in CLASSES:
        counts = dict.fromkeys(["hits", "misses", "false_alarms"], 0)
        for clip, reference in case.reference.items():
            detections = [Event(label, *span) for span in case.detected(clip, label, 0.5)]
            matching = match_events(reference, detections, classes=[label], checked=checked)
            for name in counts:
                counts[name] += len(getattr(matching, name))
        assert counts == {name: result.per_class[label][name] for name in counts}


@settings(max_examples=10)
@given(cases())
def test_psds(case):
    result = evaluate_corpus(case.corpus(), metrics=["psds1", "psds2"], intervals=False)
    seconds = sum(case.durations.values())
    scenarios = {"psds1": (Criteria(0.7, 0.7), 0), "psds2": (Criteria(0.1, 0.1, 0.3), 0.5)}
    for name, (criteria, cost) in scenarios.items():
        curves = {label: [] for label in CLASSES}
        for label, level in itertools.product(CLASSES, LEVELS):
            hits, false_alarms, cross_triggers = intersection_counts(case, label, level, criteria)
            rate = 3600 * (false_alarms / seconds + cost * cross_triggers / (len(CLASSES) - 1))
            curves[label].append((rate, hits / len(case.all_labelled(label))))
        rates = {min(rate, 100) for curve in curves.values() for rate, _ in curve}
        area = 0
        for left, right in itertools.pairwise(sorted({*rates, 100})):
            heights = [staircase(curve, left) for curve in curves.values()]
            area += (right - left) * max(0, np.mean(heights) - np.std(heights))
        assert result.figures[name] == pytest.approx(area / 100, abs=1e-9)


def segments_by_definition(case, label, durations):
    """Each second's highest score, and whether a label reaches into it."""
    highest = []
    positive = []
    for clip, scores in case.scores.items():
        for second in range(math.ceil(durations[clip])):
            inside = (scores.times[:-1] < second + 1) & (scores.times[1:] > second)
            highest.append(max(scores.values[inside, CLASSES.index(label)], default=0))
            spans = case.labelled(clip, label)
            positive.append(any(onset < second + 1 and end > second for onset, end in spans))
    return np.array(highest), np.array(positive)


@settings(max_examples=20)
@given(cases())
def test_segment_figures(case):
    durations = {clip: scores.times[-1] + 0.7 for clip, scores in case.scores.items()}
    result = harken.evaluate(
        case.reference, scores=case.scores, durations=durations, metrics=["segment"]
    )
    for label in CLASSES:
        highest, positive = segments_by_definition(case, label, durations)
        if positive.all() or not positive.any():
            continue
        points = [
            ((highest > level)[~positive].mean(), (highest > level)[positive].mean())
            for level in [1, 0, *LEVELS]
        ]
        steps = itertools.pairwise(sorted({1, *(rate for rate, _ in points)}))
        area = sum((right - left) * staircase(points, left) for left, right in steps)
        active = highest > 0.5
        f1 = 2 * (active & positive).sum() / (active.sum() + positive.sum())
        assert result.per_class[label]["mauc_max_pooled"] == pytest.approx(area)
        assert result.per_class[label]["segment_f1"] == pytest.approx(f1)


@pytest.mark.parametrize("levels", [3, 1000, 10**9])
def test_a_curve_too_long_for_one_sort(levels):
    rng = np.random.default_rng(0)
    scores = rng.integers(levels, size=100_000).astype(float)
    amounts = rng.integers(-1, 2, (len(scores), 3)).astype(float)
    curve = Changes(scores, amounts, np.zeros(len(scores), int)).curve()
    np.testing.assert_array_equal(curve.scores[1:], np.unique(scores)[::-1])
    for point in rng.integers(len(curve.scores), size=10):
        expected = amounts[scores >= curve.scores[point]].sum(axis=0)
        np.testing.assert_array_equal(np.transpose(curve[1:])[point], expected)


def test_sweeping_in_parts_and_skipping_hopeless_thresholds_changes_no_useful_point():
    rng = np.random.default_rng(0)
    case = Case({}, {})
    for clip in range(300):
        values = rng.uniform(0, 0.5, (1000, 1))
        case.reference[str(clip)] = []
        if clip % 4:
            onset = 2 + clip % 3
            case.reference[str(clip)].append(Event("a", onset, 6))
            values[100 * onset : 600] += rng.uniform(0, 0.6)
        case.scores[str(clip)] = Scores(values, np.arange(1001) / 100, ("a",))
    corpus = case.corpus()

    def changes(runs):
        flags = np.ones(len(runs.births), bool)
        return intersection_changes(runs, flags, corpus.merged, 0, Criteria(0.7, 0.7))

    whole = np.transpose(changes(runs_and_flags(corpus, 0)[0]).curve())
    parts = [changes(runs) for runs in corpus.system.runs_in_parts(0)]
    short = np.transpose(curve_of(parts, most_false_alarms=400))
    assert len(parts) > 1
    assert len(short) < len(whole) / 4
    np.testing.assert_array_equal(short[short[:, 2] <= 400], whole[whole[:, 2] <= 400])
