"""Train the bundled models, and measure them on audio that they never saw.

DATA is a folder with `esc50`, `urban`, `effects`, `speech`, `music`, `ambience`, `forest` and
`birdsong` to train on, and with `places` and `field` to measure on. WORK is for everything else.
"""

import shutil
from pathlib import Path
from typing import Literal

import cyclopts
import numpy as np

import harken
from benchmarks.everyday import measures, recordings, rules
from benchmarks.everyday.gather import FOLDS, gather
from benchmarks.everyday.sources import RATE, Sources
from harken.cli import run
from harken.model.folder import DESCRIPTION_FILE, GRAPH_FILE, read_description
from harken.model.registry import named_folder
from harken.training.recipe.files import read_recipe

Name = Literal["everyday", "everyday-small"]
Run = Literal["three-folds", "four-folds", "everyday", "everyday-small"]

_HELD_OUT_FOLD = 4
# There are only five minutes of meetings, and users have hours.
_TIMES_MEETINGS_COUNT = 4
_TERMS = {
    "licence": "CC BY-NC 3.0: the weights were trained on ESC-50, and are not for commercial use",
    "data": "ESC-50, UrbanSound8K, LibriSpeech, music, ambience and effects; see CREDITS.md",
}

app = cyclopts.App(name="python -m benchmarks.everyday", help=__doc__)


@app.command
def train(data: Path, work: Path, name: Run) -> int:
    """Train into WORK/NAME, or go on with an interrupted run.

    `three-folds` and `four-folds` are runs of the recipe `everyday`, without ESC-50's fold 4 and
    with it. `everyday` joins them. `everyday-small` learns from the bundled one, without fold 4.
    """
    if name == "everyday":
        from benchmarks.everyday.committee import join

        join([work / "three-folds", work / "four-folds"], work / name)
        return 0
    folds = FOLDS if name == "four-folds" else FOLDS - {_HELD_OUT_FOLD}
    clips = work / f"clips-{len(folds)}"
    if not clips.exists():
        gather(Sources(data, work), clips, folds)
    recipe = name if name == "everyday-small" else "everyday"
    command = ["train", f"--recipe={recipe}", f"--clips={clips}", f"--output={work / name}"]
    if name == "four-folds":
        command.append("--set=seed=1")
    # The models learn from int8 features, so int8 is what they should run on.
    return run([*command, "--precision=int8"])


@app.command
def calibrate(data: Path, work: Path, model: str, recipe: Name = "everyday") -> None:
    """Print the recipe's rules, with confidences fitted for a model that has not seen fold 4."""
    sources = Sources(data, work)
    fitted_on = recordings.esc50_clips(sources, _HELD_OUT_FOLD) + recordings.outside_clips(sources)
    for kind, long in recordings.long_recordings(sources, "development").items():
        fitted_on += long * (_TIMES_MEETINGS_COUNT if kind == "meetings" else 1)
    postprocessing = read_recipe(recipe).postprocessing
    print(rules.as_toml(rules.fitted_rules(harken.load(model), postprocessing, fitted_on)))


@app.command
def bundle(work: Path, name: Name) -> None:
    """Put WORK/NAME into the package, as ONNX only, with the rules that its recipe has now."""
    description = read_description(work / name)
    postprocessing = read_recipe(name).postprocessing
    provenance = _TERMS | description.provenance
    provenance["recipe"].pop("postprocessing")
    bundled = description.model_copy(
        update={"postprocessing": postprocessing, "provenance": provenance}
    )
    folder = named_folder(name)
    folder.mkdir(exist_ok=True)
    bundled.write(folder / DESCRIPTION_FILE)
    shutil.copyfile(work / name / GRAPH_FILE, folder / GRAPH_FILE)


@app.command
def measure(
    data: Path,
    work: Path,
    model: str = "everyday",
    *only: str,
    threshold: float | None = None,
) -> None:
    """Print each measure of a model, or only those whose names start with one of ONLY.

    Args:
        model: A model's name or folder, or YAMNet's `.tflite` file.
        threshold: Replaces the model's own. YAMNet needs one.
    """
    sources = Sources(data, work)
    detect = _detector(model, threshold)
    parts = {part: recordings.long_recordings(sources, part) for part in ("development", "test")}
    long = {f"{part} {kind}": each for part in parts for kind, each in parts[part].items()}
    clips = recordings.outside_clips(sources)
    fold = recordings.esc50_clips(sources, _HELD_OUT_FOLD)
    speech = np.concatenate([clip.samples for clip in clips if "speech" in clip.main])
    known = long["development known"] + long["test known"]
    tested = [recording for kind in parts["test"].values() for recording in kind]

    checks = {name: (measures.wrong_rows, each) for name, each in long.items()} | {
        "fold 4": (measures.top_1, fold),
        "fold 4, planted": (measures.planted, fold, long["test known"] + long["test rooms"]),
        "outside clips": (measures.top_1, clips),
        "pieces": (measures.pieces, known, speech),
        "noise": (measures.noise_rows,),
        "level": (measures.level_change, clips),
    }
    for name, (check, *inputs) in checks.items():
        if not only or name.startswith(only):
            print(f"{name}: {check(detect, *inputs)}", flush=True)
    if not only or "confidence" in only:
        print(f"confidence: {measures.reliability(_detector(model, 0), tested)}")


@app.command
def speed(yamnet: Path, work: Path, minutes: int = 60) -> None:
    """Time both models and YAMNet's `.tflite` file, on a recording of so many minutes."""
    from benchmarks.everyday.peer import race

    seconds = race(yamnet, work, minutes)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.2f} s, {seconds['yamnet'] / taken:.2f} times YAMNet's speed")


def _detector(model: str, threshold: float | None) -> measures.Detect:
    if model.endswith(".tflite"):
        from benchmarks.everyday.peer import yamnet_detector

        return yamnet_detector(Path(model), threshold or 0)
    detector = harken.load(model).using(threshold=threshold)
    return lambda samples: detector.detect(samples, RATE)


if __name__ == "__main__":
    app()
