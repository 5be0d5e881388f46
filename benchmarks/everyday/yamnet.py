"""YAMNet, for comparison. It needs `ai-edge-litert`.

Run as a script, with the model and a recording, it only scores that recording. That is what is
timed, so this file imports nothing from harken.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter

RATE = 16_000
WINDOW = 15_600
STEP = 7_680


class Yamnet:
    def __init__(self, model: Path) -> None:
        self._interpreter = Interpreter(str(model), num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def scores(self, samples: np.ndarray) -> np.ndarray:
        """(steps, 521) for samples at 16 kHz."""
        padded = np.pad(samples, (0, max(0, WINDOW - len(samples))))
        rows = []
        for start in range(0, len(padded) - WINDOW + 1, STEP):
            self._interpreter.set_tensor(self._input, padded[start : start + WINDOW])
            self._interpreter.invoke()
            rows.append(self._interpreter.get_tensor(self._output)[0])
        return np.array(rows)


if __name__ == "__main__":
    recorded, recorded_rate = soundfile.read(sys.argv[2], dtype="float32")
    Yamnet(Path(sys.argv[1])).scores(soxr.resample(recorded, recorded_rate, RATE))
