"""Label Studio's JSON: its full and minimal exports, and tasks with predictions."""

import html
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harken.audio import is_audio_name
from harken.errors import LabelError
from harken.events import Event
from harken.labels.contents import DetectionOptions, LabelOptions, Labels
from harken.labels.detected import Detected, WriterOptions
from harken.labels.document import Document
from harken.labels.formats.json_events import Json, dumps
from harken.labels.label_columns import is_named
from harken.labels.tables.cells import one_line
from harken.labels.tables.delimited import Place
from harken.labels.text import normalise

_BUCKET_SCHEMES = ("s3", "gs", "azure-blob")
# The keys that the minimal export adds to a task's data and its controls.
_BOOKKEEPING = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")


@dataclass
class _Annotation:
    """What one person said of one recording, under the name of each control that they used."""

    place: Place
    annotator: str
    regions: dict[str, list[Json]] = field(default_factory=lambda: defaultdict(list))
    # About the whole recording.
    choices: dict[str, list[str]] = field(default_factory=dict)


def read(document: Document, options: LabelOptions) -> Labels | None:
    tasks = document.json_items
    if not tasks or not any(map(_is_task, tasks)):
        return None
    labels = Labels()
    try:
        by_recording = _annotations_by_recording(document.path, tasks, options)
        for name, annotations in by_recording.items():
            annotation = _choose(name, annotations, options)
            if annotation:
                _add(labels, name, annotation, options)
            else:
                labels.repairs["tasks left out as skipped or not annotated"] += 1
    except LabelError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as cause:
        raise LabelError(
            f"{document.path}: looks like Label Studio's, but is no export of audio regions"
        ) from cause
    people = {each.annotator for annotations in by_recording.values() for each in annotations}
    if options.annotator and people and options.annotator not in people and not labels.names:
        raise LabelError(
            f"{document.path}: has nothing by `annotator={options.annotator}`, "
            f"only by {', '.join(sorted(people))}"
        )
    return labels


def _is_task(task: object) -> bool:
    if not isinstance(task, dict):
        return False
    if isinstance(task.get("data"), dict):
        return "annotations" in task or "predictions" in task
    return "annotation_id" in task or any(map(_is_regions, task.values()))


def _is_regions(value: object) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "start" in first and isinstance(first.get("labels"), list)


def _annotations_by_recording(
    path: Path, tasks: list[Json], options: LabelOptions
) -> dict[str, list[_Annotation]]:
    # In the minimal export, a choice looks like any of the task's data. But every task has those.
    with_regions = [task for task in tasks if any(map(_is_regions, task.values()))]
    data_keys = {*_BOOKKEEPING, *(key for task in with_regions for key in task)}
    found: dict[str, list[_Annotation]] = defaultdict(list)
    for number, task in enumerate(tasks, 1):
        place = Place(path, f"task {number}")
        if isinstance(task.get("data"), dict):
            found[_audio_name(task["data"], place)] += _full_annotations(task, place, options)
        else:
            found[_audio_name(task, place)] += _minimal_annotations(task, place, data_keys)
    return found


def _full_annotations(task: Json, place: Place, options: LabelOptions) -> Iterator[_Annotation]:
    """Predictions are not ground truth, and count only as detections."""
    predictions = task.get("predictions") if isinstance(options, DetectionOptions) else None
    # An export may give only the ids of a task's predictions.
    predictions = [each for each in predictions or [] if isinstance(each, dict)]
    for given in predictions or task.get("annotations", []):
        if given.get("was_cancelled"):
            continue
        person = given.get("completed_by", given.get("model_version"))
        annotation = _Annotation(place, _annotator(person))
        for part in given["result"]:
            value = part.get("value", {})  # A relation between two regions has none.
            control = part.get("from_name", "label")
            if "labels" in value:
                score = part.get("score") if predictions else None
                annotation.regions[control].append(value | {"score": score})
            elif "start" not in value and (value.get("choices") or value.get("taxonomy")):
                leaves = [branch[-1] for branch in value.get("taxonomy", [])]
                annotation.choices[control] = value.get("choices") or leaves
        yield annotation


def _minimal_annotations(task: Json, place: Place, data_keys: set[str]) -> Iterator[_Annotation]:
    annotation = _Annotation(place, _annotator(task.get("annotator")))
    for key, value in task.items():
        if _is_regions(value):
            annotation.regions[key] = value
        elif isinstance(value, dict) and "choices" in value:
            annotation.choices[key] = value["choices"]
        elif isinstance(value, str) and key not in data_keys and not _name_in(value):
            annotation.choices[key] = [value]
    if annotation.regions or task.get("annotation_id") or task.get("annotator"):
        yield annotation


