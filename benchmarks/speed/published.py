"""The published systems at full size, beside the published computation."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import HARKEN, Measured, measure, print_headings, print_row
from benchmarks.speed import inputs
from benchmarks.speed.calls import measure_call

# Its makers' own PaSST, which the baseline runs.
PASST_PACKAGE = "hear21passt==0.0.26"
# Each system's title, and the precision that harken runs it in.
OTHER_SYSTEMS = {
    "beats-crnn": ("BEATs-CRNN", "int8"),
    "audioset": ("`audioset`", "int8"),
    "audioset-small": ("`audioset-small`", "float32"),
}
CLIPS_PER_BATCH = 2
PRODUCTS = (("torch", "float32"), ("ONNX Runtime", "float32"), ("ONNX Runtime", "int8"))


def detection(work: Path) -> None:
    from benchmarks.speed.seeded_models import model_folder

    _install_passt(work)
    print_headings("For each 10 s of audio", "Baseline", "harken", "Times as fast")
    baseline = measure_call("baseline.detection", "mat-sed")
    for precision, repeats in (("int8", 3), ("float32", 1)):
        ours = measure_call("calls.clip", model_folder(work, "mat-sed", precision), repeats)
        _compare(f"MAT-SED, 17 local windows, {precision}", baseline, ours)

    clips = 60
    audio = inputs.recording(work, 10 * clips)
    model = model_folder(work, "mat-sed", "int8")
    fast = measure(*HARKEN, "detect", audio, "--model", model, "--fast", "--output", os.devnull)
    per_clip = fast._replace(seconds=fast.seconds / clips)
    _compare("MAT-SED, int8, `--fast`: the whole process on ten minutes", baseline, per_clip)

    for name, (title, precision) in OTHER_SYSTEMS.items():
        ours = measure_call("calls.clip", model_folder(work, name, precision), 6)
        _compare(f"{title}, {precision}", measure_call("baseline.detection", name), ours)
    _matrix_products()


def training_steps(work: Path) -> None:
    _install_passt(work)
    title = "For each clip of a full-size MAT-SED's training"
    print_headings(title, "Baseline", "harken", "Times as fast")
    for stage in ("reconstruction", "heads", "end-to-end"):
        caching = () if stage == "end-to-end" else ("cached",)
        baseline = measure_call("baseline.training", stage, CLIPS_PER_BATCH)
        ours = measure_call("training.stage", "mat-sed", stage, CLIPS_PER_BATCH, *caching)
        _compare(", ".join([f"`{stage}`", *caching]), baseline, ours)


def _matrix_products() -> None:
    from benchmarks.speed.products import OPERATIONS

    print_headings("Matrix products", "Billions of operations a second")
    for library, precision in PRODUCTS:
        seconds = measure_call("products.seconds", library, precision).seconds
        print_row(f"{library}, {precision}", f"{OPERATIONS / seconds / 1e9:,.0f}")


def _compare(name: str, baseline: Measured, ours: Measured) -> None:
    print_row(name, baseline, ours, f"{baseline.seconds / ours.seconds:.1f}")


def _install_passt(work: Path) -> None:
    """Put it in `work`, where the timed processes find it."""
    target = work / "baseline"
    if not (target / "hear21passt").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--target", target, PASST_PACKAGE], check=True)
    places = [os.environ.get("PYTHONPATH"), str(target)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, places))
