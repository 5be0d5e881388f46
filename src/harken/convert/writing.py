"""Writing model folders and encoder folders."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from harken.audio import Audio
from harken.convert import quantise
from harken.convert.export import export_graph
from harken.detection.detector import Detector
from harken.detection.engines import OnnxEngine
from harken.detection.model import (
    DESCRIPTION_FILE,
    ENCODER_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    Description,
    EncoderDescription,
    Precision,
)

log = logging.getLogger(__name__)


def write_model(
    folder: Path,
    network: nn.Module,
    description: Description,
    precision: Precision,
    trial: quantise.Trial,
    probe: Audio,
) -> Description:
    """Export a network and store it, in int8 as far as `trial` allows. `probe` is typical audio."""
    with _staging(folder) as staging:
        _write_weights(network.state_dict(), staging)
        log.info("Exporting to ONNX")
        export_graph(network.cpu(), description.timing.window, staging / GRAPH_FILE)
        if precision != "float32":
            description = _try_int8(staging / GRAPH_FILE, description, precision == "int8", trial, probe)
        description.write(staging / DESCRIPTION_FILE)
    return description


def write_encoder(folder: Path, weights: Mapping[str, Tensor], description: EncoderDescription) -> None:
    with _staging(folder) as staging:
        _write_weights(weights, staging)
        description.write(staging / ENCODER_FILE)


def _try_int8(graph: Path, description: Description, forced: bool, trial: quantise.Trial, probe: Audio) -> Description:
    judge = trial(Detector.of(OnnxEngine(graph), description))
    rival = graph.with_name("int8.onnx")
    precision = "float32"
    for quantised, layers in quantise.attempts(graph, rival, probe, description.timing):
        verdict = judge(Detector.of(OnnxEngine(rival), description))
        finding = f"{quantised} of {layers} layers in int8: {verdict.evidence}"
        log.info("%s", finding)
        if verdict.passed or forced:
            rival.replace(graph)
            precision = "int8" if quantised == layers else "mixed"
            break
    else:
        log.info("Keeping float32")
    provenance = description.provenance | {"int8_check": finding}
    return description.model_copy(update={"precision": precision, "provenance": provenance})


def _write_weights(weights: Mapping[str, Tensor], folder: Path) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    # Not `save_file`, whose file only its owner can read.
    (folder / WEIGHTS_FILE).write_bytes(save(tensors))


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A place to assemble the files, so that an old model stays whole until the new one is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    # The descriptions go first and come back last: without one, no mixture of files passes for a model.
    names = (DESCRIPTION_FILE, ENCODER_FILE, GRAPH_FILE, WEIGHTS_FILE)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        yield Path(staging)
        for name in names:
            (folder / name).unlink(missing_ok=True)
        for name in reversed(names):
            if Path(staging, name).exists():
                Path(staging, name).replace(folder / name)
