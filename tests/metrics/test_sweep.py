"""The one sweep against counting each threshold separately, straight from the definitions."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import harken
from harken import Event, Scores
from harken.metrics.changes import Changes
from harken.metrics.collar import collar_changes
from harken.metrics.corpus import build_corpus
from harken.metrics.intersection import Criteria, intersection_changes, swept_changes

CLASSES = ("a", "b", "c")
LEVELS = [-math.inf, 0.1, 0.3, 0.5, 0.6, 0.8, 0.9]  # So few that ties abound.


@st.composite
def corpora(draw):
    """Times lie on a coarse grid, so that overlaps often meet a criterion or a collar exactly."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    reference, scores = {}, {}
    for clip in map(str, range(draw(st.integers(1, 4)))):
        times = np.cumsum([0, *rng.choice([1, 1, 2, 5], rng.integers(1, 40))]) / 20
        scores[clip] = Scores(rng.choice(LEVELS, (len(times) - 1, len(CLASSES))), times, CLASSES)
        reference[clip] = []
        for label in CLASSES if rng.random() < 0.8 else ():
            edges = np.cumsum(rng.choice([1, 1, 2, 3, 8, 30], 2 * rng.integers(0, 6))) / 20
            reference[clip] += [Event(label, *span) for span in edges.reshape(-1, 2).tolist()]
    assume({event.label for events in reference.values() for event in events} == set(CLASSES))
    # Long enough for a few false positives to fit under 100 an hour.
    return reference, scores, dict.fromkeys(scores, 150.5)


def detections(scores, label, threshold):
    frame = 0
    for active, run in itertools.groupby(scores.values[:, CLASSES.index(label)] > threshold):
        start, frame = frame, frame + len(list(run))
        if active:
            yield scores.times[start], scores.times[frame]


def spans(events, label):
    return [(event.onset, event.offset) for event in events if event.label == label]


def covered(span, others, share):
    overlap = sum(max(0, min(span[1], other[1]) - max(span[0], other[0])) for other in others)
    return np.round(overlap, 6) >= np.round(share * (span[1] - span[0]), 6)


def intersection_counts(reference, scores, label, threshold, criteria):
    hits = false = crossed = 0
    seconds = {
        other: sum(
            end - start for events in reference.values() for start, end in spans(events, other)
        )
        for other in CLASSES
    }
    for clip, events in reference.items():
        found = list(detections(scores[clip], label, threshold))
        accepted = [
            span for span in found if covered(span, spans(events, label), criteria.detection)
        ]
        hits += sum(covered(span, accepted, criteria.reference) for span in spans(events, label))
        for span in set(found) - set(accepted):
            false += 1
            crossed += sum(
                covered(span, spans(events, other), criteria.cross_trigger) / seconds[other]
                for other in CLASSES
                if other != label
            )
    return hits, false, crossed


def largest_matching(references, found, collar):
    def close(one, other):
        limit = max(collar, 0.2 * (one[1] - one[0]))
        return (
            round(abs(one[0] - other[0]) - collar, 6) <= 0
            and round(abs(one[1] - other[1]) - limit, 6) <= 0
        )

    partners = {}

    def augment(one, tried):
        for other in found:
            if other not in tried and close(one, other):
                tried.add(other)
                if other not in partners or augment(partners[other], tried):
                    partners[other] = one
                    return True
        return False

    return sum(augment(one, set()) for one in references)


def swept(corpus, column):
    reference, scores, durations = corpus
    built = build_corpus(reference, scores=scores, durations=durations)
    return built.system.runs_of(built.system.scores(column)), built.reference, column


@given(
    corpora(),
    st.sampled_from([Criteria(0.7, 0.7), Criteria(0.1, 0.1, 0.3), Criteria(0.5, 1.0, 1.0)]),
)
def test_intersection_counts(corpus, criteria):
    for column, label in enumerate(CLASSES):
        curve = intersection_changes(*swept(corpus, column), criteria).curve()
        points = np.searchsorted(-curve.scores, -np.array(LEVELS)) - 1
        expected = [
            intersection_counts(*corpus[:2], label, threshold, criteria) for threshold in LEVELS
        ]
        np.testing.assert_allclose(np.transpose(curve[1:])[points], expected, atol=1e-9)


@settings(max_examples=150)
@given(corpora(), st.sampled_from([0.05, 0.2, 0.5]))
def test_collar_counts(corpus, collar):
    reference, scores, _ = corpus
    for column, label in enumerate(CLASSES):
        changes = collar_changes(*swept(corpus, column), collar)
        for threshold in LEVELS:
            found = {clip: list(detections(scores[clip], label, threshold)) for clip in scores}
            hits = sum(
                largest_matching(spans(reference[clip], label), found[clip], collar)
                for clip in scores
            )
            assert changes.at(threshold).tolist() == [hits, sum(map(len, found.values())) - hits, 0]


