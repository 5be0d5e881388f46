"""Joining models into an ensemble."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.api.arguments import Location, check_choice, label_options
from harken.api.detectors import load
from harken.api.evaluation import check_numbers, score_recordings, strongly_labelled
from harken.api.models import model_folder
from harken.detection.ensemble import aligned, finest, fit_weights
from harken.errors import ModelError, UsageError, some_of
from harken.events import Scores, frame_targets
from harken.model.description import Description
from harken.model.folder import DESCRIPTION_FILE, check_vacant, copy_model, member_folders
from harken.postprocess import tuning
from harken.postprocess.settings import METHODS, Method, Rule


@dataclass(frozen=True)
class Ensemble:
    weights: tuple[float, ...]
    rules: dict[str, Rule]


def ensemble(
    members: Sequence[Location],
    reference: Location | Sequence[Location],
    output: Location,
    *,
    audio: Location | Sequence[Location] = (),
    methods: Collection[Method] = METHODS,
    threads: int | None = None,
    label_column: str | None = None,
    point_width: float | None = None,
    annotator: str | None = None,
) -> Ensemble:
    """Learn a weight for each member on held-out sets, tune on them, and write a model folder.

    Each set counts for the classes that occur in it. With no `methods`, the first member's post-processing is kept.
    """
    references, folders = (
        [given] if isinstance(given, str | os.PathLike) else given for given in (reference, audio)
    )
    if isinstance(members, str) or len(members) < 2:
        raise UsageError("an ensemble needs at least two models")
    if not references or len(folders) not in (0, len(references)):
        raise UsageError("give at least one --reference, and --audio for all of them or for none")
    check_numbers(0.2, None, threads)
    for method in methods:
        check_choice("methods", method, Method)
    target, options = Path(output), label_options(label_column, point_width, annotator)
    check_vacant(target, overwrite=False)
    places: Sequence[Path | None] = (
        [Path(folder) for folder in folders] if folders else [None] * len(references)
    )
    sets = [
        strongly_labelled(Path(source), place, options)
        for source, place in zip(references, places, strict=True)
    ]
    detectors = [load(member, threads=threads) for member in members]
    classes, leader = detectors[0].classes, finest(detector.description for detector in detectors)
    for member, detector in zip(members, detectors, strict=True):
        if odd := sorted(set(classes) ^ set(detector.classes)):
            raise ModelError(
                f"{member}: does not have the same classes as {members[0]}: {some_of(odd)}"
            )
    timing = detectors[leader].description.timing

    stacks, inputs, targets = [], [], []
    for recordings in sets:
        annotated = sorted({label for recording in recordings for label in recording.classes})
        scores = [
            score_recordings(each.using(classes=annotated).unfiltered(), recordings, annotated)
            for each in detectors
        ]
        stack = {
            each.name: next(aligned([iter([own[each.name]]) for own in scores], leader))
            for each in recordings
        }
        stacks.append((annotated, stack))
        for recording in recordings:
            values, _ = stack[recording.name]
            inputs.append(values.reshape(-1, len(members)))
            targets.append(
                frame_targets(
                    recording.events or (), annotated, len(values), timing.frame_seconds
                ).ravel()
            )
    weights = fit_weights(np.concatenate(inputs), np.concatenate(targets))

    postprocessing = detectors[0].description.postprocessing
    rules: dict[str, Rule] = {}
    for recordings, (annotated, stack) in zip(sets, stacks, strict=True) if methods else ():
        blended = {
            name: Scores(values @ weights, times, tuple(annotated))
            for name, (values, times) in stack.items()
        }
        rules |= tuning.tune(
            {each.name: each.events or () for each in recordings}, blended, methods=methods
        ).rules
    description = Description(
        classes=classes,
        timing=timing,
        members=tuple(weights.tolist()),
        # Here the mask means that each member applies its own, if it has one.
        postprocessing=postprocessing.model_copy(
            update={"weak_mask": True, "classes": postprocessing.classes | rules}
        ),
        provenance={"members": [Path(member).name for member in members]},
    )
    for member, detector, folder in zip(
        members, detectors, member_folders(target, description), strict=True
    ):
        copy_model(model_folder(member), folder, detector.description)
    description.write(target / DESCRIPTION_FILE)
    return Ensemble(description.members, rules)
