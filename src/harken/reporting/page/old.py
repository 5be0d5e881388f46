"""A timeline as one HTML file that needs nothing else."""

import base64
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from harken.files import replacing
from harken.reporting.timeline import Bytes, Timeline

_PARTS = Path(__file__).parent
_TILE_COLUMNS = 4096
# From silence to the loudest sound.
_INKS = ((13, 16, 33), (52, 36, 110), (150, 50, 120), (238, 110, 70), (253, 235, 170))
PALETTE = np.stack(
    [
        np.interp(np.arange(256), np.linspace(0, 255, len(_INKS)), ink)
        for ink in zip(*_INKS, strict=True)
    ],
    axis=1,
).astype(np.uint8)
COLOURS = ("#2f6fd0", "#d9622b", "#23926a", "#b0479b", "#b58a00", "#1598b0", "#cf4156", "#6d5bd0")


def write_page(timeline: Timeline, path: Path) -> None:
    data = {
        "name": timeline.name,
        "duration": timeline.duration,
        "frame": timeline.frame,
        "column": timeline.column,
        "highest": timeline.highest_frequency,
        "slowed": timeline.slowed,
        "hidden": timeline.hidden_lanes,
        "hasReference": timeline.has_reference,
        "lanes": [
            {
                "label": lane.label,
                "colour": COLOURS[index % len(COLOURS)],
                "threshold": lane.threshold,
                "scores": _text(lane.scores.tobytes()),
                "events": [
                    [round(each.onset, 6), round(each.offset, 6), round(each.confidence, 3)]
                    for each in lane.events
                ],
                "reference": [[each.onset, each.offset] for each in lane.reference],
            }
            for index, lane in enumerate(timeline.lanes)
        ],
        "tiles": [
            _tile(timeline.spectrogram[:, start : start + _TILE_COLUMNS])
            for start in range(0, timeline.spectrogram.shape[1], _TILE_COLUMNS)
        ],
        "audio": _text(timeline.mp3),
    }
    page, style, script = (
        (_PARTS / name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "old.script")
    )
    before, after = page.replace("/*style*/", style).replace("/*script*/", script).split("/*data*/")
    with replacing(path) as draft:
        # With no "<" in the data, no name can end its script element.
        draft.write_text(
            before + json.dumps(data, separators=(",", ":")).replace("<", "\\u003c") + after,
            encoding="utf-8",
        )


def _tile(levels: Bytes) -> str:
    file = io.BytesIO()
    Image.fromarray(PALETTE[levels[::-1]]).save(file, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{_text(file.getvalue())}"


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