@settings(max_examples=30)
@given(corpora())
def test_psds(corpus):
    reference, scores, durations = corpus
    result = harken.evaluate(reference, scores=scores, durations=durations, intervals=False)
    for name, criteria, cost in (
        ("psds1", Criteria(0.7, 0.7), 0),
        ("psds2", Criteria(0.1, 0.1, 0.3), 0.5),
    ):
        curves = []
        for label in CLASSES:
            total = sum(len(spans(events, label)) for events in reference.values())
            counts = [
                intersection_counts(reference, scores, label, threshold, criteria)
                for threshold in LEVELS
            ]
            curves.append(
                [
                    (3600 * (false / sum(durations.values()) + cost * crossed / 2), hits / total)
                    for hits, false, crossed in counts
                ]
            )
        edges = sorted({100, *(rate for curve in curves for rate, _ in curve if rate <= 100)})
        area = 0
        for left, right in itertools.pairwise(edges):
            heights = [max(found for rate, found in curve if rate <= left) for curve in curves]
            area += (right - left) * max(0, np.mean(heights) - np.std(heights))
        assert result.figures[name] == pytest.approx(area / 100, abs=1e-9)


@settings(max_examples=30)
@given(corpora())
def test_segment_figures(corpus):
    reference, scores, _ = corpus
    durations = {clip: frames.times[-1] + 0.7 for clip, frames in scores.items()}
    result = harken.evaluate(reference, scores=scores, durations=durations, intervals=False)
    for column, label in enumerate(CLASSES):
        segments = []
        for clip, frames in scores.items():
            for second in range(math.ceil(durations[clip])):
                inside = (frames.times[:-1] < second + 1) & (frames.times[1:] > second)
                positive = any(
                    onset < second + 1 and offset > second
                    for onset, offset in spans(reference[clip], label)
                )
                segments.append((max(frames.values[inside, column], default=0), positive))
        values, positive = map(np.array, zip(*segments, strict=True))
        if positive.any() and not positive.all():
            points = [
                ((values > level)[~positive].mean(), (values > level)[positive].mean())
                for level in [1, 0, *LEVELS]
            ]
            edges = sorted({1, *(rate for rate, _ in points)})
            area = sum(
                (right - left) * max(found for rate, found in points if rate <= left)
                for left, right in itertools.pairwise(edges)
            )
            assert result.per_class[label]["mauc_max_pooled"] == pytest.approx(area)
            active = values > 0.5
            assert result.per_class[label]["segment_f1"] == pytest.approx(
                2 * (active & positive).sum() / (active.sum() + positive.sum())
            )


@pytest.mark.parametrize("levels", [3, 1000, 10**9])
def test_a_curve_too_long_for_one_sort(levels):
    rng = np.random.default_rng(0)
    scores, amounts = (
        rng.integers(levels, size=200_000).astype(float),
        rng.integers(-1, 2, (200_000, 3)).astype(float),
    )
    curve = Changes(scores, amounts, np.zeros(len(scores), int)).curve()
    np.testing.assert_array_equal(curve.scores[1:], np.unique(scores)[::-1])
    for point in rng.integers(len(curve.scores), size=20):
        assert [column[point] for column in curve[1:]] == amounts[
            scores >= curve.scores[point]
        ].sum(axis=0).tolist()


def test_sweeping_in_parts_and_skipping_hopeless_thresholds_changes_no_useful_point():
    rng, times = np.random.default_rng(0), np.arange(1001) / 100
    reference = {
        str(clip): [Event("a", 2.0 + clip % 3, 6.0)] * (clip % 4 > 0) for clip in range(300)
    }
    scores = {clip: Scores(rng.uniform(0, 0.5, (1000, 1)), times, ("a",)) for clip in reference}
    for clip, events in reference.items():
        for event in events:
            scores[clip].values[round(100 * event.onset) : 600] += rng.uniform(0, 0.6)
    corpus, criteria = (
        build_corpus(reference, scores=scores, durations=dict.fromkeys(scores, 10.0)),
        Criteria(0.7, 0.7),
    )
    runs = corpus.system.runs_of(corpus.system.scores(0))
    whole = np.transpose(intersection_changes(runs, corpus.reference, 0, criteria).curve())
    short = np.transpose(swept_changes(corpus.system, corpus.reference, 0, criteria).curve(400))
    assert len(short) < len(whole) / 4
    np.testing.assert_array_equal(short[short[:, 2] <= 400], whole[whole[:, 2] <= 400])
