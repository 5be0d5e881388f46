import logging
from typing import Annotated

from cyclopts import Parameter

from harken.api import detection
from harken.api.arguments import Device, EngineName
from harken.api.detectors import load
from harken.audio.decoding import Encoding, RawFormat
from harken.cli.live import detect_live
from harken.cli.options import Names
from harken.errors import UsageError, some_of
from harken.labels.writers import FormatName
from harken.model.registry import DEFAULT_MODEL, EXAMPLE
from harken.postprocess.settings import Method

log = logging.getLogger(__name__)

_LIVE, _RUNNING = Parameter(group="Live audio"), Parameter(group="Running the network")


def detect(
    *paths: str,
    example: bool = False,
    model: str = DEFAULT_MODEL,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    format: FormatName | None = None,
    classes: Names = None,
    threshold: float | None = None,
    scores: str | None = None,
    postprocess: Method | None = None,
    overlap: float | None = None,
    fast: bool = False,
    channel: int | None = None,
    salvage: bool = False,
    overwrite: bool = False,
    onsets: Annotated[bool, _LIVE] = False,
    hop: Annotated[float, _LIVE] = 0.5,
    raw: Annotated[Encoding | None, _LIVE] = None,
    rate: Annotated[int | None, _LIVE] = None,
    channels: Annotated[int, _LIVE] = 1,
    engine: Annotated[EngineName | None, _RUNNING] = None,
    device: Annotated[Device, _RUNNING] = "cpu",
    threads: Annotated[int | None, _RUNNING] = None,
    ray: Annotated[str | None, _RUNNING] = None,
) -> int:
    """List the sound events in recordings.

    Parameters
    ----------
    paths
        Recordings, folders of them, or - for a pipe.
    example
        Use the recording that comes with harken.
    model
        A named model or a model folder.
    output
        A file, or a folder for one result per recording. Standard output if left out.
    format
        If left out, the output's suffix decides, and otherwise it is tsv.
    classes
        Report only these classes.
    threshold
        One threshold from 0 to 1 for all classes, in place of the model's own.
    scores
        A folder for the frame scores, one DCASE score file per recording.
    postprocess
        One method for all classes, in place of the model's own.
    overlap
        Seconds that consecutive windows share.
    fast
        Trade a little accuracy for speed: no overlap, and as few local windows as cover the audio.
    channel
        Use this channel, counted from 1, and not the mean of all.
    salvage
        Use what is left of a damaged or truncated file, with a warning.
    overwrite
        Replace outputs that are not harken's own unchanged results.
    onsets
        Also announce each sound as it begins, in a row without an offset.
    hop
        Seconds between looks for onsets.
    raw
        The encoding of samples that come without a header. s16le if only --rate is given.
    rate
        Their sample rate.
    channels
        Their number of channels.
    engine
        onnx on a CPU and torch on CUDA if left out.
    device
        Where the network runs.
    threads
        The number of processor cores to use. All if left out.
    ray
        Run on the Ray cluster at this address, or with no address on a local one.
    """
    if "-" in paths:
        table, folder, chosen = detection.resolve_output(output, format)
        if len(paths) > 1 or example or folder or scores or ray:
            raise UsageError(
                "- goes with no other input, no folder as --output, no --scores and no --ray"
            )
        if raw and rate is None:
            raise UsageError("--raw needs --rate")
        detector = load(model, engine=engine, device=device, threads=threads)
        detector = detector.using(
            classes=classes,
            threshold=threshold,
            postprocess=postprocess,
            overlap=overlap,
            fast=fast,
        )
        layout = None if rate is None else RawFormat(raw or "s16le", rate, channels)
        return detect_live(
            detector, table, chosen, layout, channel, hop if onsets else None, overwrite
        )
    if onsets or raw or rate:
        raise UsageError("--onsets, --raw and --rate are for a pipe, which is named -")
    if not paths and not example:
        raise UsageError("name a recording or a folder, or try --example")

    summary = detection.detect(
        [*paths, *[str(EXAMPLE)] * example],
        output,
        model=model,
        format=format,
        classes=classes,
        threshold=threshold,
        postprocess=postprocess,
        overlap=overlap,
        fast=fast,
        scores=scores,
        channel=channel,
        salvage=salvage,
        overwrite=overwrite,
        engine=engine,
        device=device,
        threads=threads,
        ray=ray,
    )
    if output and summary.done + summary.skipped + len(summary.failed) > 1:
        failed = (
            f", {len(summary.failed)} failed: {some_of(map(str, summary.failed))}"
            if summary.failed
            else ""
        )
        log.info(
            "%d done (%.2f hours), %d already finished%s",
            summary.done,
            summary.seconds / 3600,
            summary.skipped,
            failed,
        )
    return 1 if summary.failed else 0
