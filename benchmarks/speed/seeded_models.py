"""The published networks at full size, with seeded weights."""

from pathlib import Path

import torch

from benchmarks.speed.inputs import CONFORMANCE, seeded
from harken.convert.checkpoints import weights_of
from harken.convert.export import export_graph
from harken.convert.importing import describe
from harken.convert.published import audioset, mat_sed
from harken.convert.quantise import quantise_whole
from harken.model.description import Description
from harken.model.weights import Weights, load_network
from harken.networks.building import build_trainable
from harken.networks.settings import CrnnSettings

# Each network's checkpoint layout, and what converts it.
PUBLISHED = {
    "mat-sed": ("mat-sed", mat_sed.detector),
    "audioset": ("beats-strong", audioset.beats_strong),
    "audioset-small": ("frame-mn10", audioset.frame_mn),
}
DCASE_2024_CLASSES = 27


def published_weights(layout: str) -> Weights:
    return weights_of(seeded.tensors(CONFORMANCE / f"{layout}.layout.json"))


def seeded_network(name: str) -> tuple[torch.nn.Module, Description]:
    if name == "beats-crnn":
        return _interactive_network()
    layout, convert = PUBLISHED[name]
    detector = convert(published_weights(layout))
    description = describe(detector, name)
    return load_network(description, detector.weights, name), description


def model_folder(work: Path, name: str, precision: str) -> Path:
    """Every linear layer is in int8 or none is, as seeded weights could pass no accuracy check."""
    exact = work / f"{name}-float32"
    int8 = work / f"{name}-int8"
    if not (int8 / "model.json").exists():
        network, description = seeded_network(name)
        description.write(exact / "model.json")
        export_graph(network, description.timing.window, exact / "model.onnx")
        int8.mkdir(exist_ok=True)
        quantise_whole(exact / "model.onnx", int8 / "model.onnx")
        description.write(int8 / "model.json")
    return work / f"{name}-{precision}"


def _interactive_network() -> tuple[torch.nn.Module, Description]:
    beats = seeded_network("audioset")[0].encoder
    settings = CrnnSettings(exchanges=4)
    torch.manual_seed(0)
    network = build_trainable(beats.settings, settings, DCASE_2024_CLASSES)
    network.encoder.load_state_dict(beats.state_dict())
    for exchange in network.exchanges:
        # They start as zeros, which might be optimised away.
        exchange.to_rows.output.reset_parameters()
        exchange.to_tokens.output.reset_parameters()
    classes = [f"c{index}" for index in range(DCASE_2024_CLASSES)]
    return network.eval(), Description.of(beats.settings, settings, classes)
