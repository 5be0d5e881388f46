"""A file that is cut short is used with a warning. Damage that would shift times is an error."""

import wave

import numpy as np
import pytest
from support.audio import write_audio
from support.formats.recordings import ONSET, RATE, SECONDS, onsets, read, recording

from harken import audio
from harken.errors import AudioError


@pytest.mark.parametrize("suffix", ["wav", "w64", "aiff", "caf", "au", "flac", "mp3", "ogg", "mka"])
def test_a_cut_file_is_used_with_a_warning(suffix, encoded, save, warned):
    data = encoded(suffix)
    path = save(f"a.{suffix}", data[: len(data) * 19 // 20 + 1])
    samples = read(path)
    assert onsets(samples) == onsets(read(save(f"whole.{suffix}", data)))
    assert warned() == f"{path}: is cut short; using what is there"
    assert audio.duration(path) == pytest.approx(len(samples) / RATE, abs=1e-4)


def test_a_cut_rf64_file_is_used_with_a_warning(save, tmp_path, warned):
    whole = write_audio(tmp_path / "a.wav", recording(), RATE, options={"rf64": "always"})
    assert len(read(whole)) == SECONDS * RATE
    assert warned() == ""
    assert onsets(read(save("b.wav", whole.read_bytes()[:-RATE]))) == pytest.approx([6], abs=0.01)
    assert "cut short" in warned()


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg"])
def test_zeros_in_place_of_the_end_are_a_cut(suffix, encoded, save, warned):
    data = encoded(suffix)
    path = save(f"a.{suffix}", data[: len(data) // 2].ljust(len(data), b"\0"))
    seconds = len(read(path)) / RATE
    assert 2.5 < seconds < 4.5
    assert "cut short" in warned()
    assert audio.duration(path) == pytest.approx(seconds, abs=1e-4)


def test_an_mp4_without_its_index_is_named_as_that(encoded, save):
    with pytest.raises(AudioError, match=r"a\.m4a: was cut off before its index"):
        read(save("a.m4a", encoded("m4a")[:-2000]))


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "m4a", "mka"])
@pytest.mark.parametrize("filler", [bytes, np.random.default_rng(1).bytes], ids=["zeros", "noise"])
def test_damage_in_the_middle_is_an_error(suffix, filler, encoded, save, warned):
    data = encoded(suffix)
    start = len(data) // 3
    size = len(data) // 10
    path = save(f"a.{suffix}", data[:start] + filler(size) + data[start + size :])
    with pytest.raises(AudioError, match=rf"a\.{suffix}: is damaged.*salvage"):
        read(path)
    assert len(onsets(read(path, salvage=True))) >= 1
    assert "using what is left" in warned()


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "mka"])
def test_bytes_lost_from_the_middle_do_not_pass_for_a_cut(suffix, encoded, save):
    data = encoded(suffix)
    with pytest.raises(AudioError, match="is damaged"):
        read(save(f"a.{suffix}", data[: len(data) // 3] + data[len(data) // 2 :]))


def test_packets_lost_from_a_broadcast_are_silence(encoded, save, warned):
    data = encoded("ts")
    samples = read(save("a.ts", data[: len(data) // 3] + data[len(data) // 2 :]))
    assert onsets(samples) == pytest.approx([ONSET], abs=0.1)
    assert "silence" in warned()


def test_nan_samples_are_an_error(tmp_path):
    with pytest.raises(AudioError, match=r"a\.wav: holds samples that are NaN"):
        read(write_audio(tmp_path / "a.wav", np.full(100, np.nan), RATE))


@pytest.mark.parametrize(
    ("rate", "channels", "cause"),
    [(100, 1, "sample rate of 100 Hz"), (10**8, 1, "sample rate"), (8000, 200, "200 channels")],
)
def test_headers_beyond_the_limits_are_refused(rate, channels, cause, tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(40_000))
    with pytest.raises(AudioError, match=cause):
        read(tmp_path / "a.wav")


@pytest.mark.parametrize("suffix", ["wav", "w64", "aiff", "caf", "au", "flac", "mp3", "ogg", "mka"])
def test_a_broken_header_gives_audio_or_a_clear_error(suffix, encoded, save):
    random = np.random.default_rng(0)
    for _ in range(15):
        data = bytearray(encoded(suffix)[: random.choice([random.integers(1, 200), 6000])])
        data[random.integers(min(len(data), 100))] = random.choice([0, 127, 255])
        path = save(f"a.{suffix}", data)
        assert audio.stated_duration(path) >= 0
        try:
            assert audio.duration(path) > 0
            assert len(audio.read_excerpt(path, 0, 1).samples)
        except AudioError as error:
            assert str(error).startswith(f"{path}: ")
