"""Training a model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from harken.api.detectors import load
from harken.detection.detector import Detector
from harken.detection.options import AudioOptions, Device
from harken.errors import UsageError, needs_train_extra
from harken.files import Location
from harken.labels.contents import LabelOptions
from harken.model.description import Precision
from harken.model.folder import check_vacant
from harken.settings import Names, Options
from harken.training.recipe.files import read_recipe
from harken.training.recipe.settings import Recipe

DEFAULT_RECIPE = "quick"
DEFAULT_STUDENT_RECIPE = "distil"


def _as_paths(locations: object) -> object:
    return [locations] if isinstance(locations, str | os.PathLike) else locations or ()


def _as_text(location: object) -> object:
    return os.fspath(location) if isinstance(location, os.PathLike) else location


# One path may be given by itself.
Paths = Annotated[tuple[Path, ...], BeforeValidator(_as_paths)]
NameOrPath = Annotated[str, BeforeValidator(_as_text)]


class _SetOptions(Options):
    """Sets that are given here take the place of the recipe's."""

    labelled: Paths = ()
    """Audio with label files, a table X.tsv with audio in X/, or a reviewed set. Repeatable."""

    unlabelled: Paths = ()
    """A folder of recordings without labels. Repeatable."""

    clips: Paths = ()
    """Isolated sounds, with a subfolder for each class, to mix into scenes. Repeatable."""

    validation: Paths = ()
    """A set with times to validate and tune on. If left out, some training audio is held out."""


# The help lists the last base's options first.
class TrainOptions(LabelOptions, AudioOptions, _SetOptions):
    teacher: NameOrPath | None = None
    """A named model or a model folder, whose scores on the training audio a small model learns."""

    classes: Names | None = None
    """With a teacher, learn only these classes."""

    recipe: NameOrPath | None = None
    """A built-in recipe or a TOML file. If left out, quick, or with a teacher, distil."""

    data: Path | None = None
    """The folder that the recipe's own paths start from, such as DESED's."""

    encoder: NameOrPath | None = None
    """whisper-tiny, -base or -small, passt, audioset, audioset-small, none, or a path."""

    seed: NonNegativeInt | None = None
    """The seed of everything random."""

    device: Device | None = None
    """Where to train. A GPU, if there is one, when left out."""

    threads: PositiveInt | None = None
    """The number of processor cores to use. All, if left out."""

    precision: Precision = "auto"
    """Of the ONNX graph. auto keeps int8 only as far as it costs no accuracy."""

    overwrite: bool = False
    """Replace a model, or a different unfinished run, in the output folder."""


def train(output: Location, *, settings: Mapping[str, Any] | None = None, **options: Any) -> None:
    """Train a model into the folder `output`, or resume the same call.

    `settings` replaces recipe settings by dotted key. The options are those of `harken train`.
    """
    run_training(Path(output), TrainOptions.of(options), settings or {})


def run_training(output: Path, options: TrainOptions, settings: Mapping[str, Any]) -> None:
    check_vacant(output, options.overwrite)
    recipe = resolve_recipe(options, settings)
    with needs_train_extra("Training"):
        from harken.training import launch, run
    teacher = _open_teacher(recipe, options.threads)
    run.train(
        launch.launch(options.device, options.threads),
        recipe,
        output,
        teacher=teacher,
        precision=options.precision,
        overwrite=options.overwrite,
    )


def resolve_recipe(options: TrainOptions, settings: Mapping[str, Any]) -> Recipe:
    """The recipe with the options and then the settings in place."""
    overrides = _set_overrides(options)
    for group in (LabelOptions, AudioOptions):
        for name, value in options.keywords(group).items():
            if value:
                overrides[f"data.{name}"] = value
    others = {
        "data.root": options.data and options.data.absolute(),
        "encoder": options.encoder and {"weights": options.encoder},
        "seed": options.seed,
        "teacher.model": options.teacher,
        "teacher.classes": options.classes,
    }
    overrides |= {key: value for key, value in others.items() if value is not None}
    name = options.recipe or (DEFAULT_STUDENT_RECIPE if options.teacher else DEFAULT_RECIPE)
    recipe = read_recipe(name, overrides | dict(settings))
    if recipe.teacher.classes and not recipe.teacher.model:
        raise UsageError("`classes=` chooses among a teacher's classes, and needs `teacher=MODEL`")
    return recipe


def _set_overrides(options: TrainOptions) -> dict[str, Any]:
    def as_sets(key: str, paths: Paths) -> list[dict[str, Path]]:
        return [{key: path.absolute()} for path in paths]

    sets = {
        "data.labelled": as_sets("labels", options.labelled),
        "data.clips": [path.absolute() for path in options.clips],
        "data.unlabelled": as_sets("audio", options.unlabelled),
        "data.validation": as_sets("labels", options.validation),
    }
    if options.labelled or options.clips:
        # With other labels, nothing of the recipe's own data fits any more.
        return sets | {"data.synthetic": [], "data.test": [], "data.classes": None}
    return {key: given for key, given in sets.items() if given}


def _open_teacher(recipe: Recipe, threads: int | None) -> Detector | None:
    if recipe.teacher.model is None:
        return None
    teacher = load(recipe.teacher.model, threads=threads)
    wanted = recipe.teacher.classes
    if not wanted:
        return teacher
    # Labels may bring the other classes. If the teacher has none of them, `using` says so.
    return teacher.using(classes=[label for label in wanted if label in teacher.classes] or wanted)
