"""Tuning a model's post-processing, and storing the result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from harken.api.evaluation import references
from harken.api.evaluation.options import TuneOptions
from harken.api.evaluation.systems import ModelSystem
from harken.api.models import model_folder
from harken.detection.options import AudioOptions, DetectorOptions, RunOptions
from harken.errors import LabelError, UsageError
from harken.files import Location
from harken.model.description import Description
from harken.model.folder import (
    DESCRIPTION_FILE,
    check_vacant,
    copy_model,
    read_description,
    writing_model,
)
from harken.model.registry import NAMED_MODELS, named_folder
from harken.outputs import locked
from harken.postprocess import tuning


def tune(
    model: Location, reference: Location, *, output: Location | None = None, **options: Any
) -> tuning.Tuning:
    """Choose each class's post-processing and threshold. The options are those of `harken tune`.

    The rules are stored in the model, or in a copy of it at `output`.
    """
    chosen = TuneOptions.of(options)
    if not chosen.methods:
        raise UsageError("`methods=` needs at least one method to try")
    source = model_folder(model)
    if output is not None and Path(output).resolve() != source.resolve():
        check_vacant(Path(output), chosen.overwrite)
        result = _tune(source, Path(reference), chosen)
        with writing_model(Path(output), chosen.overwrite) as draft:
            copy_model(source, draft, _with_rules(source, result))
        return result

    if source.resolve() in [named_folder(name).resolve() for name in NAMED_MODELS]:
        raise UsageError(f"{model} is a named model; tune a copy of it with `output=DIR`")
    read_description(source)  # A folder that holds no model must not get a lock.
    with locked(source):
        result = _tune(source, Path(reference), chosen)
        _with_rules(source, result).write(source / DESCRIPTION_FILE)
    return result


def _with_rules(folder: Path, result: tuning.Tuning) -> Description:
    """The model's description as it is by now, with the tuned rules.

    Somebody may have set the old rules by hand, so they are kept in its provenance.
    """
    old = read_description(folder)
    replaced = {label: old.postprocessing.rule(label).model_dump() for label in result.rules}
    new = old.tuned(result)
    return new.model_copy(update={"provenance": new.provenance | {"replaced_rules": replaced}})


def _tune(folder: Path, reference: Path, options: TuneOptions) -> tuning.Tuning:
    recordings = references.read_timed(reference, options.audio, options)
    running = DetectorOptions(**options.keywords(RunOptions), **options.keywords(AudioOptions))
    system = ModelSystem.open(folder, running, recordings)
    recordings = references.respelt(recordings, system.classes)
    wanted = options.classes or references.classes_of(recordings)
    if not wanted:
        raise LabelError("the reference has no events to tune on")
    classes = references.known_classes(wanted, system.classes, system.lacking)
    unfiltered = replace(system, detector=system.detector.unfiltered())
    return tuning.tune(
        references.events_of(recordings, classes),
        unfiltered.scores(recordings, classes),
        options.collar,
        options.methods,
        checked=references.checked_of(recordings),
        false_alarms_per_hour=options.false_alarms_per_hour,
        current=system.detector.postprocessing,
    )
