"""JSON: Label Studio's full and minimal exports, and harken's own list of events."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harken.audio import is_audio_name
from harken.errors import LabelError
from harken.events import Event
from harken.labels.cells import one_line
from harken.labels.contents import DetectionOptions, LabelOptions, Labels
from harken.labels.delimited import Row
from harken.labels.detected import Detected, WriterOptions
from harken.labels.formats.json_events import dumps

Json = dict[str, Any]
_BUCKET_SCHEMES = ("s3", "gs", "azure-blob")


def read_label_studio(path: Path, text: str, options: LabelOptions) -> Labels:
    try:
        tasks = json.loads(text)
    except json.JSONDecodeError as cause:
        raise LabelError(f"{path}:{cause.lineno}: is not valid JSON: {cause.msg}") from cause
    except RecursionError as cause:
        raise LabelError(f"{path}: is nested too deeply to be a Label Studio export") from cause
    labels = Labels()
    opinions: dict[str, list[tuple[Row, str, list[Json]]]] = {}
    number = 0
    try:
        for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
            row = Row(path, f"task {number}", {})
            if "event_label" in task:  # A row of harken's own JSON.
                span = float(task["onset"]), float(task["offset"])
                labels.add(
                    row,
                    str(task["filename"]),
                    str(task["event_label"]),
                    span,
                    options,
                    float(task.get("confidence", 1)),
                )
                continue
            name = _audio_name(task.get("data", task), row)
            annotations = _annotations(task, predicted=isinstance(options, DetectionOptions))
            opinions.setdefault(name, []).extend((row, *annotation) for annotation in annotations)
            if not annotations:
                labels.repairs["tasks left out as skipped or not annotated"] += 1
        for name, given in opinions.items():
            chosen = [opinion for opinion in given if options.annotator in (None, opinion[1])]
            if len(chosen) > 1:
                people = ", ".join(sorted({annotator for _, annotator, _ in chosen}))
                raise chosen[1][0].error(
                    f"{name!r} has {len(chosen)} annotations, by {people}; choose with --annotator ID"
                )
            for row, _, regions in chosen:
                labels.events[name] = []
                for region in regions:
                    for label in region["labels"]:
                        span = float(region["start"]), float(region["end"])
                        labels.add(
                            row,
                            name,
                            str(label).strip(),
                            span,
                            options,
                            float(region.get("score") or 1),
                        )
    except LabelError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as cause:
        raise LabelError(
            f"{path}: is neither a Label Studio export of audio regions nor a list of events"
        ) from cause
    return labels


def _audio_name(data: Json, row: Row) -> str:
    """The recording's path as the task gives it. A URL is never fetched."""
    for value in data.values():
        if isinstance(value, str):
            name = value
            if re.match(r"/data/|\w+://", value):
                url = urlsplit(value)
                name = parse_qs(url.query).get("d", [unquote(url.path)])[0]
            if is_audio_name(name):
                return re.sub(r"^/data/upload/(\d+/)?", "", name).lstrip("/")
    raise row.error("names no audio file")


def _annotations(task: Json, predicted: bool) -> list[tuple[str, list[Json]]]:
    """Each annotator's labelled regions. Predictions are not ground truth, and count only if asked for."""
    if "data" not in task:  # JSON-MIN: one flat row for each annotation.
        lists = (value for value in task.values() if isinstance(value, list))
        regions = [
            item for items in lists for item in items if isinstance(item, dict) and "labels" in item
        ]
        annotated = regions or task.get("annotation_id") or task.get("annotator")
        return [(_person(task.get("annotator")), regions)] if annotated else []
    return [
        (
            _person(annotation.get("completed_by", annotation.get("model_version"))),
            [
                part["value"] | {"score": predicted and part.get("score")}
                for part in annotation["result"]
                if "labels" in part["value"]
            ],
        )
        for annotation in (predicted and task.get("predictions")) or task.get("annotations", [])
        if not annotation.get("was_cancelled")
    ]


def _person(who: Any) -> str:
    return str(who.get("id") if isinstance(who, dict) else who)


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
