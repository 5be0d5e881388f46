"""Write `whisper-tiny.expected.npz` with Hugging Face's `transformers`, which the tests themselves do not need."""

from pathlib import Path

import numpy as np
import seeded
import torch
from transformers import WhisperFeatureExtractor, WhisperModel

NAME = "openai/whisper-tiny"

mel = WhisperFeatureExtractor.from_pretrained(NAME)(
    seeded.waveform(16_000, 30.0), sampling_rate=16_000
)
mel = torch.tensor(np.array(mel.input_features))
with torch.no_grad():
    output = WhisperModel.from_pretrained(NAME).eval().encoder(mel, output_hidden_states=True)
np.savez_compressed(
    Path(__file__).with_name("whisper-tiny.expected.npz"),
    mel=mel[0, :, ::61],
    layer2=output.hidden_states[2][0, ::23, ::7],
    final=output.last_hidden_state[0, ::23, ::7],
)
