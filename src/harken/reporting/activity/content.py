"""The report as one page that needs nothing else."""

import json
import zlib
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from harken.detection.options import AudioOptions
from harken.events import Floats
from harken.reporting.activity.catalogue import Catalogue
from harken.reporting.activity.examples import Example, surest_examples
from harken.reporting.activity.levels import Levels
from harken.reporting.activity.periods import MILLISECONDS, Tally, Unit, tally
from harken.reporting.page import base64_text, data_url, offline_page

_STATIC = Path(__file__).parent / "static"
# A cell is one class in one period, and takes about 4 bytes of the page.
_MOST_CELLS = 500_000
_COARSER: dict[Unit, Unit] = {"minute": "hour", "hour": "day"}


def activity_page(
    catalogue: Catalogue,
    counts: Tally,
    levels: Levels,
    options: AudioOptions,
    title: str,
    source: str,
) -> str:
    """`source` says where the events came from. Of paths, the page holds only the names."""
    while len(counts.events) > _MOST_CELLS and counts.unit in _COARSER:
        counts = tally(catalogue, _COARSER[counts.unit])
    tallies = {"chart": _tally_data(counts)}
    dated = all(recording.start for recording in catalogue.recordings)
    if dated and counts.unit != "hour":
        tallies["hours"] = _tally_data(tally(catalogue, "hour"))
    packed = zlib.compress(json.dumps(tallies, separators=(",", ":")).encode())

    examples = surest_examples(catalogue, options)
    data = {
        "title": title,
        "source": source,
        "recordings": len(catalogue.recordings),
        "recordedSeconds": sum(recording.seconds for recording in catalogue.recordings),
        "span": _span(catalogue) if dated else None,
        "classes": _class_data(catalogue, levels, examples),
        "tallies": base64_text(packed),
    }
    return offline_page(_STATIC, title, data)


def _tally_data(counts: Tally) -> dict[str, Any]:
    return {
        "unit": counts.unit,
        "byClock": counts.by_clock,
        "milliseconds": MILLISECONDS.get(counts.unit),
        "files": counts.names if counts.unit == "file" else None,
        "numbers": counts.numbers.tolist(),
        "recordedSeconds": _rounded(counts.recorded_seconds),
        # Steps repeat, and so compress better than the indices would.
        "periodSteps": np.diff(counts.period_indices, prepend=0).tolist(),
        "classIndices": counts.class_indices.tolist(),
        "events": counts.events.tolist(),
        "seconds": _rounded(counts.seconds),
    }


def _rounded(seconds: Floats) -> list[float]:
    """To as many decimals as the page shows."""
    return np.where(seconds < 10, seconds.round(2), seconds.round()).tolist()


def _span(catalogue: Catalogue) -> dict[str, Any]:
    starts = []
    ends = []
    zones = set()
    for recording in catalogue.recordings:
        assert recording.start
        wall_start = recording.start.replace(tzinfo=None)
        starts.append(wall_start)
        ends.append(wall_start + timedelta(seconds=recording.seconds))
        zones.add(_zone_name(recording.start))
    return {"start": _time_text(min(starts)), "end": _time_text(max(ends)), "zones": sorted(zones)}


def _zone_name(time: datetime) -> str:
    if time.tzinfo is None:
        return ""
    offset = time.strftime("%z")
    return f"UTC{offset[:3]}:{offset[3:5]}" if time.utcoffset() else "UTC"


def _time_text(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")


def _class_data(
    catalogue: Catalogue, levels: Levels, examples: list[Example]
) -> list[dict[str, Any]]:
    counts = catalogue.events_by_class()
    lengths = catalogue.offsets - catalogue.onsets
    seconds = np.bincount(catalogue.class_indices, lengths, len(catalogue.classes))
    classes: list[dict[str, Any]] = [
        {
            "label": label,
            "events": int(counts[index]),
            "seconds": float(seconds[index]),
            "peak": levels.decibels(index),
            "measured": int(levels.measured[index]),
            "examples": [],
        }
        for index, label in enumerate(catalogue.classes)
    ]
    for example in examples:
        class_index = catalogue.class_indices[example.event]
        classes[class_index]["examples"].append(_example_data(catalogue, example))
    return classes


def _example_data(catalogue: Catalogue, example: Example) -> dict[str, Any]:
    recording = catalogue.recordings[catalogue.recording_indices[example.event]]
    onset = float(catalogue.onsets[example.event])
    start = recording.start
    return {
        "recording": recording.name,
        "onset": onset,
        "time": _time_text(start + timedelta(seconds=onset)) if start else None,
        "confidence": float(catalogue.confidences[example.event]),
        "sound": data_url("audio/mpeg", example.sound) if example.sound else None,
    }
