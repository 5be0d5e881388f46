"""Write Whisper's fixtures with Hugging Face's `transformers`, which the tests do not need.

One is for the seeded weights of `whisper.layout.json`, and one for the real whisper-tiny.
"""

from pathlib import Path

import numpy as np
import seeded
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import WhisperConfig, WhisperFeatureExtractor, WhisperModel

NAME = "openai/whisper-tiny"
FOLDER = Path(__file__).parent


@torch.no_grad()
def write_fixture(name, arrays):
    encoder = WhisperModel(WhisperConfig.from_pretrained(NAME)).eval().encoder
    state = {key: torch.tensor(arrays[f"model.encoder.{key}"]) for key in encoder.state_dict()}
    encoder.load_state_dict(state)
    features = WhisperFeatureExtractor()(seeded.waveform(16_000, 30.0), sampling_rate=16_000)
    mel = torch.tensor(np.array(features.input_features))
    output = encoder(mel, output_hidden_states=True)
    np.savez_compressed(
        FOLDER / f"{name}.expected.npz",
        mel=mel[0, :, ::61],
        layer2=output.hidden_states[2][0, ::23, ::7],
        final=output.last_hidden_state[0, ::23, ::7],
    )


write_fixture("whisper", seeded.tensors(FOLDER / "whisper.layout.json"))
write_fixture("whisper-tiny", load_file(hf_hub_download(NAME, "model.safetensors")))
