"""Turning published checkpoints into folders of our own."""

import logging
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from harken.convert import checkpoints
from harken.convert.checkpoints import Weights, prefixed, under
from harken.convert.pretrained import Pretrained, expecting, read_beats, read_passt
from harken.convert.quantise import steadiness_trial
from harken.convert.writing import write_encoder, write_model
from harken.errors import ModelError, UsageError
from harken.files import digest
from harken.model.description import Description, EncoderDescription, Precision
from harken.model.registry import EXAMPLE, PACKAGE_DATA
from harken.model.timing import Timing
from harken.model.weights import load_strictly
from harken.networks.audioset import BeatsStrong, FrameMn
from harken.networks.crnn import Crnn
from harken.networks.encoders.passt import Passt
from harken.networks.mat_sed import MatSed
from harken.networks.settings import (
    BeatsStrongSettings,
    ContextSettings,
    CrnnSettings,
    FrameMnSettings,
    Fusion,
    MatSedSettings,
)
from harken.postprocess.settings import Postprocessing, Rule

log = logging.getLogger(__name__)

Network = TypeVar("Network", bound=nn.Module)

# The published recipes, whose classes and filters the authors' checkpoints do not carry.
_RECIPES = PACKAGE_DATA.parent / "training" / "recipe" / "builtin"


def import_passt(checkpoint: Path, output: Path) -> None:
    passt = read_passt(checkpoint, checkpoints.read_container(checkpoint))
    load_strictly(Passt(passt.settings), checkpoints.under("encoder.", passt.weights), checkpoint)
    write_encoder(
        output,
        passt.weights,
        EncoderDescription(encoder=passt.settings, provenance=_origin(checkpoint)),
    )
    log.info("Wrote an encoder. Train a detector on it with: harken train --encoder %s", output)


def import_mat_sed(
    checkpoint: Path, output: Path, precision: Precision, classes: Sequence[str] | None
) -> None:
    published = checkpoints.read_checkpoint(checkpoint)
    network = mat_sed_network(published, checkpoint)
    encoder = network.encoder.settings
    if "mask_token" in published:
        weights = network.state_dict()
        trained = {
            name: weights[name] for name in weights if name.startswith(("encoder.", "context."))
        }
        write_encoder(
            output, trained, EncoderDescription(encoder=encoder, provenance=_origin(checkpoint))
        )
        log.warning(
            "%s is from the masked-reconstruction stage, so its heads are untrained and it cannot detect. "
            "Train on from its encoder and context network with: harken train --recipe mat-sed --encoder %s",
            checkpoint,
            output,
        )
        return
    _write(network, checkpoint, output, precision, classes, *_published("mat-sed"))


def import_dcase2024(
    checkpoint: Path,
    beats: Path,
    output: Path,
    precision: Precision,
    classes: Sequence[str] | None,
    student: bool,
) -> None:
    with expecting("DCASE 2024 baseline", checkpoint):
        # The teacher is the average of the student's weights, and usually the better of the two.
        state = checkpoints.tensors_of(
            checkpoints.read_container(checkpoint)["state_dict"], checkpoint
        )
    encoder = read_beats(beats, checkpoints.read_container(beats))
    network = crnn_network(
        under("sed_student." if student else "sed_teacher.", state), encoder, checkpoint
    )
    _write(network, checkpoint, output, precision, classes, *_published("dcase2024-baseline"))


def import_audioset(
    kind: str, checkpoint: Path, output: Path, precision: Precision, classes: Sequence[str] | None
) -> None:
    build = beats_strong_network if kind == "beats-strong" else frame_mn_network
    names = (PACKAGE_DATA / "audioset-strong-classes.txt").read_text(encoding="utf-8").splitlines()
    # The publishers' filter of nine frames, and the middle one of the thresholds that they show.
    postprocessing = Postprocessing(default=Rule(length=0.36, threshold=0.2))
    _write(
        build(checkpoints.read_checkpoint(checkpoint), checkpoint),
        checkpoint,
        output,
        precision,
        classes,
        names,
        postprocessing,
        "MIT, from github.com/fschmid56/PretrainedSED",
    )


