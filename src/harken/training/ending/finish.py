"""The end of a run: testing, exporting, tuning and reporting."""

import io
import logging
import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

from harken.audio import Samples
from harken.convert.quantise import psds_check, steadiness_check
from harken.convert.writing import write_network
from harken.detection.detector import Detector
from harken.detection.engines.torch import TorchEngine
from harken.detection.ensemble import EnsembleRunner, blend_recordings, finest
from harken.detection.runner import NetworkRunner
from harken.events import Scores
from harken.metrics.result import HEADLINES
from harken.model.description import Description, Precision
from harken.model.folder import DESCRIPTION_FILE, MEMBERS_FOLDER, writing_model
from harken.model.timing import Timing
from harken.networks.settings import MatSedSettings
from harken.postprocess.tuning import tune
from harken.reporting.tables import print_evaluation, print_tuning
from harken.training.data.audio_cache import Decoded
from harken.training.data.prepare import Sets
from harken.training.ending.choice import Choice
from harken.training.fitting import Fitted
from harken.training.recipe.files import without_paths
from harken.training.recipe.settings import Recipe
from harken.training.validation import Origin, Validation

log = logging.getLogger(__name__)

_LINE_LENGTH = 100
_WINDOWS_FOR_INT8_CHECK = 30
_TEST_FIGURES = ("psds1", "psds1_operating_points", "psds2", "event_f1", "mpauc")

_HEADINGS: dict[Origin, str] = {
    "labels": "Validation audio from {name}:",
    "scenes": (
        "Validation audio mixed from held-out clips of {name}.\n"
        "These are artificial scenes, so expect less on real recordings:"
    ),
    "teacher": (
        "Validation audio from {name}, with the teacher's events as the reference.\n"
        "This measures agreement with the teacher, and not whether either is right:"
    ),
}
_NOT_VALIDATED = (
    "No audio with times was set aside, so there is no figure for how well this model does.\n"
    "Check what it detects in other recordings, as with harken review."
)


def finish(choice: Choice, output: Path, precision: Precision, overwrite: bool) -> str:
    """Write the model, and return the closing report."""
    report = io.StringIO()
    recipe = choice.recipe
    sets = choice.trained[0].sets
    provenance: dict[str, Any] = {"harken": version("harken"), "recipe": without_paths(recipe)}
    if sets.test:
        provenance["test"] = _test(choice, sets, report)
    validator = _Validator([each for each in sets.validation if each.events], recipe, report)
    if not (validator.sets or sets.test):
        print(_NOT_VALIDATED, file=report)

    with writing_model(output, overwrite) as draft:
        alone = len(choice.members) == 1
        detectors = []
        for place, member in enumerate(choice.members):
            folder = draft if alone else draft / MEMBERS_FOLDER / str(place)
            detector = _write_member(folder, member, precision, validator, choice.scores.get(place))
            detector.description.write(folder / DESCRIPTION_FILE)
            detectors.append(detector)
        description = validator.tuned(_joined(detectors, choice.weights), provenance)
        description.write(draft / DESCRIPTION_FILE)
    log.info("Wrote %s", output)
    if choice.reason:
        print(textwrap.fill(choice.reason, _LINE_LENGTH), file=report)
    return report.getvalue()


def _write_member(
    folder: Path,
    member: Fitted,
    precision: Precision,
    validator: "_Validator",
    scores: dict[str, Scores] | None,
) -> Detector:
    """Any `scores` are the network's on the first validation set, which int8 must keep up with."""
    description = member.trainer.description
    samples = _spread_samples(member.sets.training_recordings, description.timing)
    check = steadiness_check(samples, description.timing.sample_rate)

    def psds1(detector: Detector) -> float:
        in_float32 = detector.description.precision == "float32"
        return validator.psds1(detector, scores if in_float32 else None)

    if validator.sets:
        check = psds_check(psds1, check)
    probe = max(samples, key=len)
    return write_network(folder, member.network, description, precision, check, probe)


def _joined(members: Sequence[Detector], weights: Sequence[float]) -> Detector:
    """The one detector, or their ensemble."""
    if len(members) == 1:
        return members[0]
    descriptions = [member.description for member in members]
    first = descriptions[0]
    description = Description(
        classes=first.classes,
        timing=descriptions[finest(descriptions)].timing,
        members=tuple(weights),
        # Here the mask means that each member applies its own, if it has one.
        postprocessing=first.postprocessing.model_copy(update={"weak_mask": True}),
        bands=first.bands,
    )
    runners = tuple(member.runner for member in members)
    return Detector.of_runner(EnsembleRunner(runners, description))


def classes_to_tune(sets: Sequence[Validation]) -> list[set[str]]:
    """For each set, the classes whose rules it chooses. A class goes to the set that knows it best.

    That is a set of real recordings, with the class among its own, and then with the most events.
    """
    counts = [Counter(event.label for event in each.events) for each in sets]

    def merit(index: int, label: str) -> tuple[bool, bool, int]:
        each = sets[index]
        return each.origin == "labels", label not in each.borrowed, counts[index][label]

    chosen: list[set[str]] = [set() for _ in sets]
    for label in set().union(*counts):
        merits = {index: merit(index, label) for index in range(len(sets)) if counts[index][label]}
        chosen[max(merits, key=merits.__getitem__)].add(label)
    return chosen


