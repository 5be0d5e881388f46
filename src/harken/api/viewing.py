"""A recording's timeline, for people to look at."""

from pathlib import Path, PurePosixPath

from harken.api.arguments import Location, label_options
from harken.api.detectors import load
from harken.audio import open_mono, recording_id
from harken.detection.detector import Detector
from harken.errors import LabelError, UsageError
from harken.events import Event
from harken.labels.contents import LabelOptions
from harken.labels.reading import read_labels
from harken.labels.sets import locate_audio
from harken.model.registry import DEFAULT_MODEL
from harken.reporting.timeline import SIGNATURE, build_timeline


def view(
    audio: Location,
    output: Location | None = None,
    *,
    model: Location | Detector = DEFAULT_MODEL,
    reference: Location | None = None,
    channel: int | None = None,
    salvage: bool = False,
    overwrite: bool = False,
    label_column: str | None = None,
    point_width: float | None = None,
    annotator: str | None = None,
) -> Path:
    """Write a self-contained .html page or a .png picture, and return its path."""
    path = Path(audio)
    target = Path(output or f"{path.stem}.html")
    if (suffix := target.suffix.lower()) not in (".html", ".htm", ".png"):
        raise UsageError("the output must be an .html or a .png file")
    if target.is_file() and not overwrite:
        with target.open("rb") as file:
            if (opening := file.read(500)) and SIGNATURE.encode() not in opening:
                raise LabelError(
                    f"{target}: exists and is not an earlier timeline; write elsewhere, or pass --overwrite"
                )
    labelled = (
        _reference(Path(reference), path, label_options(label_column, point_width, annotator))
        if reference
        else None
    )
    detector = model if isinstance(model, Detector) else load(model)
    timeline = build_timeline(
        detector,
        open_mono(path, channel=channel, salvage=salvage),
        path.name,
        labelled,
        playable=suffix != ".png",
    )
    if suffix == ".png":
        from harken.reporting.plots import plot_timeline

        plot_timeline(timeline, target)
    else:
        from harken.reporting.page.old import write_page

        write_page(timeline, target)
    return target


def _reference(source: Path, audio: Path, options: LabelOptions) -> list[Event]:
    labels = read_labels(source, options)
    located = [
        name
        for name, path in locate_audio(labels, source).items()
        if audio.exists() and path.samefile(audio)
    ]
    namesakes = [
        name
        for name in labels.events
        if recording_id(PurePosixPath(name).name) == recording_id(audio.name)
    ]
    # A file that names no recording, such as Audacity's, is taken to be about this one.
    unnamed = [
        name
        for name in labels.events
        if len(labels.events) == 1 and source.name.startswith(f"{name}.")
    ]
    matches = [name for name in located if name in labels.events] or namesakes or unnamed
    if len(matches) != 1:
        raise LabelError(
            f"{source}: has {'several sets of' if matches else 'no'} timed labels for {audio.name}"
        )
    return labels.events[matches[0]]
