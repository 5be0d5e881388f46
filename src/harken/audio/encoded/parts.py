"""One encoded file among those that a recording may consist of."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass

import av
from av.container import InputContainer

from harken.audio.encoded import mp3, ogg
from harken.audio.encoded.containers import choose_track, format_of, moving_pictures, open_span
from harken.audio.encoded.decoder import SLACK, Decoder
from harken.audio.encoded.framing import framing_of, is_one_finished_mp4, lacks_mp4_index
from harken.audio.encoded.seeking import SEEKABLE, seek
from harken.audio.problems import Problems
from harken.audio.samples import Pieces, Samples
from harken.audio.sources import Span

# Nearer to the start, seeking gains nothing.
_SHORTEST_SEEK = 3.0
_MP3_FRAME_SLACK = 0.01
# In bytes: room for an unfinished frame, and for an index or tags after it.
_LARGEST_STUMP = 1 << 17


@dataclass(frozen=True)
class EncodedPart:
    # In bytes.
    start: int
    end: int
    # A WAV with a codec, whose samples take more than its header states.
    ignore_length: bool = False

    def seconds(self, span: Span, problems: Problems) -> float:
        span = span.between(self.start, self.end)
        seconds = trusted_seconds(span, problems)
        if seconds is not None:
            return seconds
        with self._open(span, problems) as container:
            estimate = (container.duration or 0) / av.time_base or _last_timestamp(container)
        position, pieces = self._from(span, problems, estimate)
        return position + count_seconds(pieces)

    def pieces(self, span: Span, problems: Problems) -> Pieces:
        return self._all(span.between(self.start, self.end), problems)

    def pieces_from(self, span: Span, problems: Problems, seconds: float) -> tuple[float, Pieces]:
        return self._from(span.between(self.start, self.end), problems, seconds)

    def _all(self, span: Span, problems: Problems) -> Generator[tuple[int, Samples]]:
        with self._open(span, problems) as container:
            decoder = _decoder(container, span, problems)
            yield from decoder.pieces()
            _check_end(container, decoder, span, problems)

    def _from(self, span: Span, problems: Problems, seconds: float) -> tuple[float, Pieces]:
        # What is salvaged has the times that decoding from the start gives it.
        if seconds >= _SHORTEST_SEEK and not problems.salvage:
            container = self._open(span, problems)
            decoder = _decoder(container, span, problems)
            if decoder.format in SEEKABLE and (frame := seek(container, decoder, seconds)):
                position = decoder.seconds - frame.samples / frame.sample_rate
                return position, _closing(container, decoder.pieces(first=frame))
            container.close()
        return 0.0, self._all(span, problems)

    def _open(self, span: Span, problems: Problems) -> InputContainer:
        if lacks_mp4_index(span):
            raise problems.error("was cut off before its index was written, and cannot be decoded")
        return open_span(span, problems, {"ignore_length": "1"} if self.ignore_length else {})


def encoded_parts(span: Span) -> list[EncodedPart]:
    edges = [*framing_of(span).file_starts(span), span.size]
    return [EncodedPart(start, end) for start, end in itertools.pairwise(edges)]


def trusted_seconds(span: Span, problems: Problems) -> float | None:
    """The length, if the span is one whole file whose header states it."""
    framing = framing_of(span)
    if framing.name == "ogg":
        is_trusted = ogg.is_one_finished_stream(span)
    elif framing.name == "mov":
        is_trusted = is_one_finished_mp4(span)
    else:
        return framing.trusted_seconds(span)
    if not is_trusted:
        return None
    with open_span(span, problems) as container:
        track = choose_track(container, problems)
        seconds = _track_seconds(track)
        if not seconds or (framing.name == "ogg" and len(container.streams.audio) > 1):
            return None
        if track.codec_context.name == "opus" and framing.name == "ogg":
            seconds -= ogg.opus_pre_skip(span) / 48_000
        if moving_pictures(container):
            start = float((track.start_time or 0) * (track.time_base or 0))
            late = start - (container.start_time or 0) / av.time_base
            seconds += late if late > SLACK else 0
        rate = track.codec_context.sample_rate
        return round(seconds * rate) / rate if rate else None


def count_seconds(pieces: Pieces) -> float:
    counts = Counter[int]()
    for rate, samples in pieces:
        counts[rate] += len(samples)
    return math.fsum(count / rate for rate, count in counts.items())


def _last_timestamp(container: InputContainer) -> float:
    """For a file that was written live and states no length, as a browser's WebM does."""
    if format_of(container) not in SEEKABLE:
        return 0.0
    last = None
    with contextlib.suppress(av.FFmpegError, IndexError):  # Decoding tells what is wrong.
        for packet in container.demux():
            if packet.pts is not None:
                last = packet
    return 0.0 if last is None else float((last.pts or 0) * (last.time_base or 0))


