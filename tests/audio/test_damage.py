"""A truncated or damaged file is never passed off as whole, and a sound one is never refused."""

import wave

import av
import numpy as np
import pytest
from support.audio import write_audio

import harken
from harken.errors import AudioError

CODECS = {
    "wav": "pcm_s16le",
    "aiff": "pcm_s16be",
    "flac": "flac",
    "mp3": "mp3",
    "ogg": "libopus",
    "m4a": "aac",
    "mka": "flac",
}
RATE = 48_000


def recording():
    """Faint noise, which takes bytes at an even rate, with a loud stretch near the end."""
    samples = np.random.default_rng(0).normal(0, 0.005, 20 * RATE)
    samples[17 * RATE : 18 * RATE] *= 40
    return samples


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return {
        suffix: write_audio(folder / f"a.{suffix}", recording(), RATE, codec)
        for suffix, codec in CODECS.items()
    }


def changed(path, folder, change):
    (folder / path.name).write_bytes(change(path.read_bytes()))
    return folder / path.name


@pytest.mark.parametrize("suffix", CODECS)
def test_a_truncated_file_is_refused(suffix, whole, energy_model, tmp_path):
    detector = harken.load(energy_model)
    assert detector.detect(whole[suffix])[0].onset == pytest.approx(17, abs=0.05)
    with pytest.raises(AudioError, match=rf"a\.{suffix}: "):
        detector.detect(changed(whole[suffix], tmp_path, lambda data: data[: len(data) * 9 // 10]))


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "m4a", "mka"])
@pytest.mark.parametrize("filler", ["zeros", "noise"])
def test_damage_never_shifts_later_times_unannounced(
    suffix, filler, whole, cli, energy_model, tmp_path
):
    def damage(data):
        start, size = len(data) // 3, len(data) // 20
        return (
            data[:start]
            + (bytes(size) if filler == "zeros" else np.random.default_rng(1).bytes(size))
            + data[start + size :]
        )

    path = changed(whole[suffix], tmp_path, damage)
    outcome = cli("detect", path, "--model", energy_model)
    assert (outcome.status, outcome.out) == (1, "")
    assert "damaged" in outcome.err
    salvaged = cli("detect", path, "--model", energy_model, "--salvage")
    assert (salvaged.status, "using what is left" in salvaged.err) == (0, True)


def test_salvage_keeps_the_events_before_the_cut(whole, cli, energy_model, tmp_path):
    path = changed(whole["wav"], tmp_path, lambda data: data[: len(data) * 19 // 20])
    assert "--salvage" in cli("detect", path, "--model", energy_model).err
    assert cli("detect", path, "--model", energy_model, "--salvage").rows[0][1:3] == [
        "17.000",
        "18.000",
    ]


@pytest.mark.parametrize(
    ("suffix", "change", "onsets"),
    [
        (
            "wav",
            lambda data: (
                data[:4]
                + b"\xff" * 4
                + data[8 : data.index(b"data") + 4]
                + b"\xff" * 4
                + data[data.index(b"data") + 8 :]
            ),
            [17],
        ),
        ("mp3", lambda data: data + b"TAG" + bytes(125), [17]),
        ("mp3", lambda data: data + data, [17, 37]),
        ("ogg", lambda data: data + data, [17, 37]),
    ],
    ids=["written to a pipe", "tagged", "joined MP3s", "chained Ogg"],
)
def test_usual_oddities_are_no_damage(suffix, change, onsets, whole, energy_model, tmp_path):
    events = harken.load(energy_model).detect(changed(whole[suffix], tmp_path, change))
    assert [event.onset for event in events] == pytest.approx(onsets, abs=0.12)


def test_times_in_a_video_count_from_its_first_picture(energy_model, tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        pictures, sound = (
            container.add_stream("mpeg4", rate=1, width=16, height=16),
            container.add_stream("flac", rate=RATE, layout="mono"),
        )
        for _ in range(22):
            container.mux(pictures.encode(av.VideoFrame(16, 16, "yuv420p")))
        frame = av.AudioFrame.from_ndarray(
            recording().astype(np.float32)[None], format="flt", layout="mono"
        )
        frame.sample_rate, frame.pts = RATE, 2 * RATE
        container.mux([*sound.encode(frame), *sound.encode(None), *pictures.encode(None)])
    assert harken.load(energy_model).detect(tmp_path / "a.mkv")[0].onset == pytest.approx(
        19, abs=0.03
    )


def test_nan_samples_are_an_error(cli, energy_model, tmp_path):
    outcome = cli(
        "detect",
        write_audio(tmp_path / "a.wav", np.full(100, np.nan), RATE),
        "--model",
        energy_model,
    )
    assert (outcome.status, "a.wav: holds samples that are NaN" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("rate", "channels", "cause"),
    [(100, 1, "sample rate of 100 Hz"), (10**8, 1, "sample rate"), (8000, 200, "200 channels")],
)
def test_headers_beyond_the_limits_are_refused(rate, channels, cause, cli, energy_model, tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(40_000))
    assert cause in cli("detect", tmp_path / "a.wav", "--model", energy_model).err
