"""The processes and the device that a run trains on."""

import logging
import os

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from harken.detection.options import Device
from harken.errors import TrainingError
from harken.training.recipe.settings import Recipe


def launch(device: Device | None = None, threads: int | None = None) -> Fabric:
    """One process, or one of those that torchrun has started."""
    cuda = torch.cuda.is_available() and device != "cpu"
    if device == "cuda" and not cuda:
        raise TrainingError("cannot train on CUDA, as torch finds no GPU")
    if threads:
        torch.set_num_threads(threads)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    accelerator = "cuda" if cuda else "cpu"

    # The environment is named, or Fabric would take a SLURM or MPI job's tasks for our processes.
    processes = int(os.environ.get("WORLD_SIZE", "1"))
    if processes == 1 or "LOCAL_WORLD_SIZE" not in os.environ:
        return Fabric(accelerator=accelerator, devices=1, plugins=LightningEnvironment())
    on_this_machine = int(os.environ["LOCAL_WORLD_SIZE"])
    fabric = Fabric(
        accelerator=accelerator,
        devices=on_this_machine,
        num_nodes=processes // on_this_machine,
        strategy="ddp",
        plugins=TorchElasticEnvironment(),
    )
    fabric.launch()
    if not fabric.is_global_zero:
        logging.getLogger("harken").setLevel(logging.ERROR)
    return fabric


def uses_bfloat16(recipe: Recipe, device: str) -> bool:
    if recipe.precision != "auto":
        return recipe.precision == "bfloat16"
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def seed_torch(*keys: int) -> None:
    """Random state is never saved: it follows from the seed, the stage, the step and the rank."""
    sequence = np.random.SeedSequence([len(keys), *keys])
    torch.manual_seed(int(sequence.generate_state(1)[0]))
