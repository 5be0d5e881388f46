"""Turning published checkpoints into folders of our own. The AudioSet models need no torch."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from harken.convert import weightless
from harken.convert.checkpoints import read_checkpoint, weights_of
from harken.convert.downloads import download
from harken.convert.options import ImportOptions
from harken.convert.published import audioset, beats, dcase2024, mat_sed, passt
from harken.convert.published.base import PublishedDetector, PublishedEncoder, expecting
from harken.convert.quantise import quantise_checked, steadiness_check
from harken.errors import ModelError, UsageError, needs_train_extra
from harken.files import digest
from harken.model.description import Description, EncoderDescription
from harken.model.folder import (
    DESCRIPTION_FILE,
    GRAPH_FILE,
    WEIGHTS_FILE,
    check_vacant,
    writing_model,
)
from harken.model.registry import EXAMPLE, RELEASES, CheckpointKind, named_folder
from harken.model.weights import (
    Weights,
    check_weights,
    load_network,
    load_strictly,
    prefixed,
    under,
    write_weights,
)
from harken.networks.encoders import build_encoder
from harken.networks.settings import EncoderSettings

log = logging.getLogger(__name__)


def import_checkpoint(
    kind: CheckpointKind, checkpoint: Path, output: Path, options: ImportOptions
) -> None:
    if kind == "dcase2024" and not options.encoder:
        raise UsageError("dcase2024 needs the BEATs checkpoint as `encoder=FILE`")
    if kind != "dcase2024" and (options.encoder or options.student):
        raise UsageError("only dcase2024 takes `encoder=FILE` or `student=True`")
    check_vacant(output, options.overwrite)
    _IMPORTS[kind](checkpoint, output, options)


def fetch_named(name: str) -> Path:
    """The folder of a named model, which is downloaded and converted if it is not there yet."""
    kind, url, sha256 = RELEASES[name]
    folder = named_folder(name)
    if (folder / DESCRIPTION_FILE).is_file():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Commands that start together wait for the first.
    with filelock.FileLock(folder.with_name(f".{name}.lock")):
        if not (folder / DESCRIPTION_FILE).is_file():
            command = ["harken", "import", kind, url.rpartition("/")[2], "--output", str(folder)]
            checkpoint = download(url, sha256, advice=f"run: {shlex.join(command)}")
            log.info("Converting %s, which happens once", checkpoint.name)
            import_checkpoint(kind, checkpoint, folder, ImportOptions(overwrite=True))
            checkpoint.unlink()
    return folder


def read_beats(path: Path, contents: dict[str, Any]) -> PublishedEncoder:
    # The user chose this file, and the recorded checksum has a single source, so this only warns.
    if path.name == beats.FILE and digest(path) != beats.SHA256:
        log.warning("%s: its SHA-256 is not the recorded %s", path, beats.SHA256)
    with expecting("BEATs", path):
        beats.check_settings(contents["cfg"], path)
        return beats.encoder(weights_of(contents["model"]))


def describe(
    detector: PublishedDetector, source: Path | str, classes: Sequence[str] | None = None
) -> Description:
    """`classes` take the place of the published names."""
    classes = classes or detector.classes
    if len(classes) != detector.num_outputs:
        raise ModelError(
            f"{source}: has {detector.num_outputs} classes, not {len(classes)}; "
            "name them in order with `classes=NAMES`"
        )
    return Description.of(
        detector.encoder,
        detector.network,
        classes,
        postprocessing=detector.postprocessing.for_classes(classes),
        provenance=detector.provenance,
    )


def _import_passt(checkpoint: Path, output: Path, options: ImportOptions) -> None:
    with expecting("PaSST", checkpoint):
        encoder = passt.encoder(weights_of(read_checkpoint(checkpoint)))
    weights = prefixed("encoder.", encoder.weights)
    _write_encoder(encoder.settings, weights, checkpoint, output, options)
    log.info("Wrote an encoder. Train a detector on it with: harken train --encoder %s", output)


def _import_mat_sed(checkpoint: Path, output: Path, options: ImportOptions) -> None:
    with expecting("MAT-SED", checkpoint):
        published = weights_of(read_checkpoint(checkpoint))
        detector = mat_sed.detector(published)
    if not mat_sed.is_first_stage(published):
        _write_detector(detector, checkpoint, output, options)
        return
    assert detector.encoder
    trained = {
        name: array
        for name, array in detector.weights.items()
        if name.startswith(("encoder.", "context."))
    }
    _write_encoder(detector.encoder, trained, checkpoint, output, options)
    log.warning(
        "%s is from the masked-reconstruction stage, so its heads are untrained and it cannot "
        "detect. Train on from it with: harken train --recipe mat-sed --encoder %s",
        checkpoint,
        output,
    )


def _import_dcase2024(checkpoint: Path, output: Path, options: ImportOptions) -> None:
    assert options.encoder
    encoder = read_beats(options.encoder, read_checkpoint(options.encoder))
    with expecting("DCASE 2024 baseline", checkpoint):
        published = weights_of(read_checkpoint(checkpoint)["state_dict"])
        detector = dcase2024.detector(published, encoder, options.student)
    _write_detector(detector, checkpoint, output, options)


def _import_beats_strong(checkpoint: Path, output: Path, options: ImportOptions) -> None:
    with expecting("BEATs_strong", checkpoint):
        detector = audioset.beats_strong(weights_of(read_checkpoint(checkpoint)))
    _write_detector(detector, checkpoint, output, options)


def _import_frame_mn(checkpoint: Path, output: Path, options: ImportOptions) -> None:
    with expecting("frame_mn", checkpoint):
        detector = audioset.frame_mn(weights_of(read_checkpoint(checkpoint)))
    _write_detector(detector, checkpoint, output, options)


_IMPORTS = {
    "passt": _import_passt,
    "mat-sed": _import_mat_sed,
    "dcase2024": _import_dcase2024,
    "beats-strong": _import_beats_strong,
    "frame-mn": _import_frame_mn,
}


def _write_detector(
    detector: PublishedDetector, checkpoint: Path, output: Path, options: ImportOptions
) -> None:
    """Fill a graph that comes with harken if one fits, and otherwise export one."""
    description = describe(detector, checkpoint, options.classes)
    provenance = _origin(checkpoint) | description.provenance
    description = description.model_copy(update={"provenance": provenance})
    precision = options.precision
    check = steadiness_check([EXAMPLE])

    graph = weightless.find_graph(detector.network.system, detector.weights)
    if graph is None:
        with needs_train_extra("Importing this checkpoint"):
            from harken.convert.writing import write_model
        network = load_network(description, detector.weights, checkpoint)
        write_model(output, network, description, precision, check, EXAMPLE, options.overwrite)
        return

    check_weights(detector.weights, weightless.weight_shapes(graph), checkpoint)
    with writing_model(output, options.overwrite) as draft:
        write_weights(draft / WEIGHTS_FILE, detector.weights)
        weightless.write_filled(graph, detector.weights, draft / GRAPH_FILE)
        description = quantise_checked(draft / GRAPH_FILE, description, precision, check, EXAMPLE)
        description.write(draft / DESCRIPTION_FILE)
    log.info("Wrote %s", output)


def _write_encoder(
    settings: EncoderSettings,
    weights: Weights,
    checkpoint: Path,
    output: Path,
    options: ImportOptions,
) -> None:
    with needs_train_extra("Importing an encoder"):
        from harken.convert.writing import write_encoder
    # A file that does not fit is refused now, and not when training starts.
    load_strictly(build_encoder(settings), under("encoder.", weights), checkpoint)
    description = EncoderDescription(encoder=settings, provenance=_origin(checkpoint))
    write_encoder(output, weights, description, options.overwrite)


def _origin(checkpoint: Path) -> dict[str, Any]:
    return {"imported_from": checkpoint.name, "sha256": digest(checkpoint)}
