"""Channels, rates and arrays."""

import http.server
import threading

import numpy as np
import pytest
from support.audio import burst, tone, write_audio

from harken import audio
from harken.errors import AudioError, UsageError


def samples(source, rate=16_000, **options):
    return np.concatenate(list(audio.stream(source, rate, **options)))


@pytest.mark.parametrize("channels", [2, 6, 8])
def test_channels_are_averaged_or_chosen(channels, tmp_path):
    recording = np.random.default_rng(0).uniform(-1, 1, (70_000, channels)).astype(np.float32)
    path = write_audio(tmp_path / "many.wav", recording, 16_000)
    np.testing.assert_allclose(samples(path), recording.mean(axis=1), atol=1e-6)
    np.testing.assert_array_equal(samples(path, channel=2), recording[:, 1])
    with pytest.raises(AudioError, match=r"many\.wav: has no channel 9"):
        samples(path, channel=9)


@pytest.mark.parametrize("rate", [8_000, 22_050, 44_100, 96_000])
def test_resampling_keeps_length_and_phase(rate, tmp_path):
    resampled = samples(write_audio(tmp_path / "tone.wav", tone(9, rate), rate))
    assert len(resampled) == 144_000
    np.testing.assert_allclose(resampled[100:-100], tone(9, 16_000)[100:-100], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.wav", "pcm_s24le"),
        ("a.flac", "flac"),
        ("a.mp3", "mp3"),
        ("a.ogg", "libopus"),
        ("a.m4a", "aac"),
    ],
)
def test_formats_agree_on_when_a_sound_is(name, codec, tmp_path):
    path = write_audio(tmp_path / name, burst(3, 1, 2, 48_000), 48_000, codec)
    loud = np.flatnonzero(np.abs(samples(path)) > 0.25) / 16_000
    assert (loud[0], loud[-1]) == pytest.approx((1, 2), abs=0.03)
    assert audio.duration(path) == pytest.approx(3, abs=0.05)


def test_arrays_of_any_usual_layout_agree():
    stereo = np.stack([tone(1, 16_000), tone(1, 16_000, 700)], axis=1)
    for array in (stereo, stereo.T, stereo.astype(np.float64), (stereo * 32768).astype(np.int16)):
        np.testing.assert_allclose(
            samples(array, sample_rate=16_000), stereo.mean(axis=1), atol=1e-4
        )
    with pytest.raises(UsageError, match="needs sample_rate"):
        samples(stereo)


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [
        (np.array([0.0, np.nan]), 16_000, "NaN"),
        (np.array([[np.inf, -np.inf]]), 16_000, "infinite"),
        (np.zeros(0), 16_000, "no audio samples"),
        (np.zeros(10), 10, "sample rate"),
        (np.zeros((100, 100)), 16_000, "100 channels"),
        (np.zeros((2, 2, 2)), 16_000, "one or two axes"),
    ],
)
def test_unusable_arrays_are_refused(array, rate, cause):
    with pytest.raises(AudioError, match=cause):
        samples(array, sample_rate=rate)


def test_a_playlist_cannot_reach_other_files_or_servers(tmp_path):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    write_audio(tmp_path / "other.wav", tone(1, 16_000), 16_000)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.mp3"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        )
        (tmp_path / "a.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
        for source in (tmp_path / "a.m3u8", tmp_path / "a.wav", url):
            with pytest.raises(AudioError):
                samples(source)
        server.shutdown()
    assert requests == []


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, seconds * 16_000).astype(np.float32)


@pytest.mark.parametrize("gain", [1, 0.6])
def test_an_inverted_channel_is_put_right(gain, warned):
    sound = noise(3) * (np.arange(48_000) > 20_000)
    hiss = np.stack([noise(3, 1), noise(3, 2)], axis=1) / 100
    stereo = np.stack([sound, -gain * sound], axis=1) + hiss
    mono = samples(stereo, sample_rate=16_000)
    np.testing.assert_allclose(mono, sound * (1 + gain) / 2, atol=0.01)
    assert "cancel" in warned()

    in_small_blocks = audio.from_blocks(np.array_split(stereo, 77), 16_000).at(16_000)
    np.testing.assert_array_equal(np.concatenate(list(in_small_blocks)), mono)


def test_a_channel_that_comes_right_again_is_no_longer_inverted():
    sound = noise(2)
    other = np.where(np.arange(32_000) < 16_384, -sound, sound)
    np.testing.assert_array_equal(samples(np.stack([sound, other], 1), sample_rate=16_000), sound)


def test_an_inverted_tone_is_put_right_despite_dither():
    sound = tone(1, 16_000)
    stereo = np.stack([sound + noise(1, 1) / 1000, -sound + noise(1, 2) / 1000], axis=1)
    np.testing.assert_allclose(samples(stereo, sample_rate=16_000), sound, atol=0.001)


def test_a_whistle_that_reaches_two_microphones_out_of_phase_is_only_averaged(warned):
    whistle = tone(2, 16_000, 2000)
    stereo = np.stack([whistle + noise(2, 1) / 4, -whistle + noise(2, 2) / 4], axis=1)
    np.testing.assert_array_equal(samples(stereo, sample_rate=16_000), stereo.mean(axis=1))
    assert warned() == ""
