"""A small review, served on the loopback address by the test that asks for it."""

import http.client
import json
from urllib.parse import urlsplit

from support.audio import burst, write_audio

from harken.api.reviewing import ReviewOptions, reviewing
from harken.labels.checked_set import CheckedSet

RATE = 16_000
# Surest first.
CANDIDATES = [
    ("a.wav", 2.0, 2.5, "dog", 0.9),
    ("b.wav", 2.0, 2.5, "cat", 0.8),
    ("a.wav", 4.0, 4.5, "dog", 0.45),
    ("b.wav", 0.5, 1.0, "dog", 0.3),
]


def write_candidates(folder, rows=CANDIDATES):
    """Recordings in `audio`, unless they are there, and their events in `found.tsv`."""
    for name in {row[0] for row in rows}:
        if not (folder / "audio" / name).exists():
            write_audio(folder / "audio" / name, burst(6, 2, 2.5) + burst(6, 4, 4.5), RATE)
    lines = ["filename\tonset\toffset\tevent_label\tconfidence"]
    lines += ["\t".join(map(str, row)) for row in rows]
    (folder / "found.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def serve(folder, model=None, **options):
    """A block that gets the page's address. The decisions go to `checked`."""
    if model is None and "like" not in options:
        options["events"] = folder / "found.tsv"
    return reviewing([folder / "audio"], folder / "checked", model, ReviewOptions(**options))


def saved(folder):
    """The decisions that are on the disk."""
    marks = CheckedSet(folder / "checked").marks
    return [
        (mark.decision, mark.path.name, mark.event.label, mark.event.onset, mark.event.offset)
        for mark in marks
    ]


def request(url, method, target, body=None, headers=None):
    """The status and the text of the answer. `target` is sent as it is."""
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=60)
    try:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def call(url, name, **body):
    """Make one of the page's calls."""
    if name not in ("excerpt", "export"):
        body.setdefault("order", "surest")
    status, text = request(url, "POST", f"/api/{name}?{urlsplit(url).query}", json.dumps(body))
    assert status == 200, text
    return json.loads(text)


def accept(url, candidate, order="surest", **changes):
    box = {key: candidate[key] for key in ("label", "onset", "offset")} | changes
    return call(url, "accept", candidate=candidate["id"], box=box, order=order)
