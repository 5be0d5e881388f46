"""The end of a run: testing, exporting, tuning and reporting."""

import io
import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harken.convert.quantise import psds_trial, steadiness_trial
from harken.convert.writing import write_model
from harken.detection.detector import Detector
from harken.detection.engines.base import Engine
from harken.detection.engines.torch import TorchEngine
from harken.events import Scores
from harken.metrics.result import HEADLINES
from harken.model.description import Description, Precision
from harken.networks.trainable import Trainable
from harken.postprocess.tuning import tune
from harken.reporting.tables import print_evaluation, print_tuning
from harken.training.data.prepare import Sets
from harken.training.recipe.files import to_table
from harken.training.recipe.settings import Recipe

log = logging.getLogger(__name__)

_WINDOWS_FOR_INT8_CHECK = 30
_TEST_FIGURES = ("psds1", "psds1_operating_points", "psds2", "event_f1", "mpauc")


def finish(
    network: Trainable,
    description: Description,
    recipe: Recipe,
    sets: Sets,
    output: Path,
    precision: Precision,
) -> str:
    """Write the model, and return the closing report."""
    report = io.StringIO()
    provenance: dict[str, Any] = {"harken": version("harken"), "recipe": without_paths(recipe)}
    for each in sets.test:
        # As the papers report them: in float32, with the recipe's own filters, under the challenge's protocol.
        result = each.evaluate(Detector.of(TorchEngine(network), description), protocol="challenge")
        provenance.setdefault("test", {})[Path(each.name).name] = {
            name: result.figures[name] for name in _TEST_FIGURES
        }
        print(f"Test set {each.name}, with the recipe's post-processing:\n", file=report)
        print_evaluation(result, report)
        print(f"PSDS1 over 50 operating points: {result.psds1_operating_points:.3f}\n", file=report)

    timed = [each for each in sets.validation if each.timed]
    scored: dict[tuple[Engine | None, int], dict[str, Scores]] = {}

    def scores(detector: Detector, index: int) -> dict[str, Scores]:
        # The int8 check and the tuning both want the scores of the graph that wins.
        if (detector.engine, index) not in scored:
            scored[detector.engine, index] = timed[index].unfiltered_scores(detector)
        return scored[detector.engine, index]

    def psds1(detector: Detector) -> float:
        return timed[0].evaluate(detector, scores(detector, 0), ["psds1"]).psds1 or 0.0

    def tuned(detector: Detector) -> Description:
        final = detector.description
        for index, each in enumerate(timed):
            print(f"Validation audio from {each.name}:\n", file=report)
            if recipe.tuning.methods:
                tuning = tune(
                    each.reference,
                    scores(detector, index),
                    recipe.tuning.collar,
                    recipe.tuning.methods,
                )
                print_tuning(tuning, report)
                final = final.tuned(tuning)
            else:
                result = each.evaluate(detector, scores(detector, index))
                print_evaluation(result, report)
                figures = {"validation": {name: result.figures[name] for name in HEADLINES}}
                final = final.model_copy(update={"provenance": figures | final.provenance})
        if timed and any(stage.keep == "best" and stage.validate_every for stage in recipe.stages):
            print(
                "This audio also chose the checkpoint, so expect a little less on new recordings.",
                file=report,
            )
        return final

    timing, recordings = (
        description.timing,
        [item for items in sets.training.values() for item in items],
    )
    spread = recordings[:: -(-len(recordings) // _WINDOWS_FOR_INT8_CHECK)]
    samples = [
        item.read(0, timing.window * (_WINDOWS_FOR_INT8_CHECK // len(spread))) for item in spread
    ]
    steadiness = steadiness_trial(samples, timing.sample_rate)
    description = description.model_copy(update={"provenance": provenance})
    trial = psds_trial(psds1, steadiness) if timed else steadiness
    write_model(output, network, description, precision, trial, spread[0].recording.path, tuned)
    for line in report.getvalue().splitlines():
        log.info("%s", line.rstrip())
    log.info("Use the model with: harken detect AUDIO --model %s", output)
    return report.getvalue()


def without_paths(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a model records it. Models get shared, and paths say things about their owner."""
    settings = to_table(recipe)
    del settings["data"]
    settings["encoder"]["weights"] = Path(recipe.encoder.weights).name
    if recipe.start_from:
        settings["start_from"] = recipe.start_from.name
    return settings
