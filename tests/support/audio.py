"""Audio that the tests make for themselves."""

from pathlib import Path

import av
import numpy as np

_ENCODER_OPTIONS = {"vorbis": {"strict": "experimental"}, "wmav2": {"b": "32000"}}

LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}


def write_audio(path, samples, rate, codec="pcm_f32le", options=None):
    """Encode (samples,) or (samples, channels), or an iterator of such blocks."""
    blocks = [samples] if isinstance(samples, np.ndarray) else samples
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=options or {}) as container:
        track = None
        written = 0
        for block in blocks:
            layout = LAYOUTS[1 if block.ndim == 1 else block.shape[1]]
            if track is None:
                track = container.add_stream(codec, rate=rate, layout=layout)
                track.codec_context.options = dict(_ENCODER_OPTIONS.get(codec, {}))
            interleaved = block.astype(np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(interleaved, format="flt", layout=layout)
            frame.sample_rate = rate
            frame.pts = written
            written += len(block)
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
    return path


def tone(seconds, rate, frequency=440.0):
    times = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * frequency * times)).astype(np.float32)


def burst(seconds, onset, offset, rate=16_000):
    """Silence with a tone from `onset` to `offset`."""
    samples = tone(seconds, rate)
    samples[: round(onset * rate)] = 0
    samples[round(offset * rate) :] = 0
    return samples
