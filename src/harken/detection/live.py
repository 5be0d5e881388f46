"""Announcing sounds as they begin, in audio that is still arriving."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harken.audio import Mono, Samples
from harken.events import Event, Onset
from harken.model.timing import Timing

# A sound is announced once it has lasted this many frames, as the very last ones have no context.
_FRAMES_TO_BE_SURE = 3
# How many pieces of audio the search for onsets may get ahead of the search for events.
_PIECES_AHEAD = 64

Piece = tuple[int, Samples]


def with_onsets(
    mono: Mono,
    timing: Timing,
    hop: float,
    find_events: Callable[[Mono], Iterator[Event]],
    detect_latest: Callable[[Samples], list[Event]],
) -> Iterator[Event | Onset]:
    """The recording's events, and every `hop` seconds the onsets in its latest window.

    An event waits for every window that covers it, so that it equals the one from the whole file.
    An onset cannot wait for that, so the event that follows may move it or not come at all.
    """
    inbox: queue.Queue[Piece | None] = queue.Queue(_PIECES_AHEAD)
    found: queue.SimpleQueue[Event] = queue.SimpleQueue()
    failed = threading.Event()

    def collect_events() -> None:
        # On a thread, as it asks for a whole window at a time, and onsets must not wait for that.
        pieces = iter(inbox.get, None)
        try:
            for event in find_events(Mono(mono.name, pieces)):
                found.put(event)
        finally:
            # Pieces are left only after a failure. Taking them keeps the reader from blocking.
            for _ in pieces:
                failed.set()

    def shared_pieces() -> Iterator[Piece]:
        for piece in mono.pieces:
            if failed.is_set():
                return
            inbox.put(piece)
            yield piece

    def events_so_far() -> Iterator[Event]:
        while not found.empty():
            yield found.get()

    blocks = Mono(mono.name, shared_pieces()).at(timing.sample_rate)
    with ThreadPoolExecutor(1) as thread:
        collecting = thread.submit(collect_events)
        try:
            for onsets in _onsets(blocks, timing, hop, detect_latest):
                yield from onsets
                yield from events_so_far()
        finally:
            inbox.put(None)
        collecting.result()
    yield from events_so_far()


def _onsets(
    blocks: Iterable[Samples],
    timing: Timing,
    hop: float,
    detect_latest: Callable[[Samples], list[Event]],
) -> Iterator[list[Onset]]:
    """For each hop, the sounds that have newly begun."""
    rate = timing.sample_rate
    step = max(timing.frame, round(hop * rate))
    margin = _FRAMES_TO_BE_SURE * timing.frame_seconds
    shortest = margin - timing.frame_seconds / 2  # Half a frame allows for rounding.
    heard_until: dict[str, float] = {}
    for end, latest in _latest_windows(blocks, timing.window, step):
        start = (end - len(latest)) / rate
        # What ended before this has had its chance in the last two hops.
        recent = (end - 2 * step) / rate - margin
        onsets = []
        for event in detect_latest(latest):
            onset = start + event.onset
            offset = start + event.offset
            if offset <= recent or offset - onset <= shortest:
                continue
            if onset > heard_until.get(event.label, -1):
                onsets.append(Onset(event.label, onset, event.confidence))
            heard_until[event.label] = max(offset, heard_until.get(event.label, 0))
        yield onsets


def _latest_windows(
    blocks: Iterable[Samples], window: int, step: int
) -> Iterator[tuple[int, Samples]]:
    """Every `step` samples: how many have passed, and the last `window` of them."""
    held = np.zeros(0, np.float32)
    passed = 0
    unseen = 0  # At the end of `held`.
    for block in blocks:
        held = np.concatenate([held, block])
        unseen += len(block)
        while unseen >= step:
            unseen -= step
            passed += step
            yield passed, held[: len(held) - unseen][-window:]
        held = held[-(window + unseen) :]
