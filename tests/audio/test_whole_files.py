"""A whole file that players play is never refused, and its sound keeps its time."""

import struct

import av
import numpy as np
import pytest
from av.stream import Disposition
from support.audio import write_audio
from support.formats.recordings import (
    CODECS,
    ONSET,
    RATE,
    SECONDS,
    onsets,
    read,
    read_piped,
    recording,
)

from harken import audio
from harken.errors import AudioError


def mux(container, track, samples, start=0):
    frame = av.AudioFrame.from_ndarray(samples.astype("f4")[None], format="flt", layout="mono")
    frame.sample_rate = RATE
    frame.pts = start * RATE
    container.mux([*track.encode(frame), *track.encode(None)])


def ogg_pages(data):
    return [bytearray(b"OggS" + page) for page in data.split(b"OggS")[1:]]


def with_checksum(page):
    page[22:26] = bytes(4)
    checksum = 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = struct.pack("<I", checksum)
    return page


@pytest.mark.parametrize("suffix", [suffix for suffix in CODECS if suffix != "wv"])
def test_joined_files_play_one_after_the_other(suffix, encoded, save, warned):
    single = len(read(save(f"a.{suffix}", encoded(suffix)))) / RATE
    path = save(f"b.{suffix}", encoded(suffix) * 2)
    first, second = onsets(read(path))
    assert second - first == pytest.approx(single, abs=0.001)
    assert warned() == ""
    assert audio.duration(path) == pytest.approx(2 * single, abs=0.07)


def test_cover_art_between_mp3s_is_not_taken_for_audio(encoded, save, warned):
    # The picture even holds what looks like frames.
    picture = np.random.default_rng(0).bytes(9000) + encoded("mp3")[3000:9000]
    size = bytes([0, 0, len(picture) >> 7, len(picture) & 127])
    tagged = b"ID3\3\0\0" + size + picture + encoded("mp3") + b"TAG" + bytes(125)
    single = read(save("single.mp3", encoded("mp3")))
    np.testing.assert_array_equal(read(save("a.mp3", tagged * 3)), np.tile(single, 3))
    assert warned() == ""


def test_each_stream_of_an_ogg_chain_has_its_own_settings(encoded, save, tmp_path):
    stereo = np.tile(recording()[:, None], (1, 2))
    vorbis = write_audio(tmp_path / "v.ogg", stereo, RATE, "vorbis").read_bytes()
    chain = vorbis + encoded("ogg") + vorbis
    samples = read(save("a.ogg", chain))
    assert onsets(samples) == pytest.approx([6, 14, 22], abs=0.03)
    np.testing.assert_array_equal(read_piped(chain), samples)


def test_an_ogg_file_needs_no_end_flag(encoded, save, warned):
    *pages, last = ogg_pages(encoded("ogg"))
    last[5] = 0
    samples = read(save("a.ogg", b"".join([*pages, with_checksum(last)])))
    assert onsets(samples) == pytest.approx([ONSET], abs=0.01)
    assert warned() == ""


def test_a_pause_in_an_intact_ogg_file_is_silence(encoded, save, warned):
    pages = ogg_pages(encoded("ogg"))
    for page in pages[5:]:
        (granule,) = struct.unpack_from("<q", page, 6)
        struct.pack_into("<q", page, 6, granule + 2 * 48_000)
        with_checksum(page)
    assert onsets(read(save("a.ogg", b"".join(pages)))) == pytest.approx([ONSET + 2], abs=0.01)
    assert "gaps" in warned()


def test_amr_pauses_keep_their_length(save, warned):
    speech = b"\x3c" + np.random.default_rng(0).bytes(31)
    pause = b"\x44" + bytes(5) + b"\x7c" * 7  # Comfort noise, and frames without data.
    samples = read(save("a.amr", b"#!AMR\n" + pause * 5 + speech * 20 + pause * 5))
    assert len(samples) == 2 * RATE
    assert np.abs(samples[round(0.8 * RATE) : round(1.2 * RATE)]).max() > 0.001
    assert warned() == ""


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_default_track_is_read_and_the_others_are_mentioned(suffix, tmp_path, warned):
    path = tmp_path / f"a.{suffix}"
    with av.open(str(path), "w") as container:
        silent = container.add_stream("alac", rate=RATE, layout="mono")
        default = container.add_stream("alac", rate=RATE, layout="mono")
        silent.disposition = 0
        default.disposition = Disposition.default.value
        mux(container, silent, np.zeros(RATE))
        mux(container, default, recording())
    assert onsets(read(path)) == pytest.approx([ONSET], abs=0.01)
    assert "has 2 audio tracks; using only track 2" in warned()


@pytest.mark.parametrize(
    ("suffix", "pictures", "sound", "late"),
    [
        ("mkv", "mpeg4", "flac", 2),
        ("mp4", "mpeg4", "aac", 2),
        ("flv", "flv", "aac", 2),
        ("flv", "flv", "aac", 120),
        ("ts", "mpeg4", "mp2", 20),
        ("nut", "mpeg4", "mp2", 2),
    ],
)
def test_times_in_a_video_count_from_its_first_picture(suffix, pictures, sound, late, tmp_path):
    path = tmp_path / f"a.{suffix}"
    with av.open(str(path), "w") as container:
        video = container.add_stream(pictures, rate=1, width=16, height=16)
        track = container.add_stream(sound, rate=RATE, layout="mono")
        for _ in range(late + SECONDS):
            container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")))
        container.mux(video.encode(None))
        mux(container, track, recording(), late)
    samples = read(path)
    assert onsets(samples) == pytest.approx([late + ONSET], abs=0.07)
    assert audio.duration(path) == pytest.approx(len(samples) / RATE, abs=0.07)
    excerpt = audio.read_excerpt(path, late + 5, late + 7).samples[:, 0]
    assert onsets(excerpt)[0] == pytest.approx(onsets(samples)[0] - late - 5, abs=0.001)


def test_a_tag_need_not_be_utf8(tmp_path, save):
    data = write_audio(tmp_path / "a.flac", recording(), RATE, "flac").read_bytes()
    assert b"encoder=Lavf" in data
    assert len(read(save("b.flac", data.replace(b"=Lavf", b"=L\xe9\xe0f")))) == SECONDS * RATE


@pytest.mark.parametrize("suffix", ["wav", "w64", "aiff", "caf", "au", "flac", "ogg", "mka", "ts"])
def test_a_pipe_gives_the_files_samples_though_it_claims_to_seek(suffix, encoded, save):
    expected = read(save(f"a.{suffix}", encoded(suffix)))
    np.testing.assert_array_equal(read_piped(encoded(suffix)), expected)


def test_an_mp4_that_cannot_be_streamed_says_so(encoded):
    with pytest.raises(AudioError, match="give it as a file"):
        read_piped(encoded("m4a"))
