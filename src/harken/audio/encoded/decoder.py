"""Decoding a track so that every sample keeps its place in time.

FFmpeg mostly carries on past what is lost, which would move every later event.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from harken.audio.encoded import mp3
from harken.audio.encoded.containers import choose_track, format_of, moving_pictures
from harken.audio.problems import Problems
from harken.audio.samples import BLOCK, Pieces, Samples, check_limits, silence

# Seconds by which timestamps may be off in a sound file, through priming, padding and rounding.
SLACK = 0.1
_LONGEST_GAP = 3600.0
# These number their samples, so that the smallest jump is a loss.
_COUNTING = ("flac", "wv")
_COUNTING_SLACK = 0.001
# Broadcasts lose packets in the normal run of things, and stamp each with its time.
_BROADCAST = ("mpegts", "mpeg", "flv")
# A recording of these may begin in the middle of a frame.
_JOINED_ANYWHERE = (*_BROADCAST, "mp3", "aac", "ac3", "eac3", "loas", "wav", "avi")
# AMR codes a pause as frames of at most this many bytes, which older FFmpegs cannot decode.
_AMR_PAUSE_BYTES = 6
_AMR_FRAME_SECONDS = 0.02
# Live audio is passed on in pieces of this many seconds.
_LIVE_SECONDS = 0.125


class _Gap(NamedTuple):
    rate: int
    channels: int
    samples: int


class Decoder:
    """One pass over a container's audio.

    `pauses_are_meant` says whether a jump in time can be the recorder's own. With
    `length_is_known`, the caller checks whether what did not decode was audio at all.
    """

    def __init__(
        self,
        container: InputContainer,
        problems: Problems,
        pauses_are_meant: Callable[[], bool] = lambda: True,
        length_is_known: bool = False,
    ) -> None:
        self.track = choose_track(container, problems)
        self.format = format_of(container)
        # How far the audio has got.
        self.seconds = 0.0
        # The timestamp of the start. In a video, time counts from the first picture.
        self.origin: float | None = None
        if moving_pictures(container) and container.start_time is not None:
            self.origin = container.start_time / av.time_base
        # Where the first unreadable stretch began.
        self.first_loss: float | None = None
        # Seconds of packets that have failed since the last one that decoded.
        self.undecoded = 0.0
        self.last_decoded: av.Packet[av.AudioStream] | None = None
        self.has_gaps = False
        self.broke_off = False
        self._container = container
        self._problems = problems
        self._pauses_are_meant = pauses_are_meant
        self._length_is_known = length_is_known
        self._slack = _COUNTING_SLACK if self.format in _COUNTING else SLACK

    def pieces(
        self, may_wait: Callable[[], bool] = lambda: False, first: av.AudioFrame | None = None
    ) -> Pieces:
        """The samples from here on, after `first` if the caller has taken a frame already.

        `may_wait` says whether the next frame may have yet to arrive. Pieces are then short.
        """
        batch = None
        for frame in itertools.chain([first] if first else [], self._frames()):
            if isinstance(frame, _Gap):
                if batch:
                    yield from batch.take()
                check_limits(self._problems.name, frame.rate, frame.channels)
                yield from silence(*frame)
                continue
            if batch is None or not batch.add(frame):
                if batch:
                    yield from batch.take()
                check_limits(self._problems.name, frame.sample_rate, frame.layout.nb_channels)
                batch = _Batch(frame)
            if batch.samples >= (_LIVE_SECONDS * frame.sample_rate if may_wait() else BLOCK):
                yield from batch.take()
        if batch:
            yield from batch.take()

    def _frames(self) -> Iterator[av.AudioFrame | _Gap]:
        decode = self.track.codec_context.decode
        largest = mp3.LARGEST_FRAME if self.format == "mp3" else float("inf")
        for packet in self._packets():
            try:
                frames = decode(packet)
            except av.FFmpegError:
                yield from self._in_place_of(packet)
                continue
            if packet.size > largest and not _holds_tag(packet):
                self._lose()  # FFmpeg has searched a long way for this frame.
            # The last packet is empty, and only brings out what the decoder has held back.
            if frames and packet.size:
                self.last_decoded = packet
                if self.undecoded:
                    yield from self._resume(frames[0])
            for frame in frames:
                time = frame.time
                if time is not None:
                    if self.origin is None:
                        self.origin = time - self.seconds
                    gap = time - self.origin - self.seconds
                    if abs(gap) > self._slack:
                        yield from self._bridge(gap, frame)
                self.seconds += frame.samples / frame.sample_rate
                yield frame

    def _packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        try:
            yield from self._container.demux(self.track)
        except (av.FFmpegError, IndexError):  # PyAV trips over a track that appears midway.
            self.broke_off = True

    def _in_place_of(self, packet: "av.Packet[av.AudioStream]") -> Iterator[_Gap]:
        codec = self.track.codec_context
        if codec.name.startswith("amr") and 0 < packet.size <= _AMR_PAUSE_BYTES:
            yield self._gap(_AMR_FRAME_SECONDS, codec.sample_rate, codec.layout.nb_channels)
        elif packet.size and (self.seconds or self.format not in _JOINED_ANYWHERE):
            seconds = float((packet.duration or 1) * (packet.time_base or 0))
            if not _holds_tag(packet):
                self.undecoded += seconds

    def _resume(self, frame: av.AudioFrame) -> Iterator[_Gap]:
        """Audio follows packets that did not decode, so they were not just a ragged end."""
        lost = self.undecoded
        self.undecoded = 0.0
        if self.seconds == 0 and lost <= SLACK:
            return  # Some encoders begin with a packet that is no audio.
        if self.format in _BROADCAST:
            self._problems.warn("has lost packets, the first{at}; using silence", self.seconds)
        else:
            self._lose()
        # Timestamps, where they tell of more, make up the rest.
        if lost <= _LONGEST_GAP:
            yield self._gap(lost, frame.sample_rate, frame.layout.nb_channels)

    def _lose(self) -> None:
        if self.first_loss is None:
            self.first_loss = self.seconds
        if not self._length_is_known:
            self._problems.damage(self.seconds)

    def _bridge(self, gap: float, frame: av.AudioFrame) -> Iterator[_Gap]:
        assert self.origin is not None
        if gap < 0 or gap > _LONGEST_GAP:
            # Streams that were joined end to end each have a clock of their own.
            if gap > 0 and self.format not in _BROADCAST:
                self._problems.damage(self.seconds)
            elif gap > 0:
                self._problems.warn("its clock jumps{at}; times go on without a gap", self.seconds)
            elif self.has_gaps:
                self._problems.warn(
                    "its clock goes back{at}; later times may be late", self.seconds
                )
            self.origin += gap
            return
        if self.format in _COUNTING or not self._pauses_are_meant():
            self._problems.damage(self.seconds)
        elif self.seconds:  # Sound that begins after the picture is no gap.
            self.has_gaps = True
            self._problems.warn("has gaps, the first{at}, which count as silence", self.seconds)
        yield self._gap(gap, frame.sample_rate, frame.layout.nb_channels)

    def _gap(self, seconds: float, rate: int, channels: int) -> _Gap:
        samples = round(seconds * rate)
        self.seconds += samples / rate
        return _Gap(rate, channels, samples)


class _Batch:
    """Gathers frames of one format, as converting each by itself takes as long as decoding it."""

    def __init__(self, first: av.AudioFrame) -> None:
        self._fifo = av.AudioFifo()
        self._to_float = av.AudioResampler("flt")
        self.add(first)

    def add(self, frame: av.AudioFrame) -> bool:
        """False if the frame has another format."""
        frame.pts = None  # Or the queue would insist that they have no gaps.
        try:
            self._fifo.write(frame)
        except ValueError:
            return False
        return True

    @property
    def samples(self) -> int:
        return self._fifo.samples

    def take(self) -> Pieces:
        if gathered := self._fifo.read():
            for frame in self._to_float.resample(gathered):
                samples: Samples = np.asarray(frame.to_ndarray(), np.float32)
                yield frame.sample_rate, samples.reshape(frame.samples, -1)


def _holds_tag(packet: "av.Packet[av.AudioStream]") -> bool:
    data = bytes(packet)
    return b"ID3" in data or b"TAG" in data
