"""Decoding, and a stream beside the same audio in a file. Both are timed on one core."""

import time
from pathlib import Path

import numpy as np

import harken
from benchmarks.measuring import HARKEN, measure, on_one_core, print_headings, print_row
from benchmarks.speed import inputs
from benchmarks.speed.calls import measure_call
from harken.audio import open_mono, stream
from tests.support.audio import write_audio

SECONDS = 600
DECODED_SECONDS = 120
RUNS = 2
# The suffix, codec, sample rate and channels.
FORMATS = {
    "WAV, 8 kHz mono": ("wav", "pcm_s16le", 8000, 1),
    "WAV, 44.1 kHz mono": ("wav", "pcm_s16le", 44_100, 1),
    "WAV, 48 kHz stereo, 24 bits": ("wav", "pcm_s24le", 48_000, 2),
    "WAV, 384 kHz mono": ("wav", "pcm_s16le", 384_000, 1),
    "FLAC, 44.1 kHz mono": ("flac", "flac", 44_100, 1),
    "MP3, 44.1 kHz mono": ("mp3", "libmp3lame", 44_100, 1),
    "Opus, 48 kHz mono": ("ogg", "libopus", 48_000, 1),
}


def decoding(work: Path) -> None:
    print_headings("Times real time", "At its own rate", "Resampled to 16 kHz")
    for name, (_, _, rate, _) in FORMATS.items():
        path = _encoded(work, name, DECODED_SECONDS)
        seconds = [min(_decode(path, to) for _ in range(RUNS)) for to in (rate, 16_000)]
        print_row(name, *(f"{round(DECODED_SECONDS / each, -2):,.0f}" for each in seconds))


def beside_files(work: Path) -> None:
    print_headings("Ten minutes at 44.1 kHz", "Model", "Whole", "As a stream", "Longer by")
    wav = inputs.recording(work, SECONDS)
    flac = _encoded(work, "FLAC, 44.1 kHz mono", SECONDS)
    with on_one_core():
        for model in ("everyday", "everyday-small"):
            detect = [*HARKEN, "detect", "--model", model]
            for name, audio in (("WAV through a pipe", wav), ("FLAC through a pipe", flac)):
                piped = ["sh", "-c", 'cat "$0" | "$@"', audio, *detect, "-"]
                runs = [(measure(*detect, audio), measure(*piped)) for _ in range(RUNS)]
                _print_pair(name, model, runs)
            calls = ("streams.whole", "streams.in_blocks")
            runs = [[measure_call(call, wav, model) for call in calls] for _ in range(RUNS)]
            _print_pair("Python, in blocks of 0.1 s", model, runs)


def whole(audio: str, model: str) -> float:
    samples = np.concatenate(list(stream(audio, inputs.RATE)))
    detector = harken.load(model)
    began = time.perf_counter()
    detector.detect(samples, inputs.RATE)
    return time.perf_counter() - began


def in_blocks(audio: str, model: str) -> float:
    samples = np.concatenate(list(stream(audio, inputs.RATE)))
    blocks = samples.reshape(-1, inputs.RATE // 10)
    detector = harken.load(model)
    began = time.perf_counter()
    list(detector.stream(blocks, inputs.RATE))
    return time.perf_counter() - began


def _print_pair(name: str, model: str, runs: list) -> None:
    at_once, streamed = (min(run.seconds for run in column) for column in zip(*runs, strict=True))
    longer = f"{100 * (streamed / at_once - 1):.0f} %"
    print_row(name, f"`{model}`", f"{at_once:.2f} s", f"{streamed:.2f} s", longer)


def _decode(path: Path, rate: int) -> float:
    began = time.process_time()
    for _ in open_mono(path).at(rate):
        pass
    return time.process_time() - began


def _encoded(work: Path, name: str, seconds: int) -> Path:
    suffix, codec, rate, channels = FORMATS[name]
    path = work / f"{seconds}s-{rate}-{channels}.{suffix}"
    if not path.exists():
        blocks = stream(inputs.recording(work, seconds), rate)
        if channels == 2:
            blocks = (np.column_stack([block, block[::-1]]) for block in blocks)
        write_audio(work / f"draft.{suffix}", blocks, rate, codec).rename(path)
    return path
