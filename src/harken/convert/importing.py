"""Turning published checkpoints into folders of our own."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harken.convert import checkpoints
from harken.convert.pretrained import expecting, read_passt
from harken.convert.quantise import steadiness_trial
from harken.convert.writing import write_encoder, write_model
from harken.detection.model import EXAMPLE, Description, EncoderDescription, Precision, Timing
from harken.detection.torch_engine import load_strictly
from harken.errors import ModelError, UsageError
from harken.networks.encoders import Passt
from harken.networks.mat_sed import MatSed
from harken.networks.settings import ContextSettings, Fusion, MatSedSettings
from harken.postprocess.settings import Postprocessing, Rule

log = logging.getLogger(__name__)

# In the order of the authors' outputs, with their filters' lengths in seconds.
DESED_FILTERS = {
    "Alarm_bell_ringing": 0.32,
    "Blender": 1.28,
    "Cat": 0.32,
    "Dishes": 0.32,
    "Dog": 0.32,
    "Electric_shaver_toothbrush": 1.28,
    "Frying": 1.28,
    "Running_water": 1.28,
    "Speech": 0.32,
    "Vacuum_cleaner": 1.28,
}


def import_passt(checkpoint: Path, output: Path) -> None:
    passt = read_passt(checkpoint)
    load_strictly(Passt(passt.settings), checkpoints.under("encoder.", passt.weights), checkpoint)
    write_encoder(output, passt.weights, EncoderDescription(encoder=passt.settings, provenance=_origin(checkpoint)))
    log.info("Wrote an encoder. Train a detector on it with: harken train --encoder %s", output)


def import_mat_sed(checkpoint: Path, output: Path, precision: Precision, classes: Sequence[str] | None) -> None:
    published = checkpoints.read_checkpoint(checkpoint)
    network = mat_sed_network(published, checkpoint)
    encoder = network.encoder.settings
    if "mask_token" in published:
        weights = network.state_dict()
        trained = {name: weights[name] for name in weights if name.startswith(("encoder.", "context."))}
        write_encoder(output, trained, EncoderDescription(encoder=encoder, provenance=_origin(checkpoint)))
        log.warning(
            "%s is from the masked-reconstruction stage, so its heads are untrained and it cannot detect. "
            "Train on from its encoder and context network with: harken train --recipe mat-sed --encoder %s",
            checkpoint,
            output,
        )
        return
    names, outputs = tuple(classes or DESED_FILTERS), network.detection_head.out_features
    if len(set(names)) < len(names):
        raise UsageError("--classes names a class twice")
    if len(names) != outputs:
        raise ModelError(f"{checkpoint}: has {outputs} classes, not {len(names)}; name them in order with --classes")
    rules = {name: Rule(length=DESED_FILTERS[name]) for name in names if name in DESED_FILTERS}
    description = Description(
        classes=names,
        timing=Timing.of(encoder, network.settings),
        encoder=encoder,
        network=network.settings,
        postprocessing=Postprocessing(weak_mask=True, classes=rules),
        provenance=_origin(checkpoint),
    )
    write_model(output, network, description, precision, steadiness_trial([EXAMPLE]), EXAMPLE)
    log.info("Wrote %s", output)


def mat_sed_network(published: checkpoints.Weights, source: Path) -> MatSed:
    """The network that the authors' tensors describe, set up as they test it."""
    with expecting("MAT-SED", source):
        weights = checkpoints.mat_sed_weights(published)
        encoder = checkpoints.describe_encoder("passt", checkpoints.under("encoder.", weights))
        context = ContextSettings(
            width=encoder.width,
            heads=len(weights["context.network.blocks.0.attention.content_bias"]),
            layers=checkpoints.count_layers("context.network.blocks.", weights),
        )
        settings = MatSedSettings(
            context=context,
            tagging="attention" if "tagging_head.pool.query" in weights else "mean",
            fusion=Fusion(cover_every_frame=False),
        )
        network = MatSed(encoder, settings, len(weights["detection_head.bias"]))
    load_strictly(network, weights, source)
    return network.eval()


def _origin(checkpoint: Path) -> dict[str, Any]:
    with checkpoint.open("rb") as file:
        return {"imported_from": checkpoint.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}
