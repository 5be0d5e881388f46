"""Tuning each class's post-processing on labelled scores, and measuring the result honestly."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harken.errors import some_of
from harken.events import Event, Scores
from harken.metrics.evaluation import DEFAULT_THRESHOLD, evaluate_corpus
from harken.metrics.partial import CheckedSpans
from harken.metrics.psds import SECONDS_PER_HOUR
from harken.metrics.result import HEADLINES, Evaluation
from harken.postprocess.choosing import Chooser, Goal
from harken.postprocess.cleaning import cleaned
from harken.postprocess.labelled import LabelledScores
from harken.postprocess.settings import METHODS, Method, Postprocessing, Rule
from harken.terminal import tracked

_UNTUNED = Postprocessing(default=Rule(method="none", threshold=DEFAULT_THRESHOLD))
_SLACK_SECONDS = 1e-3


@dataclass(frozen=True)
class Tuning:
    rules: dict[str, Rule] = field(repr=False)
    # Each recording under rules that were chosen without it. None if there is only one recording.
    cross_validated: Evaluation | None
    # The same recordings at a threshold of 0.5, with no filter,
    untuned: Evaluation
    # and under the rules that were in use, if those were given.
    before: Evaluation | None = None
    # Only with one recording: that recording under the rules that were chosen on it.
    on_same_audio: Evaluation | None = None
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, object]:
        """What a model records of its tuning."""
        summary = {key: self.untuned.protocol[key] for key in ("recordings", "seconds", "collar")}
        for name, result in (("untuned", self.untuned), ("cross_validated", self.cross_validated)):
            summary[name] = result and {figure: result.figures[figure] for figure in HEADLINES}
        return summary


def tune(
    reference: Mapping[str, Sequence[Event]],
    scores: Mapping[str, Scores],
    collar: float | None = None,
    methods: Collection[Method] = METHODS,
    *,
    checked: CheckedSpans | None = None,
    false_alarms_per_hour: float | None = None,
    current: Postprocessing | None = None,
) -> Tuning:
    """Choose a rule for each class that has events. The scores must be unfiltered.

    The choice goes by a class's PSDS1 plus its event F1, or by the most hits within
    `false_alarms_per_hour`. The `current` rules compete too.
    """
    labelled = LabelledScores(reference, scores, checked)
    one_sided = _never_absent(labelled)
    labels = [label for label in labelled.corpus.classes if label not in one_sided]
    chooser = Chooser(labelled, Goal(methods, collar, false_alarms_per_hour, current), labels)

    subsets = [np.ones(chooser.folds, bool)]
    if chooser.folds > 1:
        subsets += list(~np.eye(chooser.folds, dtype=bool))
    rules, *by_fold = [chooser.choose(folds) for folds in tracked(subsets, "Tuning", len(subsets))]

    def measure(rules_of_fold: Sequence[Mapping[str, Rule]], intervals: bool) -> Evaluation:
        applied = {}
        for (name, clip), fold in zip(labelled.clips.items(), chooser.fold_of, strict=True):
            applied[name] = _applied(clip, rules_of_fold[fold], current or _UNTUNED)
        corpus = labelled.corpus_of(applied)
        return evaluate_corpus(corpus, collar=chooser.collar, intervals=intervals)

    held_out = None
    if by_fold:
        held_out = measure(by_fold, intervals=True)
        held_out.protocol["thresholds"] = (
            f"tuned, in {chooser.folds}-fold cross-validation over recordings"
        )
    return Tuning(
        rules=rules,
        cross_validated=held_out,
        untuned=evaluate_corpus(labelled.corpus, collar=chooser.collar, intervals=False),
        before=measure([{}] * chooser.folds, intervals=False) if current else None,
        on_same_audio=None if by_fold else measure([rules], intervals=False),
        notes=_notes(labelled, one_sided, false_alarms_per_hour),
    )


def _never_absent(labelled: LabelledScores) -> list[str]:
    """The classes of which only the marks are known. Any threshold would look safe for them."""
    corpus = labelled.corpus
    return [
        label
        for label, known, marked in zip(
            corpus.classes, labelled.known, corpus.merged.class_seconds, strict=True
        )
        if not known.complete.any()
        and known.seconds(corpus.durations).sum() <= marked + _SLACK_SECONDS
    ]


def _notes(
    labelled: LabelledScores, one_sided: Sequence[str], limit: float | None
) -> tuple[str, ...]:
    notes = []
    if one_sided:
        notes.append(
            f"left as they were, as no audio is known to be free of them: {some_of(one_sided)}"
        )
    seconds = min(known.seconds(labelled.corpus.durations).sum() for known in labelled.known)
    if limit and seconds and limit * seconds < SECONDS_PER_HOUR:
        notes.append(
            f"one false alarm in {seconds:.0f} s of checked audio is already "
            f"{SECONDS_PER_HOUR / seconds:.1f} an hour, so a limit of {limit:g} may not hold on "
            "other recordings"
        )
    return tuple(notes)


def _applied(scores: Scores, rules: Mapping[str, Rule], others: Postprocessing) -> Scores:
    """Cleaned scores, stretched so that each threshold falls on 0.5, where all folds can meet."""
    chosen = [rules.get(label) or others.rule(label) for label in scores.classes]
    values = cleaned(scores, chosen).values.astype(np.float64)
    thresholds = np.array([rule.threshold for rule in chosen])
    room = np.where(values > thresholds, 1 - thresholds, thresholds).clip(min=1e-9)
    return Scores(0.5 + 0.5 * (values - thresholds) / room, scores.times, scores.classes)