def _published(recipe: str) -> tuple[list[str], Postprocessing]:
    settings = tomllib.loads((_RECIPES / f"{recipe}.toml").read_text(encoding="utf-8"))
    return settings["data"]["classes"], Postprocessing.model_validate(settings["postprocessing"])


def _write(
    network: MatSed | Crnn | BeatsStrong | FrameMn,
    checkpoint: Path,
    output: Path,
    precision: Precision,
    classes: Sequence[str] | None,
    usual_classes: Sequence[str],
    postprocessing: Postprocessing,
    licence: str | None = None,
) -> None:
    names, outputs = tuple(classes or usual_classes), network.detection_head.out_features
    if len(set(names)) < len(names):
        raise UsageError("--classes names a class twice")
    if len(names) != outputs:
        raise ModelError(
            f"{checkpoint}: has {outputs} classes, not {len(names)}; name them in order with --classes"
        )
    encoder = (
        None
        if isinstance(network, FrameMn) or network.encoder is None
        else network.encoder.settings
    )
    description = Description(
        classes=names,
        timing=Timing.of(encoder, network.settings),
        encoder=encoder,
        network=network.settings,
        postprocessing=postprocessing.for_classes(names),
        provenance=_origin(checkpoint) | ({"licence": licence} if licence else {}),
    )
    write_model(output, network, description, precision, steadiness_trial([EXAMPLE]), EXAMPLE)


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
    return _loaded(network, weights, source)


def crnn_network(published: Weights, beats: Pretrained, source: Path) -> Crnn:
    with expecting("DCASE 2024 baseline", source):
        weights = checkpoints.crnn_weights(published)
        settings = CrnnSettings(
            channels=tuple(len(weights[f"blocks.{block}.norm.bias"]) for block in range(7)),
            gru_width=weights["gru.recurrence.weight_hh_l0"].shape[1],
            gru_layers=len(under("gru.recurrence.weight_hh_l", weights)) // 2,
        )
        network = Crnn(beats.settings, settings, len(weights["detection_head.bias"]))
    return _loaded(network, weights | beats.weights, source)


def beats_strong_network(published: Weights, source: Path) -> BeatsStrong:
    with expecting("BEATs_strong", source):
        encoder = checkpoints.beats_weights(
            under("model.model.", published) or under("model.beats.", published)
        )
        head = under("strong_head.", published)
        network = BeatsStrong(
            checkpoints.describe_encoder("beats", encoder), BeatsStrongSettings(), len(head["bias"])
        )
    return _loaded(
        network, prefixed("encoder.", encoder) | prefixed("detection_head.", head), source
    )


def frame_mn_network(published: Weights, source: Path) -> FrameMn:
    def widths(block: Weights) -> tuple[int, int, int]:
        last = checkpoints.count_layers("", block) - 1
        return (
            len(block["0.0.weight"]),
            len(block.get("2.squeeze.bias", ())),
            len(block[f"{last}.0.weight"]),
        )

    with expecting("frame_mn", source):
        weights = checkpoints.frame_mn_weights(published)
        settings = FrameMnSettings(
            stem=len(weights["features.0.0.weight"]),
            blocks=tuple(
                widths(under(f"features.{index}.block.", weights)) for index in range(1, 16)
            ),
            width=len(weights["features.16.0.weight"]),
        )
        network = FrameMn(settings, len(weights["detection_head.bias"]))
    return _loaded(network, weights, source)


def _loaded(network: Network, weights: Weights, source: Path) -> Network:
    load_strictly(network, weights, source)
    return network.eval()


def _origin(checkpoint: Path) -> dict[str, Any]:
    return {"imported_from": checkpoint.name, "sha256": digest(checkpoint)}
