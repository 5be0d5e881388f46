"""Peak memory of a short training run, with 2 and with 20 hours of unlabelled audio.

python benchmarks/training_memory.py LABELLED_SET WORK_DIR
"""

import shutil
import sys
from pathlib import Path

from measuring import HARKEN, measure
from speed_inputs import recording

SHORT_RUN = (
    "cached_examples=60",
    "stages.reconstruction.steps=5",
    "stages.detection.steps=20",
    "tuning.methods=[]",
)


def main(labelled: str, work: Path) -> None:
    for hours in (2, 20):
        folder, model = work / f"unlabelled-{hours}", work / "model"
        # Half of it in one long file, and half in files of ten minutes.
        recording(folder, 1800 * hours, 16_000)
        for index in range(3 * hours):
            recording(folder / str(index), 600, 16_000)
        options = [
            "--encoder",
            "whisper-tiny",
            "--precision",
            "float32",
            *(f"--set={each}" for each in SHORT_RUN),
        ]
        run = measure(
            *HARKEN,
            "train",
            "--labelled",
            labelled,
            "--unlabelled",
            folder,
            "--output",
            model,
            *options,
        )
        print(f"{hours} hours: {run.megabytes:.0f} MB", flush=True)
        shutil.rmtree(model)
        shutil.rmtree(folder)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
