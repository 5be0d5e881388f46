"""Events from audio that is still arriving."""

import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harken.audio import Mono, Samples
from harken.events import Event, Onset
from harken.model.timing import Timing

# A sound is announced once it has lasted this many frames, as the very last ones have no context after them.
_FRAMES_TO_BE_SURE = 3
_BLOCKS_AHEAD = 64


def with_onsets(
    mono: Mono,
    timing: Timing,
    hop: float,
    ended: Callable[[Mono], Iterator[Event]],
    look: Callable[[Samples], list[Event]],
) -> Iterator[Event | Onset]:
    """The events that `ended` finds, and every `hop` seconds the sounds that a `look` at the latest audio finds begun.

    An event waits for every window that covers it, so that it equals the one from the whole file. An onset cannot
    wait for that, so the event that follows may move it or not come at all.
    """
    inbox: queue.Queue[tuple[int, Samples] | None] = queue.Queue(_BLOCKS_AHEAD)
    found: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def find_events() -> None:
        # On a thread, as it asks for a window's worth of audio at a time, and onsets must not wait for that.
        pieces = iter(inbox.get, None)
        try:
            for event in ended(Mono(mono.name, pieces)):
                found.put(event)
        finally:
            for _ in pieces:  # After a failure, so that the reader is never left waiting.
                failed.append(True)

    def passed_on() -> Iterator[tuple[int, Samples]]:
        for piece in mono.pieces:
            if failed:
                return
            inbox.put(piece)
            yield piece

    failed: list[bool] = []
    with ThreadPoolExecutor(1) as thread:
        finding = thread.submit(find_events)
        try:
            for onsets in _onsets(
                Mono(mono.name, passed_on()).at(timing.sample_rate), timing, hop, look
            ):
                yield from onsets
                while not found.empty():
                    yield found.get()
        finally:
            inbox.put(None)
        finding.result()
    while not found.empty():
        yield found.get()


def _onsets(
    blocks: Iterator[Samples], timing: Timing, hop: float, look: Callable[[Samples], list[Event]]
) -> Iterator[list[Onset]]:
    rate, step = timing.sample_rate, max(timing.frame, round(hop * timing.sample_rate))
    held, looked = (
        np.zeros(0, np.float32),
        0,
    )  # `held` ends with the samples that have not been looked at.
    unseen = 0
    heard_until: dict[str, float] = {}
    for block in blocks:
        held, unseen = np.concatenate([held, block]), unseen + len(block)
        while unseen >= step:
            unseen, looked = unseen - step, looked + step
            latest = held[: len(held) - unseen][-timing.window :]
            start, onsets = (looked - len(latest)) / rate, []
            for event in look(latest):
                onset, offset = start + event.onset, start + event.offset
                recent = (
                    offset > (looked - 2 * step) / rate - _FRAMES_TO_BE_SURE * timing.frame_seconds
                )
                if recent and offset - onset > (_FRAMES_TO_BE_SURE - 0.5) * timing.frame_seconds:
                    if onset > heard_until.get(event.label, -1):
                        onsets.append(Onset(event.label, onset, event.confidence))
                    heard_until[event.label] = max(offset, heard_until.get(event.label, 0))
            yield onsets
        held = held[-(timing.window + unseen) :]
