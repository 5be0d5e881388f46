"""Starting to decode in the middle of a track, at a known sample."""

import av
from av.container import InputContainer

from harken.audio.encoded.containers import moving_pictures
from harken.audio.encoded.decoder import SLACK, Decoder

# In these, a timestamp says where a frame lies. In broadcast formats, clocks may start anew.
SEEKABLE = (
    *("aac", "aiff", "amr", "ape", "asf", "au", "caf", "flac", "matroska", "mov", "mp3"),
    *("nistsphere", "ogg", "tta", "w64", "wav", "wv"),
)
# Lossy decoders depend on earlier frames, and settle within this many seconds.
_RUN_UP = 1.0
# Vorbis frames differ in length, by multiples of this many samples.
_VORBIS_STEP = 128


def seek(container: InputContainer, decoder: Decoder, seconds: float) -> av.AudioFrame | None:
    """Move a new decoder to somewhat before a time, and return the frame that it finds there.

    With None, the decoder is spent, and the track must be decoded from its start.
    """
    track = decoder.track
    first = _next_frame(container, track)
    if first is None:
        return None
    rate = first.sample_rate
    late = 0.0 if decoder.origin is None else _time(first) - decoder.origin
    lead = round(late * rate) if late > SLACK else 0

    origin = _time(first) - lead / rate
    stated = container.duration / av.time_base if container.duration else seconds
    target = origin + min(seconds, stated) - _RUN_UP
    if target <= _time(first):
        return None
    # The timestamp of the first frame after a seek can be off, so the second one counts.
    landed = _jump(container, decoder, target)
    frame = _next_frame(container, track) if landed else None
    if landed and not frame:  # That was the last one: the track is shorter than it seemed.
        _jump(container, decoder, _time(landed) - _RUN_UP)
        frame = _next_frame(container, track)
    if frame is None or frame.sample_rate != rate or _time(frame) <= _time(first):
        return None

    position = lead + _samples_between(first, frame, track)
    if position > seconds * rate:
        return None
    decoder.origin = _time(frame) - position / rate
    decoder.seconds = (position + frame.samples) / rate
    return frame


def _jump(container: InputContainer, decoder: Decoder, time: float) -> av.AudioFrame | None:
    # Matroska's index lists only pictures.
    videos = moving_pictures(container) if decoder.format == "matroska" else []
    indexed = videos[0] if videos else decoder.track
    if not indexed.time_base:
        return None
    try:
        container.seek(int(time / float(indexed.time_base)), stream=indexed)
    except av.FFmpegError:
        return None
    return _next_frame(container, decoder.track)


def _next_frame(container: InputContainer, track: av.AudioStream) -> av.AudioFrame | None:
    """The next frame, if it has a timestamp and its packet holds no other."""
    try:
        for packet in container.demux(track):
            try:
                frames = track.codec_context.decode(packet)
            except av.InvalidDataError:
                continue
            if frames:
                return frames[0] if len(frames) == 1 and frames[0].time is not None else None
    except av.FFmpegError:
        pass
    return None


def _time(frame: av.AudioFrame) -> float:
    assert frame.time is not None
    return frame.time


def _samples_between(first: av.AudioFrame, frame: av.AudioFrame, track: av.AudioStream) -> int:
    samples = (_time(frame) - _time(first)) * first.sample_rate
    tick = float(track.time_base or 0) * first.sample_rate
    if tick > 1:
        # Timestamps in milliseconds are coarser than samples, but frames lie on a grid.
        step = _VORBIS_STEP if track.codec_context.name == "vorbis" else frame.samples
        on_grid = first.samples + round((samples - first.samples) / step) * step
        if abs(on_grid - samples) <= 2 * tick:
            return on_grid
    return round(samples)
