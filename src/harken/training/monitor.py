"""Watching a run: a progress bar, log lines and TensorBoard."""

import logging
import math
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.progress import Progress
from tensorboardX import SummaryWriter

from harken.terminal import progress_bar
from harken.training.recipe.stages import Stage

log = logging.getLogger(__name__)

# A point of a run's history: `stage`, `step`, and the `losses` and `validation` figures by name.
Entry = dict[str, Any]
Figures = dict[str, float]

TENSORBOARD_FILES = "events.out.tfevents.*"

_POINTS_PER_STAGE = 100
_SECONDS_BETWEEN_LINES = 60


class Monitor:
    """Adds to `history`, which checkpoints keep. Only the first of several processes is `shown`."""

    def __init__(self, history: list[Entry], tensorboard: Path | None, shown: bool) -> None:
        self._history = history
        self._shown = shown
        self._writer = None
        if tensorboard and shown:
            # Written afresh, so that the steps lost with an interrupted run do not show twice.
            for stale in tensorboard.glob(TENSORBOARD_FILES):
                stale.unlink()
            self._writer = SummaryWriter(str(tensorboard), flush_secs=10, write_to_disk=True)
            for entry in history:
                self._write(entry)

    @contextmanager
    def watching(self, stage: Stage, steps_done: int) -> Iterator["StageMonitor"]:
        with progress_bar(self._shown) as bar:
            yield StageMonitor(stage, steps_done, bar, self._add)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _add(self, entry: Entry) -> None:
        self._history.append(entry)
        self._write(entry)

    def _write(self, entry: Entry) -> None:
        if self._writer is None:
            return
        for name, value in (entry["losses"] | entry["validation"]).items():
            tag = f"{entry['stage']}/{name.replace(' ', '_')}"
            self._writer.add_scalar(tag, value, entry["step"])


class StageMonitor:
    """Averages a stage's losses into about a hundred entries."""

    def __init__(
        self, stage: Stage, steps_done: int, bar: Progress, add: Callable[[Entry], None]
    ) -> None:
        self._stage = stage
        self._bar = bar
        self._task = bar.add_task(stage.name, total=stage.steps, completed=steps_done)
        self._add = add
        self._recent_losses: dict[str, list[float]] = defaultdict(list)
        self._latest_validation: Figures = {}
        self._logged_at = time.monotonic()

    def note(self, step: int, losses: Figures, validation: Figures | None) -> None:
        """`validation` is None on a step that was not validated."""
        stage = self._stage
        for name, value in losses.items():
            # A loss with no weight or no data is not worth showing.
            if value or name in self._recent_losses:
                self._recent_losses[name].append(value)
        means = {name: statistics.fmean(values) for name, values in self._recent_losses.items()}
        self._latest_validation = validation or self._latest_validation
        shown = " | ".join(map(_listed, filter(None, [means, self._latest_validation])))
        self._bar.update(self._task, completed=step, description=f"{stage.name}: {shown}")

        validated = validation is not None
        figures = validation or {}
        if validated or step % math.ceil(stage.steps / _POINTS_PER_STAGE) == 0:
            self._add({"stage": stage.name, "step": step, "losses": means, "validation": figures})
            self._recent_losses.clear()
        long_silent = time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LINES
        if validated or (self._bar.disable and long_silent):
            log.info("%s %d/%d: %s", stage.name, step, stage.steps, _listed(means | figures))
            self._logged_at = time.monotonic()


def _listed(figures: Figures) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
