"""Writing a torch network as a model folder, and an encoder as a folder to train from."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from harken.audio import Samples
from harken.convert.export import export_graph
from harken.convert.quantise import QuantisationCheck, quantise_checked
from harken.detection.detector import Detector
from harken.detection.engines.onnx import OnnxEngine
from harken.model.description import Description, EncoderDescription, Precision
from harken.model.folder import (
    DESCRIPTION_FILE,
    ENCODER_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    writing_model,
)
from harken.model.weights import write_weights

log = logging.getLogger(__name__)


def write_model(
    folder: Path,
    network: nn.Module,
    description: Description,
    precision: Precision,
    check: QuantisationCheck,
    probe: Samples | Path,
    finish: Callable[[Detector], Description] | None = None,
    overwrite: bool = False,
) -> Description:
    """Export a network and store it, in int8 as far as `check` allows.

    `probe` is typical audio, as a file or at the model's rate. `finish` is given the model as users
    will run it, and returns the description to store.
    """
    threads = torch.get_num_threads()
    with writing_model(folder, overwrite) as draft:
        write_weights(draft / WEIGHTS_FILE, network.cpu().state_dict())
        log.info("Exporting to ONNX")
        graph = draft / GRAPH_FILE
        export_graph(network, description.timing.window, graph)
        description = quantise_checked(graph, description, precision, check, probe, threads)
        if finish:
            description = finish(Detector.of(OnnxEngine(graph, threads), description))
        description.write(draft / DESCRIPTION_FILE)
    log.info("Wrote %s", folder)
    return description


def write_encoder(
    folder: Path,
    weights: Mapping[str, Any],
    description: EncoderDescription,
    overwrite: bool = False,
) -> None:
    """The encoder's weights are under `encoder.`, and any context network's under `context.`."""
    with writing_model(folder, overwrite) as draft:
        write_weights(draft / WEIGHTS_FILE, weights)
        description.write(draft / ENCODER_FILE)
