"""Watching a run: a progress bar, log lines and TensorBoard."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import SummaryWriter

from harken.terminal import progress_bar
from harken.training.recipe.settings import Stage

log = logging.getLogger(__name__)

Entry = dict[str, Any]
_POINTS_PER_STAGE = 100
_SECONDS_BETWEEN_LINES = 60


class Monitor:
    """Adds to `history`, which checkpoints keep. With no folder, as on all ranks but the first, it stays silent."""

    def __init__(self, history: list[Entry], folder: Path | None) -> None:
        self._history, self._writer = history, None
        if folder:
            # Written afresh from the history, so that steps lost with an interrupted run do not show twice.
            for stale in folder.glob("events.out.tfevents.*"):
                stale.unlink()
            self._writer = SummaryWriter(str(folder), flush_secs=10, write_to_disk=True)
            for entry in history:
                self._write(entry)

    @contextmanager
    def watching(self, stage: Stage, done: int) -> Iterator[None]:
        self._stage, self._latest, self._said_at = stage, "", time.monotonic()
        self._recent: dict[str, list[float]] = defaultdict(list)
        self._bar = progress_bar(shown=self._writer is not None)
        with self._bar:
            self._task = self._bar.add_task(stage.name, total=stage.steps, completed=done)
            yield

    def note(
        self, step: int, losses: dict[str, float], validation: dict[str, float] | None
    ) -> None:
        """`validation` is None on a step that was not validated."""
        stage = self._stage
        for name, value in losses.items():
            if (
                value or name in self._recent
            ):  # A loss with no weight or no data is not worth showing.
                self._recent[name].append(value)
        means = {name: float(np.mean(values)) for name, values in self._recent.items()}
        self._latest = _listed(validation) if validation else self._latest
        self._bar.update(
            self._task,
            completed=step,
            description=f"{stage.name}: {_listed(means)} | {self._latest}".rstrip("| "),
        )
        if validation is not None or step % -(-stage.steps // _POINTS_PER_STAGE) == 0:
            self._history.append(
                {"stage": stage.name, "step": step, "losses": means, "validation": validation or {}}
            )
            self._write(self._history[-1])
            self._recent.clear()
        if validation is not None or (
            self._bar.disable and time.monotonic() - self._said_at > _SECONDS_BETWEEN_LINES
        ):
            log.info(
                "%s %d/%d: %s", stage.name, step, stage.steps, _listed(means | (validation or {}))
            )
            self._said_at = time.monotonic()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write(self, entry: Entry) -> None:
        for name, value in (entry["losses"] | entry["validation"]).items():
            if self._writer:
                self._writer.add_scalar(
                    f"{entry['stage']}/{name.replace(' ', '_')}", value, entry["step"]
                )


def _listed(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
