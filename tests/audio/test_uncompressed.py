"""Headers whose sizes are wrong, and triggered recordings."""

import av
import numpy as np
import pytest
from support.audio import write_audio
from support.formats.recordings import RATE, read, read_piped
from support.formats.wav import chunk, wav

from harken import audio
from harken.errors import AudioError

NUMBERS = np.random.default_rng(0).integers(-9000, 9000, RATE).astype(np.int16)
SAMPLES = NUMBERS / np.float32(32768)
COMMENT = chunk(b"LIST", b"INFO" + chunk(b"ICMT", "mésange".encode("latin-1") * 99))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *(("wav", f"pcm_{name}") for name in ("u8", "s16le", "s24le", "s32le", "f32le", "f64le")),
        *(("aiff", f"pcm_{name}") for name in ("s8", "s16le", "s24be", "f32be")),
        *(("caf", f"pcm_{name}") for name in ("s16be", "s24le", "f32le")),
        *(("au", f"pcm_{name}") for name in ("s8", "s32be", "f64be", "mulaw")),
        ("w64", "pcm_s16le"),
        ("wav", "pcm_alaw"),
    ],
)
def test_samples_equal_ffmpegs(suffix, codec, tmp_path):
    stereo = np.random.default_rng(0).uniform(-1, 1, (RATE, 2))
    path = write_audio(tmp_path / f"a.{suffix}", stereo, RATE, codec)
    with av.open(str(path)) as container:
        to_float = av.AudioResampler("flt")
        frames = [to_float.resample(frame)[0] for frame in container.decode(audio=0)]
    expected = np.concatenate([frame.to_ndarray().reshape(-1, 2) for frame in frames])
    np.testing.assert_array_equal(audio.read_excerpt(path, 0, 1).samples, expected)


@pytest.mark.parametrize("size", [0, 4000, 4001])
def test_a_stale_header_hides_nothing(size, save, warned):
    path = save("a.wav", wav(NUMBERS, RATE, size=size))
    np.testing.assert_array_equal(read(path), SAMPLES)
    assert "more audio than its header states" in warned()
    assert audio.duration(path) == audio.stated_duration(path) == 1


@pytest.mark.parametrize("suffix", ["w64", "aiff", "caf", "au"])
def test_nor_does_it_in_other_formats(suffix, encoded, save, warned):
    data = encoded(suffix)
    assert len(read(save(f"a.{suffix}", data + data[-12 * RATE :]))) >= 11 * RATE
    assert "more audio" in warned()


def test_nor_with_a_codec(tmp_path, save):
    data = write_audio(tmp_path / "a.wav", SAMPLES, RATE, "pcm_mulaw").read_bytes()
    assert len(read(save("b.wav", data + data[-RATE:]))) == 2 * RATE


@pytest.mark.parametrize(
    "data",
    [
        wav(NUMBERS, RATE, size=0xFFFFFFFF),
        wav(NUMBERS, RATE, size=0x80000000),
        wav(NUMBERS, RATE, size=0x7FFFF000),
        wav(NUMBERS, RATE, size=2 * RATE + 44),
        wav(NUMBERS, RATE, before=COMMENT, after=COMMENT),
        wav(NUMBERS, RATE, after=COMMENT)[:-9],
        wav(NUMBERS, RATE) + b"ID3\3\0\0\0\0\x08\0" + b"x" * 1024,
        wav(NUMBERS, RATE) + b"TAG" + b"x" * 125,
    ],
    ids=["ffmpeg", "arecord", "sox", "miscounted", "tags", "cut tag", "ID3v2", "ID3v1"],
)
def test_usual_oddities_change_nothing_in_a_file_or_a_pipe(data, save, warned):
    np.testing.assert_array_equal(read(save("a.wav", data)), SAMPLES)
    np.testing.assert_array_equal(read_piped(data), SAMPLES)
    assert warned() == ""


def test_reserved_space_is_no_audio(save):
    assert len(read(save("a.wav", wav(NUMBERS, RATE) + bytes(9000)))) == RATE


def test_a_header_alone_is_an_error(save):
    with pytest.raises(AudioError, match="holds no samples"):
        read(save("a.wav", wav(NUMBERS[:0], RATE, after=COMMENT)))


@pytest.mark.parametrize("stated", [2 * RATE, 0x80000000], ids=["wrapped", "arecord"])
def test_a_file_past_four_gibibytes_is_read_to_its_end(stated, save):
    path = save("a.wav", wav(NUMBERS[:0], RATE, size=stated))
    with path.open("r+b") as file:
        file.seek(44 + 2**32)  # The hole takes no room on the disk.
        file.write(NUMBERS.tobytes() + (COMMENT if stated == 2 * RATE else b""))
    seconds = audio.duration(path)
    assert seconds == (2**31 + RATE) / RATE
    excerpt = audio.read_excerpt(path, seconds - 1, seconds + 1)
    np.testing.assert_array_equal(excerpt.samples[:, 0], SAMPLES)


@pytest.mark.parametrize("size", [0, 4000, 4001])
def test_a_pipe_goes_on_past_the_size_that_it_stated(size):
    np.testing.assert_array_equal(read_piped(wav(NUMBERS, RATE, size=size)), SAMPLES)


def test_a_pipe_without_a_header():
    stereo = np.stack([NUMBERS, NUMBERS], axis=1)
    raw = audio.RawFormat("s16le", RATE, 2)
    np.testing.assert_array_equal(read_piped(stereo.tobytes() + b"\1", raw), SAMPLES)


def marker(blocks):
    return np.array([1 if blocks >> bit & 1 else -1 for bit in range(32)] + [0] * 224, np.int16)


@pytest.mark.parametrize(
    ("name", "comment", "expands"),
    [
        ("20270102_230000T.WAV", b"", True),
        ("pond.wav", b"Amplitude threshold was 512 with 1s minimum trigger duration.", True),
        ("pond.wav", b"", False),
    ],
)
def test_a_triggered_recording_gets_its_quiet_stretches_back(name, comment, expands, save):
    sound = NUMBERS[:512]
    stored = np.concatenate([marker(125), sound, marker(1), marker(6), sound, marker(3)])
    quiet = [np.zeros(256 * blocks) for blocks in (125, 7, 3)]
    heard = np.concatenate([quiet[0], sound, quiet[1], sound, quiet[2]]) if expands else stored
    path = save(name, wav(stored, RATE, before=chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment))))
    np.testing.assert_array_equal(read(path) * 32768, heard)
    assert audio.duration(path) == pytest.approx(len(heard) / RATE)
    excerpt = audio.read_excerpt(path, 2.01, 2.16)
    np.testing.assert_array_equal(excerpt.samples[:, 0] * 32768, heard[32_160:34_560])
