"""Peak memory of a short training run, with 2 and with 20 hours of unlabelled audio.

python -m benchmarks.speed.training_memory LABELLED_SET WORK
"""

import shutil
import sys
from pathlib import Path

from benchmarks.measuring import HARKEN, measure
from benchmarks.speed.inputs import recording

RATE = 16_000
SHORT_RUN = (
    "--recipe=frozen-encoder",
    "--set=stages.detection.batch.unlabelled=2",
    "--encoder=whisper-tiny",
    "--precision=float32",
    "--set=cached_examples=60",
    "--set=stages.reconstruction.steps=5",
    "--set=stages.detection.steps=20",
    "--set=tuning.methods=[]",
)


def main(labelled: str, work: Path) -> None:
    model = work / "model"
    for hours in (2, 20):
        folder = work / f"unlabelled-{hours}"
        # Half of it in one long file, and half in files of ten minutes.
        recording(folder, 1800 * hours, RATE)
        for index in range(3 * hours):
            recording(folder / str(index), 600, RATE)
        data = ["--labelled", labelled, "--unlabelled", folder]
        run = measure(*HARKEN, "train", *data, "--output", model, *SHORT_RUN)
        print(f"{hours} hours: {run.megabytes:.0f} MB", flush=True)
        shutil.rmtree(model)
        shutil.rmtree(folder)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
