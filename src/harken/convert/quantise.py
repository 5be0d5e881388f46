"""Turning a graph's linear layers to int8, as far as its scores can bear."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from harken.audio import Audio, Samples, stream
from harken.convert.graphs import quietly
from harken.detection.detector import Detector
from harken.detection.engines.onnx import open_session
from harken.detection.windows import cut_windows
from harken.model.timing import Timing

MOST_PSDS_LOST = 0.005
LEAST_STEADY_SHARE = 0.99
# The shares of the layers, worst first, to leave in float32 in successive attempts.
_SHARES_SPARED = (1 / 8, 1 / 4, 1 / 2)


@dataclass(frozen=True)
class Verdict:
    passed: bool
    evidence: str


# Given the float32 detector, a trial returns the judge of its int8 rivals.
Trial = Callable[[Detector], Callable[[Detector], Verdict]]


def psds_trial(psds1: Callable[[Detector], float], otherwise: Trial) -> Trial:
    def prepare(exact: Detector) -> Callable[[Detector], Verdict]:
        before = psds1(exact)
        if before <= MOST_PSDS_LOST:
            return otherwise(exact)  # A score with no room to fall would pass anything.

        def judge(rival: Detector) -> Verdict:
            after = psds1(rival)
            return Verdict(
                before - after <= MOST_PSDS_LOST,
                f"PSDS1 {after:.4f}, against {before:.4f} in float32",
            )

        return judge

    return prepare


def steadiness_trial(recordings: Sequence[Audio], sample_rate: int | None = None) -> Trial:
    """For audio without labels: nearly all the scores that matter must stay close."""

    def scores(detector: Detector) -> np.ndarray:
        return np.concatenate(
            [
                detector.using(postprocess="none").score(audio, sample_rate).values
                for audio in recordings
            ]
        )

    def prepare(exact: Detector) -> Callable[[Detector], Verdict]:
        before = scores(exact)

        def judge(rival: Detector) -> Verdict:
            after = scores(rival)
            moves = np.abs(after - before)[np.maximum(before, after) > 0.1]
            if moves.size == 0:
                return Verdict(
                    False, "no score on the test audio is above 0.1, so nothing vouches for int8"
                )
            steady = float(np.mean(moves < 0.05))
            return Verdict(
                steady >= LEAST_STEADY_SHARE,
                f"{steady:.1%} of the scores above 0.1 move by under 0.05",
            )

        return judge

    return prepare


def attempts(exact: Path, output: Path, probe: Audio, timing: Timing) -> Iterator[tuple[int, int]]:
    """Write ever more cautious int8 versions to `output`, yielding the layers in int8 and their total."""
    layers = _linear_layers(onnx.load(exact))
    _quantise(exact, output, layers)
    yield len(layers), len(layers)
    window = next(cut_windows(stream(probe, timing.sample_rate), timing)).samples
    layers = _worst_first(exact, layers, window, output)
    for spared in sorted({int(share * len(layers)) for share in _SHARES_SPARED} - {0}):
        _quantise(exact, output, layers[spared:])
        yield len(layers) - spared, len(layers)


def quantise_whole(exact: Path, output: Path) -> None:
    _quantise(exact, output, _linear_layers(onnx.load(exact)))


class _Layer(NamedTuple):
    """The products that share one weight, and their inputs. Local windows use each weight again."""

    nodes: list[str]
    inputs: list[str]


def _linear_layers(model: onnx.ModelProto) -> list[_Layer]:
    weights = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    layers: dict[str, _Layer] = {}
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            layer = layers.setdefault(node.input[1], _Layer([], []))
            layer.nodes.append(node.name)
            layer.inputs.append(node.input[0])
    return list(layers.values())


def _quantise(exact: Path, output: Path, layers: Iterable[_Layer]) -> None:
    with quietly():
        quantize_dynamic(
            exact,
            output,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=[node for layer in layers for node in layer.nodes],
            per_channel=True,
            reduce_range=True,  # Full-range weights can saturate on x86 processors without VNNI.
            weight_type=QuantType.QInt8,
        )


def _worst_first(exact: Path, layers: list[_Layer], window: Samples, scratch: Path) -> list[_Layer]:
    """Rank layers by their input's peak over its mean size: one scale must span the peak, at the rest's cost."""
    model = onnx.load(exact)
    inputs = sorted({name for layer in layers for name in layer.inputs})
    for name in inputs:
        size, peak, mean, crest = (f"{name}.{part}" for part in ("size", "peak", "mean", "crest"))
        model.graph.node.extend(
            [
                helper.make_node("Abs", [name], [size]),
                helper.make_node("ReduceMax", [size], [peak], keepdims=0),
                helper.make_node("ReduceMean", [size], [mean], keepdims=0),
                helper.make_node("Div", [peak, mean], [crest]),
            ]
        )
        model.graph.output.append(helper.make_tensor_value_info(crest, onnx.TensorProto.FLOAT, []))
    onnx.save(model, scratch)
    measured = open_session(scratch).run(
        [f"{name}.crest" for name in inputs], {"waveform": window[None]}
    )
    crests = dict(zip(inputs, np.nan_to_num(measured), strict=True))
    return sorted(layers, key=lambda layer: -max(crests[name] for name in layer.inputs))
