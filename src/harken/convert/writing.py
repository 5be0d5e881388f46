"""Writing model folders and encoder folders."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from safetensors.torch import save
from torch import Tensor, nn

from harken.audio import Audio
from harken.convert import quantise
from harken.convert.export import export_graph
from harken.detection.detector import Detector
from harken.detection.engines.onnx import OnnxEngine
from harken.model.description import Description, EncoderDescription, Precision
from harken.model.folder import DESCRIPTION_FILE, ENCODER_FILE, GRAPH_FILE, WEIGHTS_FILE

log = logging.getLogger(__name__)


def write_model(
    folder: Path,
    network: nn.Module,
    description: Description,
    precision: Precision,
    trial: quantise.Trial,
    probe: Audio,
    finish: Callable[[Detector], Description] = lambda detector: detector.description,
) -> Description:
    """Export a network and store it, in int8 as far as `trial` allows. `probe` is typical audio.

    `finish` sees the model as users will run it, and gives the description to store.
    """
    with _staging(folder) as staging:
        _write_weights(network.state_dict(), staging)
        log.info("Exporting to ONNX")
        export_graph(network.cpu(), description.timing.window, staging / GRAPH_FILE)
        detector = Detector.of(OnnxEngine(staging / GRAPH_FILE), description)
        if precision != "float32":
            detector = _try_int8(staging / GRAPH_FILE, detector, precision == "int8", trial, probe)
        description = finish(detector)
        description.write(staging / DESCRIPTION_FILE)
    log.info("Wrote %s", folder)
    return description


def write_encoder(
    folder: Path, weights: Mapping[str, Tensor], description: EncoderDescription
) -> None:
    with _staging(folder) as staging:
        _write_weights(weights, staging)
        description.write(staging / ENCODER_FILE)


def _try_int8(
    graph: Path, exact: Detector, forced: bool, trial: quantise.Trial, probe: Audio
) -> Detector:
    judge, description = trial(exact), exact.description
    rival_graph, kept, precision = graph.with_name("int8.onnx"), exact, "float32"
    for quantised, layers in quantise.attempts(graph, rival_graph, probe, description.timing):
        rival = Detector.of(OnnxEngine(rival_graph), description)
        verdict = judge(rival)
        finding = f"{quantised} of {layers} layers in int8: {verdict.evidence}"
        log.info("%s", finding)
        if verdict.passed or forced:
            rival_graph.replace(graph)
            kept, precision = rival, "int8" if quantised == layers else "mixed"
            break
    else:
        log.info("Keeping float32")
    changes = {
        "precision": precision,
        "provenance": description.provenance | {"int8_check": finding},
    }
    return replace(kept, description=description.model_copy(update=changes))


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
    for abandoned in folder.glob(".writing-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".writing-") as staging:
        yield Path(staging)
        for name in names:
            (folder / name).unlink(missing_ok=True)
        for name in reversed(names):
            if Path(staging, name).exists():
                Path(staging, name).replace(folder / name)
