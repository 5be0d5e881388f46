"""Detection's time and memory, beside the published computation."""

import time

import numpy as np
import seeded
import torch
from support.places import CONFORMANCE

from benchmarks.gpu_checks.bench import NOT_MEASURED, Bench
from benchmarks.gpu_checks.fixtures import FIXTURES, open_seeded
from benchmarks.gpu_checks.passt import Passt
from benchmarks.measuring import print_headings
from benchmarks.speed.baseline import TEST_STEP
from benchmarks.speed.baseline_network import MatSed

CLIPS = 10


def measure(bench: Bench) -> None:
    print_headings("For each 10 s of audio", "Baseline", "harken", "Times as fast")
    for layout in ["frame-mn10"] if bench.small else FIXTURES:
        bench.row(f"`{layout}`", _compare, bench, layout)


def _compare(bench: Bench, layout: str) -> list[str]:
    bench.reset_peak()
    seconds = _harken(bench, layout)
    ours = f"{1000 * seconds:.1f} ms, {bench.peak()}"
    if layout != "mat-sed":
        return [NOT_MEASURED, ours, NOT_MEASURED]
    bench.reset_peak()
    baseline = _baseline(bench)
    return [f"{1000 * baseline:.1f} ms, {bench.peak()}", ours, f"{baseline / seconds:.1f}"]


def _harken(bench: Bench, layout: str) -> float:
    detector = open_seeded(bench, layout)
    rate = detector.description.timing.sample_rate
    waveform = seeded.waveform(rate)
    return _median_seconds(lambda: detector.score(waveform, rate))


@torch.no_grad()
def _baseline(bench: Bench) -> float:
    network = MatSed(Passt()).eval().to(bench.device)
    waveform = torch.from_numpy(seeded.waveform(32_000))[None]

    def score() -> np.ndarray:
        mel = network.front_end(waveform.to(bench.device))
        frame_scores, _, _ = network(mel, TEST_STEP, temperature=0.5)
        return frame_scores[0].T.cpu().numpy()

    expected = np.load(CONFORMANCE / "mat-sed.expected.npz")["win_frame"]
    np.testing.assert_allclose(score(), expected, atol=1e-3)
    return _median_seconds(score)


def _median_seconds(score) -> float:
    seconds = []
    for _ in range(CLIPS):
        began = time.perf_counter()
        score()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))
