import tomllib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from harken.api import training
from harken.api.arguments import Device
from harken.cli.options import LabelFlags
from harken.errors import UsageError
from harken.model.description import Precision


def train(
    *,
    output: Path,
    labelled: list[Path] | None = None,
    unlabelled: list[Path] | None = None,
    clips: list[Path] | None = None,
    validation: Path | None = None,
    recipe: str = training.DEFAULT_RECIPE,
    data: Path | None = None,
    encoder: str | None = None,
    seed: int | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    device: Device | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
    labels: LabelFlags | None = None,
) -> None:
    """Train a detector. The same command resumes a run that was stopped.

    Parameters
    ----------
    output
        The model folder to write.
    labelled
        A folder with a label file beside each recording, or a table X.tsv with its audio in X/. May be repeated.
    unlabelled
        A folder of recordings without labels. May be repeated.
    clips
        A folder of isolated sounds, one subfolder per class, to mix into scenes. May be repeated.
    validation
        A strongly labelled set to validate and tune on. If left out, some of the training audio is held out.
    recipe
        A built-in recipe or a TOML file.
    data
        The folder that the recipe's own paths start from, such as DESED's.
    encoder
        whisper-tiny, whisper-base, whisper-small, passt, none or a path, in place of the recipe's.
    seed
        The seed of everything random.
    settings
        Replace a recipe setting, as in stages.detection.steps=200. May be repeated.
    device
        Where to train. A GPU, if there is one, when left out.
    precision
        Of the ONNX graph. auto keeps int8 only as far as it costs no accuracy.
    overwrite
        Replace a model, or a different unfinished run, in the output folder.
    """
    training.train(
        output,
        labelled=labelled or (),
        unlabelled=unlabelled or (),
        clips=clips or (),
        validation=validation,
        recipe=recipe,
        data=data,
        encoder=encoder,
        seed=seed,
        settings=dict(map(_setting, settings or ())),
        device=device,
        precision=precision,
        overwrite=overwrite,
        **vars(labels or LabelFlags()),
    )


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise UsageError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # A word whose quotes the shell has taken.
