"""Any recording as a stream of mono float32 blocks at one sample rate."""

from harken.audio.decoding import Encoding, RawFormat
from harken.audio.excerpts import Excerpt, read_excerpt, read_excerpts
from harken.audio.lengths import Header, duration, read_header, stated_duration
from harken.audio.mono import Audio, Mono, from_blocks, from_pipe, open_mono, stream
from harken.audio.names import find_recordings, is_audio_name, recording_id
from harken.audio.samples import Samples

__all__ = [
    "Audio",
    "Encoding",
    "Excerpt",
    "Header",
    "Mono",
    "RawFormat",
    "Samples",
    "duration",
    "find_recordings",
    "from_blocks",
    "from_pipe",
    "is_audio_name",
    "open_mono",
    "read_excerpt",
    "read_excerpts",
    "read_header",
    "recording_id",
    "stated_duration",
    "stream",
]
