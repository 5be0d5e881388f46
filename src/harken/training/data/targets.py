"""From what is known about an example to arrays over its frames and the model's classes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harken.events import Checked, Event, Floats, Scores, frame_targets
from harken.model.timing import Timing
from harken.training.data.crops import Example
from harken.training.recipe.data import TargetSettings

Flags = NDArray[np.bool_]

_ROUNDING = 1e-3  # In frames.
# In standard deviations. Further out, a bump's values would be denormal, which is slow.
_FAR = 8


class ExampleTargets(NamedTuple):
    frames: Floats  # (frames, classes)
    known: Flags  # (frames, classes)
    tags: Floats  # (classes,)
    tags_known: Flags  # (classes,)
    annotated: Flags  # (classes,)
    edges: Floats  # (frames, 2, classes), or (frames, 0, classes) for a network without them


@dataclass(frozen=True)
class TargetEncoder:
    classes: Sequence[str]
    timing: Timing
    settings: TargetSettings
    # An outside teacher's share of a target where there is a label too.
    teacher_weight: float = 0.0
    # Whether the network scores onsets and offsets.
    with_edges: bool = False

    def __call__(self, example: Example) -> ExampleTargets:
        annotated = self._flags(self.classes if example.annotated is None else example.annotated)
        events = [event for event in example.events or () if event.label in self.classes]
        frames = frame_targets(
            events,
            self.classes,
            self.timing.frames,
            self.timing.frame_seconds,
            nearest=self.settings.edges == "nearest",
            gap=self.settings.gap,
        )
        known = np.full(frames.shape, example.events is not None)
        if example.checked is not None:
            known = self._inside(example.checked) | self._with_neighbours(frames > 0)
        targets = ExampleTargets(
            frames=frames,
            known=known & annotated,
            tags=self._flags(example.tags or ()).astype(np.float32),
            tags_known=annotated & (example.tags is not None),
            annotated=annotated,
            edges=self._edges(events),
        )
        if example.teacher_scores is not None:
            return self._with_teacher(targets, example.teacher_scores)
        return targets

    def _edges(self, events: Sequence[Event]) -> Floats:
        """A narrow bump at each onset and at each offset."""
        frames = self.timing.frames
        edges = np.zeros((frames, 2 * self.with_edges, len(self.classes)), np.float32)
        middles = np.arange(frames, dtype=np.float32) + 0.5
        # A soft label's ends are those of a segment, and not of a sound.
        sure = [event for event in events if event.confidence == 1]
        for event in sure if self.with_edges else ():
            own = edges[:, :, self.classes.index(event.label)]
            for kind, seconds in enumerate((event.onset, event.offset)):
                place = seconds / self.timing.frame_seconds
                if not _ROUNDING < place < frames - _ROUNDING:
                    continue  # The window has cut the sound off there.
                distances = (middles - place) / self.settings.edge_spread
                bump = np.exp(-0.5 * np.minimum(distances**2, _FAR**2))
                np.maximum(own[:, kind], bump, out=own[:, kind])
        return edges

    def _flags(self, labels: Collection[str]) -> Flags:
        return np.array([label in labels for label in self.classes])

    def _inside(self, spans: Sequence[Checked]) -> Flags:
        """(frames, classes): flags the frames whose middle lies in a span of the class."""
        inside = np.zeros((self.timing.frames, len(self.classes)), bool)
        for span in spans:
            first = math.ceil(span.start / self.timing.frame_seconds - 0.5)
            stop = math.ceil(span.end / self.timing.frame_seconds - 0.5)
            inside[first:stop] |= self._flags(self.classes if span.label is None else [span.label])
        return inside

    def _with_neighbours(self, marked: Flags) -> Flags:
        """The marked frames and those next to them: a mark's ends say that the sound ends there."""
        known = marked.copy()
        for shift in range(1, max(1, self.settings.gap) + 1):
            known[shift:] |= marked[:-shift]
            known[:-shift] |= marked[shift:]
        return known

    def _with_teacher(self, targets: ExampleTargets, scores: Scores) -> ExampleTargets:
        """Take the teacher's scores where nothing is known, and blend them with the labels."""
        taught = self._flags(scores.classes)
        teacher = np.zeros_like(targets.frames)
        columns = [self.classes.index(label) for label in scores.classes]
        teacher[:, columns] = scores.values
        # A clip's tags rule a class out, whatever the teacher hears.
        ruled_out = targets.tags_known & (targets.tags == 0)
        teacher[:, ruled_out] = 0
        weights = np.where(targets.known, self.teacher_weight, 1) * taught  # (frames, classes)
        frames = weights * teacher + (1 - weights) * targets.frames
        edges = targets.edges.copy()
        if self.with_edges and scores.edges is not None:
            teacher_edges = np.zeros_like(edges)
            teacher_edges[:, :, columns] = scores.edges
            teacher_edges[:, :, ruled_out] = 0
            edges += weights[:, None] * (teacher_edges - edges)
        return targets._replace(
            edges=edges.clip(0, 1),
            frames=frames.clip(0, 1).astype(np.float32),
            known=targets.known | taught,
            annotated=targets.annotated | taught,
        )
