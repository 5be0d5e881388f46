"""A timeline as one HTML page."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from harken.events import Event
from harken.labels.detected import Detected, WriterOptions
from harken.labels.formats import FORMATS, FormatName, subtitles
from harken.labels.tables.cells import format_text, one_line
from harken.reporting.page import base64_text, data_url, offline_page
from harken.reporting.palette import class_colour
from harken.reporting.spectrogram import Levels, jpeg, thinned
from harken.reporting.timeline.content import Timeline
from harken.reporting.timeline.lanes import Lane
from harken.reporting.timeline.sweep import Span

_STATIC = Path(__file__).parent / "static"
# Phones refuse much wider images.
_TILE_COLUMNS = 4096
# Each layer of the spectrogram has this many times fewer columns, down to a phone's width or so.
_COARSER = 6
_COARSEST_COLUMNS = 1500


def timeline_page(timeline: Timeline, channel: int | None) -> str:
    recording = Detected(
        timeline.name,
        events=[],
        duration=timeline.duration,
        channel=channel,
        highest_frequency=timeline.heard_frequency,
    )
    alphabet = sorted(lane.label for lane in timeline.lanes)
    lanes = [
        {
            "colour": class_colour(index),
            # Browsers sort text in another way than `harken detect` does.
            "alphabetical": alphabet.index(lane.label),
            **_lane_data(lane, timeline.frame_seconds),
            **_lane_spellings(lane, recording),
        }
        for index, lane in enumerate(timeline.lanes)
    ]
    packed_lanes = gzip.compress(json.dumps(lanes, separators=(",", ":")).encode(), 4, mtime=0)
    data = {
        "name": timeline.name,
        "duration": timeline.duration,
        "frameSeconds": timeline.frame_seconds,
        "hasReference": timeline.has_reference,
        "lanes": base64_text(packed_lanes),
        "layers": _spectrogram_layers(timeline.spectrogram, timeline.column_seconds),
        "highestFrequency": timeline.highest_frequency,
        "audio": base64_text(timeline.mp3),
        "slowed": timeline.slowed,
        "saving": _saving_data(recording, timeline.model),
    }
    return offline_page(_STATIC, timeline.name, data)


def _spectrogram_layers(levels: Levels, column_seconds: float) -> list[dict[str, Any]]:
    """The spectrogram, and ever coarser copies. Shrunk by a browser, it would lose clicks."""
    layers = []
    while True:
        columns = levels.shape[1]
        tiles = [
            data_url("image/jpeg", jpeg(levels[:, first : first + _TILE_COLUMNS]))
            for first in range(0, columns, _TILE_COLUMNS)
        ]
        layers.append({"tiles": tiles, "columnSeconds": column_seconds})
        if columns <= _COARSEST_COLUMNS:
            return layers
        levels, group = thinned(levels, columns // _COARSER)
        column_seconds *= group


def _lane_data(lane: Lane, frame_seconds: float) -> dict[str, Any]:
    frames = np.round(lane.times / frame_seconds).astype(int)
    return {
        "label": lane.label,
        "threshold": lane.threshold,
        "alwaysShown": lane.always_shown,
        "levels": lane.levels.tolist(),
        "framesApart": np.diff(frames, prepend=0).tolist(),  # These compress better than times.
        "spans": [_span_data(span) for span in lane.spans],
        "reference": [(event.onset, event.offset) for event in lane.reference],
    }


def _span_data(span: Span) -> list[Any]:
    # Rounded as in `harken detect`'s files, because JavaScript rounds a half the other way.
    onset = round(span.event.onset, 6)
    offset = round(span.event.offset, 6)
    confidence = round(span.event.confidence, 3)
    return [onset, offset, confidence, span.outcome, span.first_step, span.last_step]


def _saving_data(recording: Detected, model: str) -> dict[str, Any]:
    """What saving.js needs besides the events. The page may be shared, so it holds no path."""
    formats = {
        name: {"suffix": writer.suffix, "empty": _written(name, [])}
        for name, writer in FORMATS.items()
    }
    return {
        "formats": formats,
        "stem": Path(recording.name).stem,
        "name": {"tsv": format_text(recording.name), "csv": format_text(recording.name, ",")},
        "channel": recording.channel or 1,
        "heardFrequency": recording.highest_frequency,
        "model": f"harken {model}",
        "shortestCue": subtitles.SHORTEST_CUE,
        "shortestGap": subtitles.SHORTEST_GAP,
    }


def _lane_spellings(lane: Lane, recording: Detected) -> dict[str, Any]:
    """How each format writes the lane's class, so that the page need not know their escapes."""
    sample = [Event(lane.label, 0, 1)]
    detections = (span.event for span in lane.spans if span.outcome != "miss")
    spellings = {
        "tsv": format_text(lane.label),
        "csv": format_text(lane.label, ","),
        "raven": format_text(one_line(lane.label)),
        "audacity": _written("audacity", sample).removesuffix("\n").split("\t", 2)[-1],
        "srt": _written("srt", sample).splitlines()[2],
        "vtt": _written("vtt", sample).splitlines()[-1],
    }
    return {"spellings": spellings, "band": recording.band_of(next(detections, sample[0]))}


def _written(format: FormatName, events: list[Event]) -> str:
    return "".join(FORMATS[format].write([Detected("", events)], WriterOptions()))
