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
from harken.labels.sets import Recording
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
    target = Path(output) if output else source
    in_place = target.resolve() == source.resolve()
    if not in_place:
        check_vacant(target, chosen.overwrite)
    elif source.resolve() in [named_folder(name).resolve() for name in NAMED_MODELS]:
        raise UsageError(f"{model} is a named model; tune a copy of it with `output=DIR`")

    recordings = references.read_timed(Path(reference), chosen.audio, chosen)
    result = _tuned_rules(source, recordings, chosen)
    # The description is read only now, so that an edit made in the meantime is kept.
    if in_place:
        with locked(source):
            read_description(source).tuned(result).write(source / DESCRIPTION_FILE)
    else:
        with writing_model(target, chosen.overwrite) as draft:
            copy_model(source, draft, read_description(source).tuned(result))
    return result


def _tuned_rules(folder: Path, recordings: list[Recording], options: TuneOptions) -> tuning.Tuning:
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
