"""Lengths and excerpts, without decoding the whole recording."""

import numpy as np
import pytest
from support.audio import tone, write_audio
from support.formats.recordings import CODECS, RATE, SECONDS

from harken import audio
from harken.audio.decoding import decode_file
from harken.audio.encoded import parts

# These make up noise as they decode, or carry rounding errors along.
INEXACT = ("m4a", "flv", "wma", "ogg")


def straight(path):
    pieces = list(decode_file(path))
    return pieces[0][0], np.concatenate([samples for _, samples in pieces])


@pytest.fixture
def decoded(monkeypatch):
    """The seconds of each piece that is decoded."""
    seconds = []
    pieces = parts.Decoder.pieces

    def watched(*arguments, **options):
        for rate, samples in pieces(*arguments, **options):
            seconds.append(len(samples) / rate)
            yield rate, samples

    monkeypatch.setattr(parts.Decoder, "pieces", watched)
    return seconds


@pytest.mark.parametrize("suffix", CODECS)
def test_an_excerpt_equals_that_stretch_of_the_whole(suffix, encoded, save):
    path = save(f"a.{suffix}", encoded(suffix))
    rate, whole = straight(path)
    for start, end in [(0, 0.5), (5.9003, 6.7), (7.5, 99), (50, 51)]:
        expected = whole[round(start * rate) : round(end * rate)]
        excerpt = audio.read_excerpt(path, start, end)
        assert excerpt.rate == rate
        np.testing.assert_allclose(excerpt.samples, expected, atol=0.02 * (suffix in INEXACT))


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "m4a", "mka"])
def test_an_excerpt_is_found_by_seeking(suffix, encoded, save, decoded):
    audio.read_excerpt(save(f"a.{suffix}", encoded(suffix)), 7.5, 7.6)
    assert 0 < sum(decoded) < SECONDS - 1


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a"])
def test_many_excerpts_are_exact_and_may_overlap(suffix, encoded, save):
    path = save(f"a.{suffix}", encoded(suffix) * 2)
    rate, whole = straight(path)
    times = [(0.1, 9), (0.2, 0.3), (7.9, 8.1), (15.5, 17), (20, 21)]
    for (start, end), excerpt in zip(times, audio.read_excerpts(path, times), strict=True):
        np.testing.assert_array_equal(
            excerpt.samples, whole[round(start * rate) : round(end * rate)]
        )


def test_an_excerpt_across_two_formats_has_the_higher_rate(tmp_path, save):
    low = write_audio(tmp_path / "low.flac", tone(4, 8000), 8000, "flac")
    high = write_audio(tmp_path / "high.flac", tone(4, RATE), RATE, "flac")
    excerpt = audio.read_excerpt(save("a.flac", low.read_bytes() + high.read_bytes()), 3.5, 4.5)
    assert (excerpt.rate, len(excerpt.samples)) == (RATE, RATE)
    np.testing.assert_allclose(excerpt.samples[8000:, 0], tone(0.5, RATE), atol=1e-4)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3", "ogg", "m4a"])
def test_a_sound_header_gives_the_duration_without_decoding(suffix, encoded, save, decoded):
    path = save(f"a.{suffix}", encoded(suffix))
    seconds = audio.duration(path)
    assert audio.stated_duration(path) == pytest.approx(SECONDS, abs=0.2)
    assert decoded == []
    rate, whole = straight(path)
    # Older FFmpegs keep the padding at the end of an MP4.
    assert seconds == pytest.approx(len(whole) / rate, abs=0.07 * (suffix == "m4a"))


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 48_000])
def test_an_mp3_of_one_bit_rate_needs_no_header_for_its_length(rate, tmp_path, save, decoded):
    options = {"write_xing": "0"}
    path = write_audio(tmp_path / "a.mp3", tone(4, rate), rate, "libmp3lame", options=options)
    seconds = audio.duration(path)
    data = path.read_bytes()
    assert audio.duration(save("tagged.mp3", data + b"TAG" + bytes(125))) == seconds
    assert decoded == []
    assert seconds == pytest.approx(len(straight(path)[1]) / rate)
    # With a second tag in the middle, or zeros at the end, the size says nothing.
    for changed in (data * 2, data[: len(data) // 2].ljust(len(data), b"\0")):
        path = save("b.mp3", changed)
        assert audio.duration(path) == pytest.approx(len(straight(path)[1]) / rate)


def test_a_webm_that_was_written_live_is_decoded_only_at_its_end(tmp_path, decoded):
    options = {"live": "1"}
    path = write_audio(tmp_path / "a.webm", tone(8, 48_000), 48_000, "libopus", options=options)
    assert audio.stated_duration(path) == 0
    seconds = audio.duration(path)
    assert sum(decoded) < 2
    assert seconds == pytest.approx(len(straight(path)[1]) / 48_000)


def test_a_length_that_ffmpeg_would_estimate_is_counted(save):
    # AMR frames of 20 ms, at the lowest bit rate and then at the highest.
    path = save("a.amr", b"#!AMR\n" + (b"\x04" + bytes(12)) * 500 + (b"\x3c" + bytes(31)) * 500)
    assert audio.stated_duration(path) != pytest.approx(20, abs=1)
    assert audio.duration(path) == pytest.approx(20)


def test_what_cannot_be_read_states_no_duration(tmp_path, save):
    for path in (save("a.wav", b"text"), tmp_path / "missing.wav", tmp_path / ("x" * 300)):
        assert audio.stated_duration(path) == 0
