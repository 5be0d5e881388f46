"""The bundled model, as a newcomer meets it."""

import av
import numpy as np
import pytest
from support.audio import write_audio
from support.processes import run_python

import harken
from harken.audio import stream
from harken.model.registry import BUNDLED

RATE = 48_000
SOUNDS = [
    ("rooster", 0.5),
    ("speech", 3.0),
    ("crow", 6.6),
    ("crow", 7.4),
    ("cat", 9.2),
    ("laughing", 11.5),
]


@pytest.fixture(scope="module")
def detector():
    return harken.load()


@pytest.fixture(scope="module")
def example():
    return np.concatenate(list(stream(harken.EXAMPLE, RATE)))


def test_the_example_s_sounds_are_found_without_torch():
    code = "import sys; from harken.cli import run; run(['detect', '--example']);"
    code += "assert not {'torch', 'numba'} & set(sys.modules)"
    rows = [line.split("\t") for line in run_python(code).splitlines()[1:]]
    assert [(row[3], float(row[1])) for row in rows if float(row[4]) > 0.5] == [
        (label, pytest.approx(onset, abs=0.15)) for label, onset in SOUNDS
    ]


def test_evaluating_needs_no_torch(tmp_path):
    (tmp_path / "a.tsv").write_text("filename\tonset\toffset\tevent_label\na.wav\t0\t1\tdog\n")
    code = "import sys; from harken.cli import run; run(sys.argv[1:]); assert 'torch' not in sys.modules"
    assert "1.000" in run_python(
        code, "evaluate", "--reference", tmp_path / "a.tsv", "--events", tmp_path / "a.tsv"
    )


def test_the_bundle_is_small():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 16_000_000
    assert harken.EXAMPLE.stat().st_size < 300_000


def test_silence_gives_no_events_and_a_tenth_of_a_second_works(cli, example, tmp_path):
    silent = cli("detect", write_audio(tmp_path / "silent.wav", np.zeros(25 * RATE), RATE))
    assert (silent.status, silent.rows) == (0, [])
    short = cli(
        "detect",
        write_audio(tmp_path / "short.wav", example[RATE:][: RATE // 10], RATE),
        "--scores",
        tmp_path / "scores",
    )
    assert (short.status, short.err) == (0, "")
    assert (tmp_path / "scores/short.tsv").read_text().splitlines()[-1].startswith("0.080\t0.100\t")


def write_video(path, samples):
    with av.open(str(path), "w") as container:
        pictures, sound = (
            container.add_stream("mpeg4", rate=1, width=16, height=16),
            container.add_stream("aac", rate=RATE, layout="mono"),
        )
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        for _ in range(len(samples) // RATE):
            container.mux(pictures.encode(av.VideoFrame(16, 16, "yuv420p")))
        container.mux([*sound.encode(frame), *sound.encode(None), *pictures.encode(None)])
    return path


@pytest.mark.parametrize(
    ("suffix", "codec", "channels"),
    [
        *(
            ("wav", codec, channels)
            for codec in ("pcm_s16le", "pcm_s24le", "pcm_f32le")
            for channels in (1, 2, 6)
        ),
        *(
            ("flac", "flac", 2),
            ("mp3", "mp3", 2),
            ("ogg", "libopus", 1),
            ("m4a", "aac", 1),
            ("mp4", None, 1),
        ),
    ],
)
def test_every_format_gives_the_same_loud_events(
    suffix, codec, channels, detector, example, tmp_path
):
    path = tmp_path / f"a.{suffix}"
    path = (
        write_audio(path, np.tile(example[:, None], channels), RATE, codec)
        if codec
        else write_video(path, example)
    )
    found, expected = (
        [event for event in events if event.confidence > 0.7]
        for events in (detector.detect(path), detector.detect(harken.EXAMPLE))
    )
    assert [event.label for event in found] == [label for label, _ in SOUNDS]
    moves = np.subtract(
        *([(event.onset, event.offset) for event in events] for events in (found, expected))
    )
    # A lossy codec can move a sound's soft edge by two frames. A delay that was left in would move them all.
    assert np.abs(moves).max() < (0.05 if suffix in ("wav", "flac") else 0.09)
    assert np.median(moves) == pytest.approx(0, abs=0.01)


def test_scores_do_not_depend_on_the_thread_count(example):
    # Long enough that its later windows run side by side.
    one, three = (
        harken.load(threads=threads).score(np.tile(example, 6), RATE).values for threads in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


def test_scores_do_not_depend_on_the_files_beside(example, tmp_path):
    for name, gain in (("a", 1), ("b", 0.01), ("c", 0.3)):
        write_audio(tmp_path / f"audio/{name}.wav", gain * example, RATE)
    harken.detect(tmp_path / "audio", tmp_path / "all.tsv", scores=tmp_path / "together", threads=2)
    harken.detect(
        tmp_path / "audio/b.wav", tmp_path / "one.tsv", scores=tmp_path / "alone", threads=2
    )
    assert (tmp_path / "together/b.tsv").read_bytes() == (tmp_path / "alone/b.tsv").read_bytes()


def test_every_sound_is_announced_within_two_seconds_of_audio(detector, example):
    heard = 0.0

    def blocks():
        nonlocal heard
        for block in np.split(example, range(RATE // 10, len(example), RATE // 10)):
            heard += len(block) / RATE
            yield block

    announced = [
        (item.label, heard)
        for item in detector.stream(blocks(), RATE, onsets=True)
        if isinstance(item, harken.Onset)
    ]
    for label, onset in SOUNDS:
        assert any(name == label and onset < when < onset + 2 for name, when in announced), label


@pytest.mark.parametrize("level", [-70, -40, -6])
@pytest.mark.parametrize("kind", ["white", "brown", "mains"])
def test_noise_and_hum_give_no_events(kind, level, detector):
    white, phase = (
        np.random.default_rng(1).standard_normal(20 * 16_000),
        np.arange(20 * 16_000) * np.pi / 160,
    )
    noise = {
        "white": white,
        "brown": white.cumsum(),
        "mains": np.sin(phase) + 0.3 * np.sin(3 * phase),
    }[kind]
    samples = np.round(noise * 32767 * 10 ** (level / 20) / np.abs(noise).max()).astype(np.int16)
    assert detector.detect(samples, 16_000) == []


def test_twenty_decibels_less_changes_no_event(detector, example):
    loud, quiet = (detector.detect(gain * example, RATE) for gain in (1, 0.1))
    assert [each.label for each in quiet if each.confidence > 0.5] == [label for label, _ in SOUNDS]
    assert [each.label for each in loud if each.confidence > 0.5] == [label for label, _ in SOUNDS]


def test_info(cli):
    assert [line.split()[0] for line in cli("info").out.splitlines()] == [
        "everyday",
        "audioset",
        "audioset-small",
    ]
    shown = cli("info", "everyday").out
    assert all(fact in shown for fact in ("CC BY-NC 3.0", "ESC-50", "fold 4", "vacuum_cleaner"))
    assert "did you mean 'audioset'" in cli("info", "audiset").err
