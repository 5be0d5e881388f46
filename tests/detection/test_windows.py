"""Long recordings: times that do not drift, and memory that does not grow."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.audio import write_audio
from support.models import write_energy_model
from support.processes import run_python

import harken
from harken.detection.windows import cut_windows, stitch
from harken.model.timing import Timing

CLICK = 119 * 60 + 0.505
PEAK_MEMORY = r"""
import re, sys
from harken.cli import run
assert run(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\s+(\d+)", open("/proc/self/status").read())[1])
"""


@given(
    length=st.integers(1, 400),
    overlap=st.integers(0, 36),
    cuts=st.lists(st.integers(0, 400), max_size=5).map(sorted),
)
def test_stitching_returns_every_frame_once_and_in_place(length, overlap, cuts):
    timing = Timing(sample_rate=100, window=40, frame=4, overlap=overlap)
    ramp = np.arange(1, length + 1, dtype=np.float32)
    windows = list(cut_windows(np.split(ramp, cuts), timing))
    first_samples = [(window, window.samples[::4, None]) for window in windows]
    stitched = np.concatenate(list(stitch(iter(first_samples))))
    np.testing.assert_array_equal(stitched[:, 0], ramp[::4])
    assert (len(windows) == 1) == (length <= 40)


def write_click(path, rate, seconds, click):
    """Silence with a 5 ms click, which FLAC stores in next to nothing."""

    def minutes():
        for minute in range(seconds // 60):
            block = np.zeros(60 * rate, np.float32)
            if minute == click // 60:
                first = round(click % 60 * rate)
                block[first : first + rate // 200] = 0.9
            yield block

    return write_audio(path, minutes(), rate, "flac")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "overlaps"), [(8_000, [2.77]), (16_000, [0, 3.33, 9.5]), (44_100, [2.77])]
)
def test_a_click_after_two_hours_is_placed_within_a_frame(rate, overlaps, energy_model, tmp_path):
    path = write_click(tmp_path / "long.flac", rate, 7200, CLICK)
    for overlap in overlaps:
        (event,) = harken.load(energy_model).using(overlap=overlap).detect(path)
        assert CLICK - 0.02 < event.onset <= CLICK < event.offset < CLICK + 0.025


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_recording(tmp_path):
    model = write_energy_model(tmp_path / "model", [f"class {index}" for index in range(50)])

    def peak(seconds):
        path = write_click(tmp_path / f"{seconds}.flac", 16_000, seconds, 61)
        output = run_python(PEAK_MEMORY, "detect", path, "--model", model, "--postprocess=median")
        return int(output.split()[-1])

    assert peak(7200) < 1.2 * peak(120)