def _annotator(person: object) -> str:
    return str(person.get("id") if isinstance(person, dict) else person)


def _audio_name(data: Json, place: Place) -> str:
    for value in [data.get("filename"), *data.values()]:
        name = _name_in(value) if isinstance(value, str) else None
        if name:
            return name
    raise place.error("names no audio file")


def _name_in(value: str) -> str | None:
    """The path of the recording that a value stands for, if any. A URL is never fetched."""
    name = value
    if re.match(r"/data/|\w+://", value):
        url = urlsplit(value)
        name = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    if not is_audio_name(name):
        return None
    return normalise(re.sub(r"^/data/upload/(\d+/)?", "", name).lstrip("/"))


def _choose(name: str, annotations: list[_Annotation], options: LabelOptions) -> _Annotation | None:
    chosen = [each for each in annotations if options.annotator in (None, each.annotator)]
    if not chosen and len(annotations) == 1 and isinstance(options, DetectionOptions):
        return annotations[0]  # The option is meant for the labels that these are compared with.
    if len(chosen) > 1:
        people = ", ".join(sorted({each.annotator for each in chosen}))
        raise chosen[1].place.error(
            f"{name!r} has {len(chosen)} annotations, by {people}; choose with `annotator=ID`"
        )
    return chosen[0] if chosen else None


def _add(labels: Labels, name: str, annotation: _Annotation, options: LabelOptions) -> None:
    controls = [*annotation.regions, *annotation.choices]
    labels.columns += [control for control in controls if control not in labels.columns]
    wanted = [control for control in controls if is_named(control, options)] or controls
    regions = [region for control in wanted for region in annotation.regions.get(control, [])]
    if not regions and wanted:
        if len(wanted) > 1:
            raise annotation.place.error(
                f"say which of {', '.join(wanted)} holds the class with `label_column=NAME`"
            )
        labels.tags[name] = set(map(_class_name, annotation.choices[wanted[0]]))
        return
    labels.events[name] = []
    for region in regions:
        span = float(region["start"]), float(region["end"])
        confidence = 1.0 if region.get("score") is None else float(region["score"])
        for label in region["labels"] or [""]:
            labels.add(annotation.place, name, _class_name(label), span, options, confidence)


def _class_name(label: object) -> str:
    return normalise(str(label).strip())


def write(recordings: Iterable[Detected], options: WriterOptions) -> Iterator[str]:
    """A task for each recording, with its events as a prediction."""
    yield "["
    for index, recording in enumerate(recordings):
        yield ",\n" if index else "\n"
        yield from _task(recording, options.url_prefix)
    yield "\n]\n"


def labelling_config(classes: Iterable[str]) -> str:
    """The labelling interface that a project needs in order to show the predictions."""
    lines = [
        "<View>",
        '  <Labels name="label" toName="audio">',
        *(f'    <Label value="{html.escape(one_line(label))}"/>' for label in classes),
        "  </Labels>",
        '  <Audio name="audio" value="$audio"/>',
        "</View>",
    ]
    return "\n".join(lines) + "\n"


def _task(recording: Detected, url_prefix: str | None) -> Iterator[str]:
    # Written by hand, so that a long recording's regions need not all be in memory.
    yield f'{{"predictions": [{{"model_version": {dumps(recording.model)}, "result": ['
    count = 0
    total = 0.0
    for event in recording.ended():
        yield ",\n" if count else "\n"
        count += 1
        total += event.confidence
        yield dumps(_region(f"r{count}", event, recording))
    data = {"audio": recording.name}
    if url_prefix:
        data = {"audio": _url(url_prefix, recording.name), "filename": recording.name}
    yield f'\n], "score": {total / max(count, 1):.3f}}}], "data": {dumps(data)}}}'


def _region(identifier: str, event: Event, recording: Detected) -> Json:
    region: Json = {
        "id": identifier,
        "type": "labels",
        "from_name": "label",
        "to_name": "audio",
        "original_length": recording.duration,
        "score": round(event.confidence, 3),
        "value": {
            "start": round(event.onset, 6),
            "end": round(event.offset, 6),
            "channel": (recording.channel or 1) - 1,
            "labels": [event.label],
        },
    }
    if recording.start:
        region["meta"] = {"text": [recording.time_of(event)]}
    return region


def _url(prefix: str, name: str) -> str:
    if not prefix.endswith(("/", "=")):
        prefix += "/"
    if urlsplit(prefix).scheme in _BUCKET_SCHEMES:
        return prefix + name  # Label Studio takes the rest as the object's key, undecoded.
    return prefix + quote(name, errors="surrogateescape")
