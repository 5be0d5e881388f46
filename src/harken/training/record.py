"""The folder `training/` beside a model: its run's record, and an unfinished run's work."""

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from harken.errors import OutputError, TrainingError
from harken.outputs import RECORDS, Output
from harken.reporting.plots import plot_history
from harken.training.monitor import TENSORBOARD_FILES, Entry
from harken.training.recipe.files import to_table
from harken.training.recipe.settings import Recipe

RECORD_FOLDER = "training"

_RECIPE = "recipe.toml"
_REPORT = "report.txt"
_HISTORY = "history.json"
_CURVES = "curves.png"
_TENSORBOARD = "tensorboard/events.out.tfevents.harken"
_RECORD_FILES = (_RECIPE, _REPORT, _HISTORY, _CURVES, _TENSORBOARD)

# Under the work folder. Nothing else there is ever removed.
_CHECKPOINTS = ("checkpoint.pt", "checkpoint-[0-9].pt", "checkpoint-[0-9][0-9].pt")
_CACHED_FILES = ("audio/*.f32", "teacher/*.f16", "features/*/*.npy", "**/.*.part")


@dataclass(frozen=True)
class RunRecord:
    """A run writes only under `unfinished/` until its model is complete.

    So an earlier model and its record stay whole, however early a new run is stopped.
    """

    folder: Path
    overwrite: bool = False

    @property
    def work(self) -> Path:
        return self.folder / "unfinished"

    def checkpoint(self, network: int = 0) -> Path:
        """Each of a run's networks has its own."""
        return self.work / (f"checkpoint-{network}.pt" if network else "checkpoint.pt")

    def tensorboard(self, network: int = 0) -> Path:
        return self.work / "tensorboard" / (str(network) if network else "")

    def check(self) -> None:
        """Refuse at once what would be refused at the end of the run."""
        for folder in (self.folder, self.work):
            if folder.exists() and not folder.is_dir():
                raise OutputError(f"{folder}: is a file, and training needs a folder of that name")
        for name in _RECORD_FILES:
            self._output(name).check()
        self._claim.check()

    def claim(self, recipe: Recipe, identity: str) -> None:
        """Take over the work folder. A checkpoint stays only if its run had the same identity."""
        noted = self._claim.record() or {}
        if noted.get("identity") == identity:
            return
        if self.checkpoint().exists() and not self.overwrite:
            raise TrainingError(
                f"{self.work}: holds a run with other settings or data; "
                "repeat its command to resume it, or pass `overwrite=True` to start again"
            )
        self._remove(*_CHECKPOINTS, "features/*/*.npy")
        self._claim.write(_as_toml(recipe), {"identity": identity})

    def publish(self, recipe: Recipe, history: list[Entry], report: str) -> None:
        """Write the record of a run whose model is in place."""
        self._output(_RECIPE).write(_as_toml(recipe))
        self._output(_REPORT).write(report)
        self._output(_HISTORY).write(json.dumps(history) + "\n")
        plot_history(history, self._output(_CURVES))
        # A log is a series of records, so those of several networks can be joined.
        logs = sorted(self.tensorboard().glob(f"**/{TENSORBOARD_FILES}"))
        with self._output(_TENSORBOARD).writing() as draft:
            draft.write_bytes(b"".join(log.read_bytes() for log in logs))

    def remove_work(self) -> None:
        self._remove(*_CHECKPOINTS)
        self._claim.remove()
        self._remove(*_CACHED_FILES, f"tensorboard/**/{TENSORBOARD_FILES}")
        for folder in sorted(self.work.glob("**/"), reverse=True):
            with contextlib.suppress(OSError):  # It holds something that is not the run's.
                folder.rmdir()

    def _remove(self, *patterns: str) -> None:
        for pattern in patterns:
            for file in list(self.work.glob(pattern)):
                file.unlink()

    def _output(self, name: str) -> Output:
        # All notes lie in one place, as TensorBoard would take a note for a file of its own.
        note = self.folder / RECORDS / name.partition("/")[0]
        return Output(self.folder / name, self.overwrite, record_path=note)

    @property
    def _claim(self) -> Output:
        """The unfinished run's recipe, with its identity noted."""
        return Output(self.work / _RECIPE, self.overwrite)


def _as_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(to_table(recipe))
