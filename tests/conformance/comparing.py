"""What the comparisons with the published code share."""

import numpy as np
import torch

from harken.convert.importing import describe
from harken.detection.detector import Detector
from harken.model.weights import load_network


def network_of(detector):
    return load_network(describe(detector, "seeded"), detector.weights, "seeded")


def outputs_of(**modules):
    """A dictionary that fills with each module's output for the first clip."""
    outputs = {}

    def watch(name, module):
        module.register_forward_hook(lambda _, inputs, output: outputs.update({name: output[0]}))

    for name, module in modules.items():
        watch(name, module)
    return outputs


def imported(cli, folder, kind, checkpoint, *options):
    """The model that `harken import` makes of a checkpoint's contents, in float32."""
    path = folder / "checkpoint.pt"
    torch.save(checkpoint, path)
    model = folder / "model"
    outcome = cli("import", kind, path, "--output", model, "--precision", "float32", *options)
    assert outcome.status == 0, outcome.err
    return model


def detected(cli, model, audio, engine):
    """The (classes, frames) scores that `harken detect` writes, without post-processing."""
    folder = audio.parent / engine
    options = ("--engine", engine, "--postprocess", "none", "--scores", folder)
    assert cli("detect", audio, "--model", model, *options).status == 0
    return np.loadtxt(folder / f"{audio.stem}.tsv", skiprows=1)[:, 2:].T


def detector_giving(description, frame_scores, clip_scores=None):
    """A model's post-processing, on given scores."""

    class Engine:
        outputs = ("frame_scores", "clip_scores")

        def run(self, window, outputs):
            return {"frame_scores": frame_scores, "clip_scores": clip_scores}

    return Detector.of(Engine(), description)
