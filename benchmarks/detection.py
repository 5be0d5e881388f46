"""Time and memory of `harken detect` and `harken view`, on the example recording repeated.

    python benchmarks/detection.py WORK_DIR [--long]

`--long` adds ten hours with 447 classes, on a frame_mn10 with seeded weights, which takes several minutes.
"""

import sys
import wave
from pathlib import Path

import numpy as np
from measuring import HARKEN, measure

import harken
from harken.audio import stream

CONFORMANCE = Path(__file__).parent.parent / "tests" / "conformance"


def recording(path: Path, seconds: int, rate: int = 44_100) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        example = (np.concatenate(list(stream(harken.EXAMPLE, rate))) * 32767).astype("<i2")
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            for start in range(0, seconds * rate, len(example)):
                file.writeframes(example[: seconds * rate - start].tobytes())
    return path


def seeded_model(folder: Path) -> Path:
    if not (folder / "model.json").exists():
        import torch

        sys.path.append(str(CONFORMANCE))
        import seeded

        tensors = seeded.tensors(CONFORMANCE / "frame-mn10.layout.json")
        torch.save({name: torch.from_numpy(value) for name, value in tensors.items()}, folder.with_suffix(".pt"))
        harken.import_checkpoint("frame-mn", folder.with_suffix(".pt"), folder)
    return folder


def main(work: Path, long: bool) -> None:
    def report(name: str, audio_seconds: float, *arguments: str | Path) -> None:
        run = measure(*HARKEN, *arguments)
        speed = f"{audio_seconds / run.seconds:.0f}" if audio_seconds else "-"
        print(f"| {name} | {run.seconds:.2f} | {speed} | {run.megabytes:.0f} |", flush=True)

    discard = ("--output", "/dev/null")
    hour = recording(work / "hour.wav", 3600)
    for index in range(360):
        recording(work / f"short/{index}.wav", 10)
    print("| Work | Seconds | Times real time | Peak MB |\n|---|---|---|---|")
    report("`harken --help`", 0, "--help")
    report("The example", 0, "detect", "--example")
    report("Two minutes of 44.1 kHz WAV", 120, "detect", recording(work / "minutes.wav", 120), *discard)
    report("One hour", 3600, "detect", hour, *discard)
    report("Two hours", 7200, "detect", recording(work / "hours.wav", 7200), *discard)
    report("One hour in 360 files", 3600, "detect", work / "short", *discard)
    report("`harken view` of one hour", 3600, "view", hour, "--output", work / "hour.html")
    for hours in (1, 10) if long else ():
        audio = recording(work / f"{hours}h.wav", 3600 * hours, 16_000)
        report(
            f"447 classes, {hours} h at 16 kHz",
            3600 * hours,
            "detect",
            audio,
            "--model",
            seeded_model(work / "wide"),
            *discard,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), "--long" in sys.argv)
