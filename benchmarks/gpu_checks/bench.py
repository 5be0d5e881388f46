"""What the sections share: the device, the made-up data, and rows that may fail on their own."""

import gc
import tempfile
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from training.desed import write_miniature

import harken
from benchmarks.measuring import print_row
from harken.parallel import usable_cores
from harken.training.recipe.files import read_recipe

RECIPES = ("mat-sed", "mat-sed-paper", "dcase2024-baseline", "beats-crnn")
NOT_MEASURED = "-"

_SMALL_MAT_SED = {
    "network.context": {"width": 16, "heads": 1, "layers": 1},
    "network.fusion.step": 2.5,
    "stages.end-to-end.objective.fusion.step": 2.5,
}
_SMALL_CRNN = {"network.channels": [4] * 7, "network.gru_width": 8}


@dataclass
class Bench:
    work: Path
    small: bool
    recipes: Sequence[str]
    failures: int = 0

    @property
    def device(self) -> torch.device:
        return torch.device("cpu" if self.small else "cuda")

    @property
    def machine(self) -> str:
        processor = f"{usable_cores()} cores, torch {torch.__version__}"
        if self.small:
            return f"Narrow networks on {processor}"
        card = torch.cuda.get_device_properties(self.device)
        return f"{card.name} with {card.total_memory / 1e9:.0f} GB, {processor}"

    @cached_property
    def data(self) -> Path:
        return write_miniature(self.work / "data", full_size=not self.small)

    def new_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.work)

    def train(self, recipe: str, output: str, settings: Mapping[str, Any]) -> None:
        """A published recipe on the made-up data."""
        published = read_recipe(recipe)
        is_crnn = published.network.system == "crnn"
        shrunk: dict[str, Any] = {}
        if self.small:
            shrunk |= _SMALL_CRNN if is_crnn else _SMALL_MAT_SED
            for stage in published.stages:
                shrunk[f"stages.{stage.name}.batch"] = dict.fromkeys(stage.batch, 1)
        harken.train(
            output,
            recipe=recipe,
            data=self.data,
            encoder=self.data / ("beats.pt" if is_crnn else "passt.pt"),
            device=self.device.type,
            precision="float32",
            settings=shrunk | dict(settings),
        )

    def row(self, title: str, cells: Callable[..., Sequence[object]], *arguments: object) -> None:
        """Print a table's row. If it fails, say why and go on to the next."""
        try:
            print_row(title, *cells(*arguments))
        except Exception:
            traceback.print_exc()
            print_row(title, "FAILED")
            self.failures += 1

    def reset_peak(self) -> None:
        gc.collect()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def peak(self) -> str:
        """The most memory that torch has taken from the GPU since the reset."""
        if self.device.type != "cuda":
            return NOT_MEASURED
        return f"{torch.cuda.max_memory_reserved() / 1e9:.1f} GB"

    def wait(self) -> None:
        """Until the device has done its queued work."""
        if self.device.type == "cuda":
            torch.cuda.synchronize()
