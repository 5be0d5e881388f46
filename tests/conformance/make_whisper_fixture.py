"""Write Whisper's fixtures with Hugging Face's `transformers`, which the tests do not need.

One is for the seeded weights of `whisper.layout.json`, and one for the real whisper-tiny.
"""

from pathlib import Path

import numpy as np
import seeded
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

NAME = "openai/whisper-tiny"
FOLDER = Path(__file__).parent


@torch.no_grad()
def write_fixture(name, encoder):
    features = WhisperFeatureExtractor()(seeded.waveform(16_000, 30.0), sampling_rate=16_000)
    mel = torch.tensor(np.array(features.input_features))
    output = encoder(mel, output_hidden_states=True)
    np.savez_compressed(
        FOLDER / f"{name}.expected.npz",
        mel=mel[0, :, ::61],
        layer2=output.hidden_states[2][0, ::23, ::7],
        final=output.last_hidden_state[0, ::23, ::7],
    )


encoder = WhisperModel.from_pretrained(NAME).eval().encoder
write_fixture("whisper-tiny", encoder)

state = {}
for name, array in seeded.tensors(FOLDER / "whisper.layout.json").items():
    state[name.removeprefix("model.encoder.")] = torch.from_numpy(array)
encoder.load_state_dict(state)
write_fixture("whisper", encoder)
