"""A recording's timeline, for people to look at."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from harken.api.detectors import open_detector
from harken.audio import duration, open_mono, stated_duration
from harken.detection.detector import Detector
from harken.detection.options import DetectorOptions
from harken.errors import LabelError, UsageError
from harken.files import Location
from harken.labels.classes import match_classes
from harken.labels.contents import LabelOptions
from harken.labels.naming import name_of
from harken.labels.reading import read_labels
from harken.metrics.matching import DEFAULT_COLLAR
from harken.metrics.reference import separate_sounds
from harken.model.registry import DEFAULT_MODEL
from harken.outputs import Output
from harken.reporting.inline import InlinePath
from harken.reporting.timeline.content import LONGEST_SECONDS, build_timeline, check_length
from harken.reporting.timeline.lanes import Reference
from harken.reporting.timeline.page import timeline_page

_PAGE_SUFFIXES = (".html", ".htm")


class ViewOptions(LabelOptions, DetectorOptions):
    reference: Path | None = None
    """Labels to compare with. Hits, misses and false alarms are marked and counted."""

    collar: PositiveFloat = DEFAULT_COLLAR
    """Seconds by which a hit's onset and offset may differ from its label's, as in evaluate."""

    overwrite: bool = False
    """Also replace a file that harken did not write, or that has been changed since."""


def view(
    audio: Location,
    output: Location | None = None,
    *,
    model: Location | Detector = DEFAULT_MODEL,
    **options: Any,
) -> Path:
    """Write an .html page or a .png picture. The options are those of `harken view`.

    It returns the file's path, which a notebook shows as the timeline itself.
    """
    chosen = ViewOptions.of(options)
    path = Path(audio)
    target = _output(path, output, chosen.overwrite)
    target.check()
    # Some formats' headers only estimate the length.
    if stated_duration(path) > LONGEST_SECONDS:
        check_length(str(path), duration(path, chosen.salvage))
    detector = open_detector(model, chosen)
    reference = _reference(chosen.reference, path, detector, chosen) if chosen.reference else None

    is_page = target.path.suffix.lower() in _PAGE_SUFFIXES
    mono = open_mono(path, channel=chosen.channel, salvage=chosen.salvage)
    timeline = build_timeline(detector, mono, path.name, reference, interactive=is_page)
    if is_page:
        target.write(timeline_page(timeline, chosen.channel))
    else:
        from harken.reporting.timeline.picture import write_picture  # It loads Matplotlib.

        write_picture(timeline, target)
    return InlinePath(target.path)


def _output(audio: Path, output: Location | None, overwrite: bool) -> Output:
    path = Path(output or ".")
    if path.is_dir() or os.fspath(output or "").endswith(("/", os.sep)):
        return Output(path / f"{audio.stem}.html", overwrite, source=audio)
    if path.suffix.lower() not in (*_PAGE_SUFFIXES, ".png"):
        raise UsageError(
            f"{path}: a timeline's name must end in .html or .png, or in / for a folder"
        )
    return Output(path, overwrite)


def _reference(source: Path, audio: Path, detector: Detector, options: ViewOptions) -> Reference:
    """The recording's labels as `evaluate` takes them, under the model's spelling of each class."""
    labels = read_labels(source, LabelOptions(**options.keywords(LabelOptions)))
    name = name_of(audio, labels.events, source)
    if name is None:
        raise LabelError(f"{source}: has no timed labels for {audio.name}")

    labelled = {event.label for each in labels.events.values() for event in separate_sounds(each)}
    model_classes = detector.runner.description.classes
    spellings = {label: label for label in labelled} | match_classes(labelled, model_classes)
    # Labels that the model has no class for are shown too, unless only some classes are wanted.
    left_out = set(spellings.values() if options.classes else model_classes) - set(detector.classes)
    kept = {label: spelling for label, spelling in spellings.items() if spelling not in left_out}

    events = [
        replace(event, label=kept[event.label])
        for event in labels.events[name]
        if event.label in kept
    ]
    checked = labels.checked.get(name)
    if checked:
        checked = [
            replace(span, label=spellings.get(span.label or "", span.label)) for span in checked
        ]
    return Reference(separate_sounds(events), frozenset(kept.values()), checked, options.collar)
