"""A batch's gradients, added up over micro-batches and processes."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning_fabric import Fabric

from harken.training.data.batches import Batch
from harken.training.launch import seed_torch
from harken.training.objectives.base import Losses, Objective
from harken.training.step.memory import examples_that_fit

log = logging.getLogger(__name__)


class Accumulator:
    """Runs the network on as many of a batch's examples at a time as fit into memory.

    Every process shifts and mixes the whole batch alike, and then takes its own rows of it. Each
    loss is divided by what is known in the whole batch, so the parts add up to the batch's loss.
    """

    def __init__(
        self,
        fabric: Fabric,
        objective: Objective,
        model: Any,
        autocast: Callable[[], torch.autocast],
        micro_batch: int | None = None,
    ) -> None:
        """`model` is the objective as Fabric has wrapped it. `micro_batch` is chosen if None."""
        self._fabric = fabric
        self._objective = objective
        self._model = model
        self._autocast = autocast
        self.micro_batch = micro_batch
        # Other processes could not follow, as they wait for this one's gradients.
        self._may_shrink = micro_batch is None and fabric.world_size == 1

    def backward(self, batch: Batch, step: int, seed: Sequence[int]) -> Losses:
        """Leave the whole batch's gradients in the parameters, and return its losses."""
        if self.micro_batch is None:
            self._divide(batch, self._fitting(batch, step))
        while True:
            try:
                return self._accumulate(batch, step, seed)
            except torch.OutOfMemoryError:
                if not self._may_shrink or self.micro_batch == 1:
                    raise
            # Only now, as the error held on to the activations.
            assert self.micro_batch
            self._objective.zero_grad()
            self._divide(batch, self.micro_batch // 2)

    def _accumulate(self, batch: Batch, step: int, seed: Sequence[int]) -> Losses:
        fabric = self._fabric
        seed_torch(*seed)
        with self._autocast():
            prepared = self._objective.prepare(batch)
        if fabric.world_size > 1:
            seed_torch(*seed, fabric.global_rank)  # Each process draws its own dropout.

        assert self.micro_batch
        own = deal(len(batch.inputs), self.micro_batch, fabric.global_rank, fabric.world_size)
        # With more processes than examples, the spare ones still have to exchange gradients.
        weight = 1 if own else 0
        own = own or [slice(1)]
        parts = []
        for rows in own:
            with fabric.no_backward_sync(self._model, enabled=rows != own[-1]):
                with self._autocast():
                    losses = self._model(prepared, step, rows)
                values = weight * torch.stack(list(losses.values()))
                # The processes' gradients are averaged, where their sum is wanted.
                fabric.backward(fabric.world_size * values.sum())
            parts.append(values.detach())

        totals = torch.stack(parts).sum(dim=0)
        if fabric.world_size > 1:
            torch.distributed.all_reduce(totals)
        return dict(zip(losses, totals, strict=True))

    def _fitting(self, batch: Batch, step: int) -> int:
        if len(batch.inputs) <= self._fabric.world_size:
            return 1
        with self._autocast():
            prepared = self._objective.prepare(batch)

        def forward(examples: int) -> None:
            with self._autocast():
                self._objective(prepared, step, slice(examples))

        try:
            return examples_that_fit(self._objective, forward, self._fabric.device)
        except torch.OutOfMemoryError:
            return 1

    def _divide(self, batch: Batch, most: int) -> None:
        """Choose the micro-batch that divides a process's examples evenly, within a limit."""
        examples = math.ceil(len(batch.inputs) / self._fabric.world_size)
        parts = math.ceil(examples / most)
        self.micro_batch = math.ceil(examples / parts)
        if parts > 1:
            log.info("Taking %d examples at a time, to fit into memory", self.micro_batch)


def deal(examples: int, micro_batch: int, rank: int = 0, processes: int = 1) -> list[slice]:
    """The rows of each of a process's micro-batches.

    They are dealt in turn, so that each micro-batch has its share of each stream.
    """
    own = range(rank, examples, processes)
    count = math.ceil(len(own) / micro_batch)
    return [slice(first, None, processes * count) for first in own[:count]]
