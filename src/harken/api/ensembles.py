"""Joining models into an ensemble."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from harken.api.detectors import load
from harken.api.evaluation import references
from harken.api.evaluation.options import FittingOptions
from harken.api.models import model_folder
from harken.audio import open_mono
from harken.detection.ensemble import aligned_scores, blend, class_weights, finest, fit_weights
from harken.detection.options import RunOptions
from harken.detection.runner import Runner
from harken.errors import UsageError, some_of
from harken.events import Scores, frame_targets
from harken.files import Location, Locations, as_paths
from harken.labels.contents import NoSuchColumn
from harken.labels.sets import Recording
from harken.metrics.partial import known_frames
from harken.model.description import Description
from harken.model.folder import (
    DESCRIPTION_FILE,
    check_vacant,
    copy_model,
    member_folders,
    writing_model,
)
from harken.postprocess import tuning
from harken.postprocess.settings import Postprocessing, Rule
from harken.terminal import tracked

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ensemble:
    weights: tuple[float, ...]
    # Those that were tuned. Each other class has the rule of the first member that has it.
    rules: dict[str, Rule]
    classes: tuple[str, ...]
    # The classes that several members have. Only there do the weights matter.
    shared: tuple[str, ...]


class _Heard(NamedTuple):
    """What every member makes of one recording."""

    recording: Recording
    members: list[Scores]  # On the same frames.


class _ScoredSet(NamedTuple):
    # Those of the shared classes that occur in it.
    classes: list[str]
    recordings: list[_Heard]


def ensemble(
    members: Sequence[Location],
    reference: Locations = (),
    output: Location | None = None,
    *,
    audio: Locations = (),
    tune: bool = True,
    **options: Any,
) -> Ensemble:
    """Join models into the model folder `output`. The options are those of `harken ensemble`.

    A class that one member has stays as it is there. For classes that several have, the members'
    weights and the rules are fitted on each `reference`. With none, the members count equally.
    """
    chosen = FittingOptions.of(options)
    if not tune:
        chosen = chosen.model_copy(update={"methods": ()})
    if isinstance(members, str) or len(members) < 2:
        raise UsageError("an ensemble needs at least two models")
    if output is None:
        raise UsageError("name a folder for the ensemble with `output=DIR`")
    check_vacant(Path(output), chosen.overwrite)
    sets = _read_sets(as_paths(reference), as_paths(audio), chosen)
    runners = [load(member, **chosen.keywords(RunOptions)).runner for member in members]
    descriptions = [runner.description for runner in runners]
    classes = tuple(dict.fromkeys(label for each in descriptions for label in each.classes))
    shared = [label for label in classes if sum(label in e.classes for e in descriptions) > 1]

    scored = []
    for source, recordings in sets.items():
        recordings = references.respelt(recordings, classes)
        useful = [label for label in references.classes_of(recordings) if label in shared]
        if useful:
            scored.append(_score_set(runners, recordings, useful, chosen))
        else:
            log.warning("%s: not used, as it has no class that several members have", source)
    weights = _weights(scored, descriptions, shared)

    rules = _own_rules(descriptions)
    tuned: dict[str, Rule] = {}
    for each in scored if chosen.methods else ():
        tuned |= _tuned_rules(each, descriptions, weights, rules, chosen)
    description = Description(
        classes=classes,
        timing=descriptions[finest(descriptions)].timing,
        members=weights,
        postprocessing=rules.model_copy(update={"classes": rules.classes | tuned}),
        bands={label: band for each in descriptions[::-1] for label, band in each.bands.items()},
        provenance={"members": [Path(member).name for member in members]},
    )
    with writing_model(Path(output), chosen.overwrite) as draft:
        copies = member_folders(draft, description)
        for member, copy, own in zip(members, copies, descriptions, strict=True):
            copy_model(model_folder(member), copy, own)
        description.write(draft / DESCRIPTION_FILE)
    return Ensemble(weights, tuned, classes, tuple(shared))


def _read_sets(
    sources: Sequence[Path], folders: Sequence[Path], options: FittingOptions
) -> dict[Path, list[Recording]]:
    if len(folders) not in (0, len(sources)):
        raise UsageError("give `audio=` for every `reference=`, or for none")
    sets = {}
    without_column = []
    for source, folder in itertools.zip_longest(sources, folders):
        try:
            sets[source] = references.read_timed(source, folder, options)
        except NoSuchColumn as error:  # It may be meant for another set.
            without_column.append(error)
            any_column = options.model_copy(update={"label_column": None})
            sets[source] = references.read_timed(source, folder, any_column)
    if sources and len(without_column) == len(sources):
        raise without_column[0]
    return sets


def _score_set(
    runners: Sequence[Runner],
    recordings: Sequence[Recording],
    classes: list[str],
    options: FittingOptions,
) -> _ScoredSet:
    heard = []
    for recording in tracked(recordings, "Detecting", len(recordings)):
        mono = open_mono(recording.path, None, options.channel, options.salvage)
        pieces = aligned_scores(runners, mono, classes, weak_mask=True)
        members = [Scores.join(own) for own in zip(*pieces, strict=True)]
        heard.append(_Heard(recording, members))
    return _ScoredSet(classes, heard)


def _weights(
    sets: Sequence[_ScoredSet], members: Sequence[Description], shared: Sequence[str]
) -> tuple[float, ...]:
    """The members that share classes are weighed on those that all of them have."""
    weights = np.full(len(members), 1 / len(members))
    rivals = [index for index, member in enumerate(members) if set(member.classes) & set(shared)]
    frame = members[finest(members)].timing.frame_seconds
    inputs = []
    targets = []
    for classes, recordings in sets:
        common = [all(label in members[index].classes for index in rivals) for label in classes]
        for recording, scores in recordings:
            values = np.stack([scores[index].values for index in rivals], axis=-1)
            (events,) = references.events_of([recording], classes).values()
            used = known_frames(events, recording.checked, classes, scores[0].times) & common
            inputs.append(values[used])
            targets.append(frame_targets(events, classes, len(values), frame)[used])
    if any(len(each) for each in targets):
        fitted = fit_weights(np.concatenate(inputs), np.concatenate(targets))
        weights[rivals] = fitted * weights[rivals].sum()
    elif sets:
        log.warning("the members count equally: not all of them have %s", some_of(sets[0].classes))
    return tuple(weights.clip(0, 1).tolist())


def _own_rules(members: Sequence[Description]) -> Postprocessing:
    """Each class with the rule of the first member that has it."""
    rules: dict[str, Rule] = {}
    for member in members:
        for label in member.classes:
            rules.setdefault(label, member.postprocessing.rule(label))
    default = members[0].postprocessing.default
    others = {label: rule for label, rule in rules.items() if rule != default}
    # Here the mask means that each member applies its own, if it has one.
    return Postprocessing(weak_mask=True, default=default, classes=others)


def _tuned_rules(
    scored: _ScoredSet,
    members: Sequence[Description],
    weights: Sequence[float],
    current: Postprocessing,
    options: FittingOptions,
) -> dict[str, Rule]:
    by_class = class_weights(members, weights, scored.classes)
    blended = {recording.name: blend(scores, by_class) for recording, scores in scored.recordings}
    recordings = [heard.recording for heard in scored.recordings]
    return tuning.tune(
        references.events_of(recordings, scored.classes),
        blended,
        methods=options.methods,
        checked=references.checked_of(recordings),
        current=current,
    ).rules
