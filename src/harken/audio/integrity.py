"""Noticing that a file is cut short or damaged. FFmpeg mostly carries on, which would move every later event."""

import io
import logging
import os
from collections.abc import Iterator

import av
from av.container import InputContainer

from harken.errors import AudioError

log = logging.getLogger(__name__)

# Seconds by which timestamps and lengths may be off in a sound file, through priming, padding and rounding.
_SLACK = 0.1
_LONGEST_GAP = 3600.0
_LARGEST_MP3_FRAME, _LARGEST_OGG_PAGE = 2881, 65_307
# In these a jump in time means that something was lost. Video and broadcast formats have gaps by design.
_GAPLESS = ("ogg", "flac", "wv")
_STATING_THEIR_LENGTH = ("flac", "wv", "mov", "matroska")


def is_cut_short(file: io.FileIO) -> bool:
    """For WAV, AIFF and Ogg, whose length FFmpeg takes from what is there and not from what should be."""
    size, head = os.fstat(file.fileno()).st_size, file.read(8)
    file.seek(max(0, size - _LARGEST_OGG_PAGE) if head[:4] == b"OggS" else size)
    tail = file.read()
    file.seek(0)
    if head[:4] in (b"RIFF", b"FORM"):
        stated = int.from_bytes(head[4:], "little" if head[:4] == b"RIFF" else "big")
        # Writers to a pipe leave a size of about 2 or 4 GiB, and some others miscount their header.
        unknown = any(abs(stated - mark) < 1 << 16 for mark in (0x7F000000, 1 << 31, 1 << 32))
        return not unknown and stated > size + 256
    if head[:4] == b"OggS" and (start := tail.rfind(b"OggS\0")) >= 0:
        page = tail[start:]
        # The last page of a whole stream says that it is the last.
        return (
            len(page) < 27
            or not page[5] & 4
            or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
        )
    return False


class Inspector:
    """Passes frames on, with silence in the place of any that are lost. Damage is an error, unless salvaging."""

    def __init__(self, name: str, salvage: bool) -> None:
        self.name, self._salvage = name, salvage
        self._reported = False

    def report(self, problem: str) -> None:
        if not self._salvage:
            raise AudioError(f"{self.name}: {problem}; --salvage uses what is left of it")
        if not self._reported:
            log.warning(
                "%s: %s; using what is left, where later times may be early", self.name, problem
            )
        self._reported = True

    def frames(self, container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
        kind = container.format.name.partition(",")[0]
        # In a video, time counts from the first picture.
        start = (
            container.start_time / av.time_base
            if container.streams.video and container.start_time is not None
            else None
        )
        origin = start if kind in ("mov", "matroska", "mpegts") else None
        seconds = undecoded = 0.0
        for packet, frames in self._packets(container, track):
            if frames is None or (kind == "mp3" and packet.size > _LARGEST_MP3_FRAME):
                # Tags, and the stump of a frame at either end, do not decode, and are no damage.
                tagged = any(mark in bytes(packet) for mark in (b"ID3", b"TAG"))
                undecoded += (
                    0
                    if tagged or not seconds
                    else float((packet.duration or 1) * (packet.time_base or 0))
                )
                if frames is None:
                    continue
            if undecoded and frames:
                self.report(f"is damaged at {seconds:.1f} s")
                undecoded = 0.0
            for frame in frames:
                if frame.time is not None:
                    origin = frame.time if origin is None else origin
                    gap = frame.time - origin - seconds
                    if gap > _LONGEST_GAP or (gap > _SLACK and kind in _GAPLESS):
                        self.report(f"is damaged at {seconds:.1f} s")
                    elif gap > _SLACK and seconds and not self._reported:
                        log.warning(
                            "%s: has gaps, the first at %.1f s, which count as silence",
                            self.name,
                            seconds,
                        )
                        self._reported = True
                    if _SLACK < gap <= _LONGEST_GAP:
                        yield from _silence(frame, round(gap * frame.sample_rate))
                        seconds += gap
                    elif abs(gap) > _SLACK:
                        origin += (
                            gap  # Streams that were joined end to end each start their clock anew.
                        )
                seconds += frame.samples / frame.sample_rate
                yield frame
        if not seconds:
            raise AudioError(f"{self.name}: not audio, or holds no samples")
        stated = _stated_length(container, track, kind)
        if undecoded > _SLACK or seconds < stated - 2 * _SLACK:
            self.report(
                f"is cut short or damaged: only {seconds:.1f} of {max(stated, seconds + undecoded):.1f} s decode"
            )

    def _packets(
        self, container: InputContainer, track: av.AudioStream
    ) -> Iterator[tuple["av.Packet[av.AudioStream]", list[av.AudioFrame] | None]]:
        """Each packet with its frames, or None if it does not decode."""
        try:
            for packet in container.demux(track):
                try:
                    frames = track.decode(packet)
                except av.FFmpegError:
                    frames = None
                yield packet, frames
        except av.FFmpegError:
            self.report("is damaged, or not audio: it cannot be read to its end")


def _stated_length(container: InputContainer, track: av.AudioStream, kind: str) -> float:
    """The length that the header states exactly, or 0. An MP3 has one only with the header that gives its start."""
    if kind not in _STATING_THEIR_LENGTH and not (kind == "mp3" and track.start_time):
        return 0.0
    if track.duration and track.time_base:
        return float(track.duration * track.time_base)
    return (
        (container.duration or 0) / av.time_base
        if len(container.streams) == 1 and kind == "matroska"
        else 0.0
    )


def _silence(like: av.AudioFrame, samples: int) -> Iterator[av.AudioFrame]:
    for start in range(0, samples, 1 << 16):
        frame = av.AudioFrame("flt", like.layout, min(1 << 16, samples - start))
        frame.sample_rate = like.sample_rate
        frame.planes[0].update(bytes(frame.planes[0].buffer_size))
        yield frame
