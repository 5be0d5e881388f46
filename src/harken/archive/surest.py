"""The surest events of each class, over many recordings."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable

from harken.archive.jobs import Job
from harken.events import Event, in_time_order


class Surest:
    """Holds `count` events of each class. Of equally sure events, the earlier ones stay."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._falling_numbers = itertools.count(0, -1)
        # For each class, a heap with the event that would go next on top.
        self._heaps: dict[str, list[tuple[float, int, Job, Event]]] = defaultdict(list)

    def add(self, job: Job, events: Iterable[Event]) -> None:
        for event in events:
            heap = self._heaps[event.label]
            heapq.heappush(heap, (event.confidence, next(self._falling_numbers), job, event))
            if len(heap) > self._count:
                heapq.heappop(heap)

    def by_recording(self) -> dict[Job, list[Event]]:
        """The events that are held, in order of onset. A recording with none is left out."""
        kept: dict[Job, list[Event]] = defaultdict(list)
        for _, _, job, event in itertools.chain.from_iterable(self._heaps.values()):
            kept[job].append(event)
        return {job: in_time_order(events) for job, events in kept.items()}