def _decoder(container: InputContainer, span: Span, problems: Problems) -> Decoder:
    if format_of(container) == "ogg":
        return Decoder(container, problems, functools.cache(lambda: ogg.is_intact(span)))
    is_whole_mp3 = format_of(container) == "mp3" and mp3.trusted_seconds(span) is not None
    return Decoder(container, problems, length_is_known=is_whole_mp3)


def _closing(container: InputContainer, pieces: Pieces) -> Pieces:
    with container:
        yield from pieces


def _check_end(container: InputContainer, decoder: Decoder, span: Span, problems: Problems) -> None:
    """Tell a file that ends early, whose times are right, from one that has lost its middle."""
    framing = framing_of(span)
    trusted = framing.trusted_seconds(span)
    is_whole = trusted is not None or framing.is_whole(span)
    missing = (trusted or _stated_seconds(container, decoder)) - decoder.seconds
    ends_early = missing > 2 * SLACK or decoder.undecoded > SLACK or decoder.broke_off

    if decoder.first_loss is not None and trusted and missing > _MP3_FRAME_SLACK:
        problems.damage(decoder.first_loss)
    elif is_whole is False and decoder.has_gaps:
        problems.damage()  # The bytes are missing from the gaps, and not from the end.
    elif ends_early and _has_lost_audio(container, decoder, span, bool(is_whole)):
        problems.damage()
    elif decoder.first_loss is not None and not problems.salvage:
        problems.warn("has bytes that are no audio{at}; passing over them", decoder.first_loss)
    elif decoder.seconds == 0:
        return  # The caller says that there is no audio.
    elif is_whole is False or (is_whole is None and ends_early):
        problems.cut_short()
    elif ends_early and decoder.format != "ogg":
        problems.warn("ends{at}, sooner than its header states", decoder.seconds)


def _has_lost_audio(
    container: InputContainer, decoder: Decoder, span: Span, is_whole: bool
) -> bool:
    """Whether a file that decodes to less than it should has more wrong with it than its end."""
    if decoder.format == "ogg":
        return is_whole and not ogg.is_intact(span)
    if is_whole and decoder.format in ("mp3", "flac"):
        return True
    last = decoder.last_decoded
    if last is None or last.pos is None or moving_pictures(container):
        return False
    # Much is left that did not decode, and it is not the zeros that a power cut leaves.
    undecoded = span.size - last.pos
    return undecoded > 4 * last.size + _LARGEST_STUMP and any(span.tail(mp3.LARGEST_FRAME))


def _stated_seconds(container: InputContainer, decoder: Decoder) -> float:
    """The length according to the header, or 0 where FFmpeg would only estimate it."""
    if decoder.format in ("flac", "wv", "tta", "ape", "mov", "ogg"):
        return _track_seconds(decoder.track)
    if decoder.format == "matroska" and len(container.streams) == 1:
        return (container.duration or 0) / av.time_base
    return 0.0


def _track_seconds(track: av.AudioStream) -> float:
    return float((track.duration or 0) * (track.time_base or 0))