class _Validator:
    """Scores the exported graphs on the sets that have events, and tunes the one that is kept."""

    def __init__(self, sets: Sequence[Validation], recipe: Recipe, report: TextIO) -> None:
        self.sets = sets
        self._recipe = recipe
        self._report = report
        self._scored: dict[tuple[str, Validation], dict[str, Scores]] = {}

    def psds1(self, detector: Detector, scores: dict[str, Scores] | None) -> float:
        """On the first set, whose unfiltered scores are computed unless they are given."""
        first = self.sets[0]
        scores = scores or self._scores(detector, first)
        return first.evaluate(detector, scores, ["psds1"]).psds1 or 0.0

    def tuned(self, detector: Detector, provenance: dict[str, Any]) -> Description:
        """The description to store. The first set's figures go into its provenance."""
        description = detector.description
        description = description.model_copy(
            update={"provenance": provenance | description.provenance}
        )
        to_tune = classes_to_tune(self.sets)
        for validation, classes in zip(self.sets, to_tune, strict=True):
            print(_HEADINGS[validation.origin].format(name=validation.name), file=self._report)
            print(file=self._report)
            scores = self._scores(detector, validation)
            if classes and self._recipe.tuning.methods:
                changed = self._tune(description, validation.only(classes), scores)
            else:
                current = replace(detector, postprocessing=description.postprocessing)
                changed = self._evaluate(current, validation, scores)
            provenance = changed.provenance | description.provenance
            description = changed.model_copy(update={"provenance": provenance})

        stages = self._recipe.active_stages
        if self.sets and any(stage.keep == "best" and stage.validate_every for stage in stages):
            print(
                "This audio also chose the checkpoint, so expect a little less on new recordings.",
                file=self._report,
            )
        return description

    def _tune(
        self, description: Description, validation: Validation, scores: dict[str, Scores]
    ) -> Description:
        settings = self._recipe.tuning
        own = {name: _only(clip, validation.classes) for name, clip in scores.items()}
        tuning = tune(
            validation.reference,
            own,
            settings.collar,
            settings.methods,
            checked=validation.checked,
            current=description.postprocessing,
        )
        print_tuning(tuning, self._report)
        return description.tuned(tuning)

    def _evaluate(
        self, detector: Detector, validation: Validation, scores: dict[str, Scores]
    ) -> Description:
        result = validation.evaluate(detector, scores)
        print_evaluation(result, self._report)
        figures = {name: result.figures[name] for name in HEADLINES}
        return detector.description.model_copy(update={"provenance": {"validation": figures}})

    def _scores(self, detector: Detector, validation: Validation) -> dict[str, Scores]:
        # The int8 check and the tuning both want the scores of the graph that wins.
        runner = detector.runner
        if isinstance(runner, EnsembleRunner):
            members = [Detector.of_runner(member) for member in runner.members]
            scores = [self._scores(member, validation) for member in members]
            return blend_recordings(scores, runner.description.members)
        assert isinstance(runner, NetworkRunner)
        key = (runner.engine.fingerprint, validation)
        if key not in self._scored:
            self._scored[key] = validation.unfiltered_scores(detector)
        return self._scored[key]


def _test(choice: Choice, sets: Sets, report: TextIO) -> dict[str, Any]:
    """As the papers report: in float32, with the recipe's filters, by the challenge's protocol."""
    members = [
        Detector.of(TorchEngine(member.network), member.trainer.description)
        for member in choice.members
    ]
    detector = _joined(members, choice.weights)
    figures = {}
    for test in sets.test:
        scores = test.unfiltered_scores(detector)
        result = test.evaluate(detector, scores, protocol="challenge")
        own = {name: result.figures[name] for name in _TEST_FIGURES}
        print(f"Test set {test.name}, with the recipe's post-processing:\n", file=report)
        print_evaluation(result, report)
        print(f"PSDS1 over 50 operating points: {result.psds1_operating_points:.3f}", file=report)
        if isinstance(choice.recipe.network, MatSedSettings):
            # The paper gives PSDS1 after median filters, and PSDS2 after maximum filters.
            widened = detector.postprocessing.overridden(method="maximum")
            widening = replace(detector, postprocessing=widened)
            psds2 = test.evaluate(widening, scores, ["psds2"], protocol="challenge").psds2
            own["psds2_maximum_filter"] = psds2
            print(f"PSDS2 with maximum filters of the same lengths: {psds2:.3f}", file=report)
        print(file=report)
        figures[Path(test.name).name] = own
    return figures


def _spread_samples(recordings: Sequence[Decoded], timing: Timing) -> list[Samples]:
    """About as many windows as the int8 check wants, from the starts of recordings throughout."""
    chosen = recordings[:: math.ceil(len(recordings) / _WINDOWS_FOR_INT8_CHECK)]
    windows_of_each = _WINDOWS_FOR_INT8_CHECK // len(chosen)
    return [decoded.read(0, timing.window * windows_of_each) for decoded in chosen]


def _only(scores: Scores, classes: tuple[str, ...]) -> Scores:
    columns = [scores.classes.index(label) for label in classes]
    return Scores.of_layers(scores.layers[:, :, columns], scores.times, classes)
