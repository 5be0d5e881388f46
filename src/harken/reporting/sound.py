"""Sound for a page to play."""

import io

import av

from harken.audio import Samples

# The rates at which MP3 has a bit rate of two bits a sample.
MP3_RATES = (8_000, 16_000, 24_000, 32_000, 48_000)
_BITS_PER_SAMPLE = 2


class Mp3Encoder:
    """Encodes at a constant bit rate, in which every browser seeks exactly."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp3")
        faster = {"compression_level": "7"}  # LAME's scale runs from 0 (slowest) to 9.
        self._track = self._container.add_stream("mp3", rate=rate, layout="mono", options=faster)
        self._track.bit_rate = _BITS_PER_SAMPLE * rate

    def feed(self, block: Samples) -> None:
        frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], format="fltp", layout="mono")
        frame.sample_rate = self.rate
        self._container.mux(self._track.encode(frame))

    def finish(self) -> bytes:
        self._container.mux(self._track.encode(None))
        self._container.close()
        return self._file.getvalue()


def mp3(samples: Samples, rate: int) -> bytes:
    """Mono samples as an MP3 file. `rate` is one of `MP3_RATES`."""
    encoder = Mp3Encoder(rate)
    encoder.feed(samples)
    return encoder.finish()
