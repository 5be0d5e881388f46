"""The bundled models, as a newcomer meets them."""

import av
import numpy as np
import pytest
from support.audio import write_audio
from support.processes import run_python

import harken
from harken.audio import stream
from harken.model.registry import named_folder
from harken.training.recipe.files import read_recipe

RATE = 48_000
MODELS = ["everyday", "everyday-small"]
# One frame, and a little for rounding.
FRAME = 0.081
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


@pytest.fixture(scope="module", params=MODELS)
def either(request):
    return harken.load(request.param)


@pytest.fixture(scope="module")
def example():
    return np.concatenate(list(stream(harken.EXAMPLE, RATE)))


def moves(found, expected):
    """How far each onset and offset has moved, in the same events."""
    assert [event.label for event in found] == [event.label for event in expected]
    edges = [[(event.onset, event.offset) for event in events] for events in (found, expected)]
    return np.subtract(*edges)


def write_video(path, samples):
    with av.open(str(path), "w") as container:
        pictures = container.add_stream("mpeg4", rate=1, width=16, height=16)
        sound = container.add_stream("aac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = RATE
        frame.pts = 0
        for _ in range(len(samples) // RATE):
            container.mux(pictures.encode(av.VideoFrame(16, 16, "yuv420p")))
        container.mux([*sound.encode(frame), *sound.encode(None), *pictures.encode(None)])
    return path


def test_the_example_gives_its_sounds_and_no_other_row_without_torch():
    code = """
import sys
from harken.cli import run
run(["detect", "--example"])
assert not {"torch", "numba"} & set(sys.modules)
"""
    rows = [line.split("\t") for line in run_python(code).splitlines()[1:]]
    expected = [(label, pytest.approx(onset, abs=0.15)) for label, onset in SOUNDS]
    assert [(row[3], float(row[1])) for row in rows] == expected


def test_the_small_model_has_the_same_classes_and_no_false_row(detector):
    small = harken.load("everyday-small")
    assert small.classes == detector.classes
    found = {event.label for event in small.detect(harken.EXAMPLE)}
    assert {"rooster", "speech", "laughing"} <= found <= dict(SOUNDS).keys()


@pytest.mark.slow
def test_evaluating_needs_no_torch(tmp_path):
    labels = tmp_path / "a.tsv"
    labels.write_text("filename\tonset\toffset\tevent_label\na.wav\t0\t1\tdog\n")
    code = """
import sys
from harken.cli import run
run(sys.argv[1:])
assert "torch" not in sys.modules
"""
    assert "1.000" in run_python(code, "evaluate", "--reference", labels, "--events", labels)


def test_the_bundle_is_small():
    files = [path for name in MODELS for path in named_folder(name).iterdir()]
    assert sum(path.stat().st_size for path in files) < 20_000_000
    assert harken.EXAMPLE.stat().st_size < 300_000


def test_a_model_has_the_network_and_the_rules_of_its_recipe(either):
    recipe = read_recipe(either.name)
    network = either.description.read_architecture(either.name).network
    # `everyday` joins two runs of its recipe.
    joined = {"context": {"members"}}
    assert network.model_dump(exclude=joined) == recipe.network.model_dump(exclude=joined)
    assert either.postprocessing == recipe.postprocessing


def test_silence_gives_no_events(either):
    assert either.detect(np.zeros(12 * RATE), RATE) == []


def test_a_tenth_of_a_second_is_scored_to_its_end(detector, example):
    scores = detector.score(example[RATE:][: RATE // 10], RATE)
    assert scores.times == pytest.approx([0, 0.08, 0.1])


@pytest.mark.parametrize(
    ("suffix", "codec", "channels"),
    [
        ("wav", "pcm_s16le", 1),
        ("wav", "pcm_s24le", 2),
        ("wav", "pcm_f32le", 6),
        ("flac", "flac", 2),
        ("mp3", "mp3", 2),
        ("ogg", "libopus", 1),
        ("m4a", "aac", 1),
        ("mp4", None, 1),
    ],
)
def test_every_format_gives_the_same_events(suffix, codec, channels, detector, example, tmp_path):
    path = tmp_path / f"a.{suffix}"
    if codec:
        write_audio(path, np.tile(example[:, None], channels), RATE, codec)
    else:
        write_video(path, example)
    moved = moves(detector.detect(path), detector.detect(harken.EXAMPLE))
    # A codec can move a sound's soft edge. A delay that was left in would move them all.
    assert np.abs(moved).max() < FRAME
    assert np.median(moved) == pytest.approx(0, abs=0.01)


def test_scores_do_not_depend_on_the_thread_count(example):
    # Long enough that its later windows run side by side.
    samples = np.tile(example, 6)
    one = harken.load(threads=1).score(samples, RATE)
    three = harken.load(threads=3).score(samples, RATE)
    np.testing.assert_array_equal(one.values, three.values)


def test_scores_do_not_depend_on_the_files_beside(example, tmp_path):
    for name, gain in (("a", 1), ("b", 0.01), ("c", 0.3)):
        write_audio(tmp_path / f"audio/{name}.wav", gain * example, RATE)
    for source, name in (("audio", "together"), ("audio/b.wav", "alone")):
        table = tmp_path / f"{name}.tsv"
        harken.detect(tmp_path / source, table, scores=tmp_path / name, threads=2)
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
def test_noise_and_hum_give_no_events(kind, level, either):
    white = np.random.default_rng(1).standard_normal(20 * 16_000)
    phase = 2 * np.pi * 50 * np.arange(len(white)) / 16_000
    noises = {"white": white, "brown": white.cumsum(), "mains": np.sin(phase) + np.sin(3 * phase)}
    peak = 32767 * 10 ** (level / 20)
    samples = np.round(noises[kind] * peak / np.abs(noises[kind]).max()).astype(np.int16)
    assert either.detect(samples, 16_000) == []


def test_twenty_decibels_less_keeps_the_events_and_their_times(detector, example):
    quiet = np.round(0.1 * 32767 * example).astype(np.int16)
    moved = moves(detector.detect(quiet, RATE), detector.detect(example, RATE))
    assert np.abs(moved).max() < FRAME


def test_a_dc_offset_keeps_the_events_and_their_times(detector, example):
    moved = moves(detector.detect(0.1 * example + 0.3, RATE), detector.detect(0.1 * example, RATE))
    assert np.abs(moved).max() < FRAME


def test_a_higher_threshold_drops_whole_events(detector, example):
    events = detector.detect(example, RATE)
    middle = float(np.median([event.confidence for event in events]))
    kept = detector.using(threshold=middle).detect(example, RATE)
    assert list(kept) == [event for event in events if event.confidence > middle]


def test_a_model_gives_an_embedding_for_each_frame(either, example):
    embeddings = either.embed(example, RATE)
    assert len(embeddings.values) == len(either.score(example, RATE).values)
    assert embeddings.values.std(axis=0).min() > 0


def test_info_gives_the_terms_and_the_classes(cli):
    listed = [line.split()[0] for line in cli("info").out.splitlines()]
    assert listed == [*MODELS, "audioset", "audioset-small"]
    shown = cli("info", "everyday").out
    assert all(fact in shown for fact in ("CC BY-NC 3.0", "ESC-50", "vacuum_cleaner"))
    assert "did you mean 'audioset'" in cli("info", "audiset").err
