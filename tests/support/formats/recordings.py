"""One short recording in many formats, and ways to read it back."""

import io
import os
import threading
from contextlib import suppress

import numpy as np

from harken import audio

RATE = 16_000
SECONDS = 8
ONSET = 6
CODECS = {
    "wav": "pcm_s16le",
    "w64": "pcm_s24le",
    "aiff": "pcm_s24be",
    "caf": "pcm_f32be",
    "au": "pcm_s16be",
    "flac": "flac",
    "wv": "wavpack",
    "mp3": "mp3",
    "ogg": "libopus",
    "m4a": "aac",
    "mka": "flac",
    "wma": "wmav2",
    "flv": "aac",
    "ts": "mp2",
}


def recording():
    """Faint noise, which takes bytes at an even rate, with a loud tone near the end."""
    samples = np.random.default_rng(0).normal(0, 0.005, SECONDS * RATE)
    samples[ONSET * RATE : ONSET * RATE + RATE // 2] += 0.5 * np.sin(np.arange(RATE // 2) / 4)
    return samples


def read(path, salvage=False):
    return np.concatenate(list(audio.stream(path, RATE, salvage=salvage)))


def onsets(samples):
    """When each loud stretch begins, in seconds."""
    loud = np.flatnonzero(np.abs(samples) > 0.25)
    return list(loud[np.diff(loud, prepend=-RATE) > RATE // 4] / RATE)


class WindowsPipe(io.FileIO):
    """It claims to be seekable, and a seek does nothing."""

    def seekable(self):
        return True

    def seek(self, *_):
        return 0

    def tell(self):
        return 0


def read_piped(data, raw=None):
    reading, writing = os.pipe()

    def feed():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=feed, daemon=True).start()
    with WindowsPipe(reading) as pipe:
        return np.concatenate(list(audio.from_pipe(pipe, "stdin", raw).at(RATE)))
