"""What `--fast` costs in PSDS1, on a reduced MAT-SED that detects with the published 17 local windows.

    python benchmarks/fast_cost.py SCENES WORK

The validation scenes are joined into one recording after 5 s of silence, so that windows do not line up with them.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from ablations import MAT_SED, data_settings

import harken
from harken.training.recipe.files import read_recipe
from harken.training.run import fit

# isort: split
from harken.convert.export import export_graph
from harken.convert.quantise import quantise_whole
from harken.detection.engines.onnx import OnnxEngine

LEAD = 5.0


def main(scenes: Path, work: Path) -> None:
    recipe = read_recipe(
        MAT_SED, data_settings(scenes, work) | {"network.fusion": {"window": 5.12, "step": 0.31}}
    )
    network, trainer, sets = fit(recipe, work / "fast", "cpu", restart=False)
    timing, exact, int8 = (
        trainer.description.timing,
        work / "fast/float32.onnx",
        work / "fast/int8.onnx",
    )
    export_graph(network, timing.window, exact)
    quantise_whole(exact, int8)
    detector, clips = (
        harken.Detector.of(OnnxEngine(int8), trainer.description),
        sets.test[0].recordings,
    )

    audio = np.concatenate(
        [np.zeros(round(LEAD * timing.sample_rate), np.float32), *(clip.read() for clip in clips)]
    )
    events = [
        replace(
            event, onset=event.onset + LEAD + 10 * index, offset=event.offset + LEAD + 10 * index
        )
        for index, clip in enumerate(clips)
        for event in clip.recording.events
    ]
    print("| Setting | PSDS1 | Processor seconds |\n|---|---|---|")
    settings = {
        "Default": {},
        "`--fast --overlap 1`": {"fast": True, "overlap": 1},
        "`--fast`": {"fast": True},
    }
    for name, setting in settings.items():
        began = time.process_time()
        scores = detector.using(**setting).score(audio, timing.sample_rate)
        seconds, durations = time.process_time() - began, {"all": scores.times[-1]}
        result = harken.evaluate(
            {"all": events}, scores={"all": scores}, durations=durations, metrics=["psds1"]
        )
        print(f"| {name} | {result.psds1:.3f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
