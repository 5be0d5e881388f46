"""Joining runs of one recipe into one model, which averages their logits.

Runs on different scenes are wrong in different places, so their average gives fewer wrong rows.
They share the frozen encoder, which is most of the work.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import harken
from harken.convert.quantise import steadiness_check
from harken.convert.writing import write_model
from harken.model.description import Description
from harken.model.folder import WEIGHTS_FILE, read_description
from harken.model.weights import Weights, load_network, prefixed, read_weights, under, without


def join(runs: Sequence[Path], output: Path) -> None:
    """Write the committee of some model folders. It has the last one's rules and provenance."""
    last = read_description(runs[-1])
    architecture = last.read_architecture(runs[-1])
    settings = architecture.network.model_dump()
    settings["context"]["members"] = len(runs)
    description = Description.of(
        architecture.encoder,
        type(architecture.network).model_validate(settings),
        last.classes,
        postprocessing=last.postprocessing,
        provenance=last.provenance,
    )
    members = [read_weights(run / WEIGHTS_FILE) for run in runs]
    network = load_network(description, _joined(members), output)
    check = steadiness_check([harken.EXAMPLE])
    write_model(output, network, description, "int8", check, harken.EXAMPLE)


def _joined(members: Sequence[Weights]) -> Weights:
    weights = without("context.", members[0])
    for index, member in enumerate(members):
        weights |= prefixed(f"context.{index}.", _context_after(members[0], member))
    heads = [under("detection_head.", member) for member in members]
    weights["detection_head.weight"] = np.hstack([head["weight"] for head in heads])
    weights["detection_head.bias"] = np.mean([head["bias"] for head in heads], axis=0)
    return weights


def _context_after(shared: Weights, member: Weights) -> Weights:
    """A member's context network, changed to take the features that another's norms give."""
    gain = _norms(member, "weight") / _norms(shared, "weight")
    shift = _norms(member, "bias") - gain * _norms(shared, "bias")
    context = under("context.", member)
    projection = context["projection.weight"]
    context["projection.weight"] = projection * gain
    context["projection.bias"] = context["projection.bias"] + projection @ shift
    return context


def _norms(weights: Weights, kind: str) -> np.ndarray:
    """The gains or the biases of all tapped layers' norms, side by side."""
    norms = under("pool.norms.", weights)
    return np.concatenate([norms[name] for name in sorted(norms) if name.endswith(kind)])
