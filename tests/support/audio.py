"""Audio that the tests make for themselves."""

from pathlib import Path

import av
import numpy as np


def write_audio(path, samples, rate, codec="pcm_f32le"):
    """Encode (samples,) or (samples, channels), or an iterator of such blocks."""
    blocks = iter([samples] if isinstance(samples, np.ndarray) else samples)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        track, written = None, 0
        for block in blocks:
            channels = 1 if block.ndim == 1 else block.shape[1]
            layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[channels]
            track = track or container.add_stream(codec, rate=rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(
                block.astype(np.float32).reshape(1, -1), format="flt", layout=layout
            )
            frame.sample_rate, frame.pts = rate, written
            written += len(block)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return path


def tone(seconds, rate, frequency=440.0):
    return (0.5 * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)).astype(
        np.float32
    )


def burst(seconds, onset, offset, rate=16_000):
    samples = tone(seconds, rate)
    samples[: round(onset * rate)] = samples[round(offset * rate) :] = 0
    return samples
