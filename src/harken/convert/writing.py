"""Writing a torch network as a model folder, and an encoder as a folder to train from."""

import logging
from collections.abc import Mapping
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
    overwrite: bool = False,
) -> Description:
    """Export a network and store it, in int8 as far as `check` allows.

    `probe` is typical audio, as a file or at the model's rate.
    """
    with writing_model(folder, overwrite) as draft:
        detector = write_network(draft, network, description, precision, check, probe)
        description = detector.description
        description.write(draft / DESCRIPTION_FILE)
    log.info("Wrote %s", folder)
    return description


def write_network(
    folder: Path,
    network: nn.Module,
    description: Description,
    precision: Precision,
    check: QuantisationCheck,
    probe: Samples | Path,
) -> Detector:
    """Write the weights and the graph into a draft, and return the model as users will run it."""
    threads = torch.get_num_threads()
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder / WEIGHTS_FILE, network.cpu().state_dict())
    log.info("Exporting to ONNX")
    graph = folder / GRAPH_FILE
    export_graph(network, description.timing.window, graph)
    description = quantise_checked(graph, description, precision, check, probe, threads)
    return Detector.of(OnnxEngine(graph, threads), description)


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
