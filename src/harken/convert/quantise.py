"""Turning a graph's linear layers to int8, as far as its scores allow."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from harken.audio import Audio, Samples, stream
from harken.convert.int8 import convert_layers, is_product, linear_layers
from harken.detection.detector import Detector
from harken.detection.engines.base import WAVEFORM
from harken.detection.engines.onnx import OnnxEngine, open_session
from harken.detection.windows import cut_windows
from harken.events import Floats
from harken.model.description import Description, Precision

log = logging.getLogger(__name__)

_MOST_PSDS_LOST = 0.005
# Without labels, this share of the scores that matter must move by less than the tolerance.
_LEAST_STEADY_SHARE = 0.99
_LEAST_SCORE_THAT_MATTERS = 0.1
_TOLERANCE = 0.05
# The shares of the layers, worst first, to leave in float32 in successive attempts.
_SHARES_IN_FLOAT32 = (1 / 8, 1 / 4, 1 / 2)
# With less of the weights than this in its linear layers, a network gains nothing from int8.
_LEAST_LINEAR_SHARE = 1 / 4


class CheckResult(NamedTuple):
    passed: bool
    evidence: str


# Given the float32 detector as the reference, it returns the test for each int8 candidate.
QuantisationCheck = Callable[[Detector], Callable[[Detector], CheckResult]]


def psds_check(
    psds1: Callable[[Detector], float], otherwise: QuantisationCheck
) -> QuantisationCheck:
    """For audio with labels: PSDS1 must hardly fall."""

    def against(reference: Detector) -> Callable[[Detector], CheckResult]:
        before = psds1(reference)
        if before <= _MOST_PSDS_LOST:
            return otherwise(reference)  # A score with no room to fall would pass anything.

        def test(candidate: Detector) -> CheckResult:
            after = psds1(candidate)
            evidence = f"PSDS1 {after:.4f}, against {before:.4f} in float32"
            return CheckResult(before - after <= _MOST_PSDS_LOST, evidence)

        return test

    return against


def steadiness_check(
    recordings: Sequence[Audio], sample_rate: int | None = None
) -> QuantisationCheck:
    """For audio without labels: nearly all the scores that matter must stay close."""

    def scores(detector: Detector) -> Floats:
        raw = detector.using(postprocess="none")
        return np.concatenate([raw.score(audio, sample_rate).values for audio in recordings])

    def against(reference: Detector) -> Callable[[Detector], CheckResult]:
        before = scores(reference)
        return lambda candidate: _steadiness(before, scores(candidate))

    return against


def _steadiness(before: Floats, after: Floats) -> CheckResult:
    least = _LEAST_SCORE_THAT_MATTERS
    moves = np.abs(after - before)[np.maximum(before, after) > least]
    if moves.size == 0:
        return CheckResult(False, f"no score on the test audio is above {least}")
    steady = float(np.mean(moves < _TOLERANCE))
    evidence = f"{steady:.1%} of the scores above {least} move by under {_TOLERANCE}"
    return CheckResult(steady >= _LEAST_STEADY_SHARE, evidence)


def quantise_checked(
    graph: Path,
    description: Description,
    precision: Precision,
    check: QuantisationCheck,
    probe: Samples | Path,
    threads: int | None = None,
) -> Description:
    """Replace a float32 graph by the first attempt that passes, and describe the outcome.

    `probe` is typical audio, as a file or at the model's rate. The layers are ranked on its start.
    """
    if precision == "float32":
        return description
    if precision == "auto" and not _gains_from_int8(onnx.load(graph)):
        finding = "not tried, as few of the weights are in linear layers"
        provenance = description.provenance | {"int8_check": finding}
        return description.model_copy(update={"provenance": provenance})
    test = check(Detector.of(OnnxEngine(graph, threads), description))
    timing = description.timing
    blocks = stream(probe, timing.sample_rate) if isinstance(probe, Path) else iter([probe])
    window = next(cut_windows(blocks, timing)).samples
    attempt = graph.with_name("int8.onnx")
    changes: dict[str, Any] = {}
    finding = "it has no linear layer"
    for in_int8, layers in _attempts(graph, attempt, window, threads):
        outcome = {"precision": "int8" if in_int8 == layers else "mixed"}
        candidate = description.model_copy(update=outcome)
        result = test(Detector.of(OnnxEngine(attempt, threads), candidate))
        finding = f"{in_int8} of {layers} layers in int8: {result.evidence}"
        log.info("%s", finding)
        if result.passed or precision == "int8":
            attempt.replace(graph)
            changes = outcome
            break
    else:
        log.info("Keeping float32")
    changes["provenance"] = description.provenance | {"int8_check": finding}
    return description.model_copy(update=changes)


def quantise_whole(source: Path, target: Path) -> None:
    _quantise(source, target, linear_layers(onnx.load(source)))


def _attempts(
    source: Path, target: Path, window: Samples, threads: int | None
) -> Iterator[tuple[int, int]]:
    """Write ever more cautious versions to `target`. Yield the layers in int8, and all layers."""
    layers = linear_layers(onnx.load(source))
    if not layers:
        return
    _quantise(source, target, layers)
    yield len(layers), len(layers)
    layers = _worst_first(source, layers, window, threads)
    for in_float32 in sorted({int(share * len(layers)) for share in _SHARES_IN_FLOAT32} - {0}):
        _quantise(source, target, layers[in_float32:])
        yield len(layers) - in_float32, len(layers)


def _gains_from_int8(model: onnx.ModelProto) -> bool:
    """Whether enough weights are in linear layers, as convolutions and GRUs stay in float32."""
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    others = {
        name
        for node in model.graph.node
        if node.op_type in ("Conv", "GRU", "LSTM")
        for name in node.input
    }
    in_others = sum(sizes.get(name, 0) for name in others)
    in_linear = sum(sizes[name] for name in linear_layers(model))
    return in_linear > _LEAST_LINEAR_SHARE * (in_linear + in_others)


def _quantise(source: Path, target: Path, layers: list[str]) -> None:
    model = onnx.load(source)
    convert_layers(model, layers)
    onnx.save(model, target)


def _worst_first(graph: Path, layers: list[str], window: Samples, threads: int | None) -> list[str]:
    """Rank layers by their input's crest factor, which is its peak over its mean size.

    One scale must span the peak, which leaves few steps for all other values. What happens within
    the loop over local windows cannot be seen, but the last window uses the same layers outside it.
    """
    model = onnx.load(graph)
    products = [tuple(node.input) for node in model.graph.node if is_product(node, layers)]
    inputs = sorted({features for features, _ in products})
    outputs = [_add_crest_factor(model.graph, name) for name in inputs]
    session = open_session(model.SerializeToString(), threads)
    measured = np.nan_to_num(session.run(outputs, {WAVEFORM: window[None]}))
    crest_factors = dict(zip(inputs, measured, strict=True))
    worst = dict.fromkeys(layers, 0.0)
    for features, layer in products:
        worst[layer] = max(worst[layer], crest_factors[features])
    return sorted(layers, key=lambda layer: -worst[layer])


def _add_crest_factor(graph: onnx.GraphProto, name: str) -> str:
    """Give a graph an output with a tensor's crest factor, and return that output's name."""
    size, peak, mean, crest = (f"{name}.{part}" for part in ("size", "peak", "mean", "crest"))
    graph.node.append(helper.make_node("Abs", [name], [size]))
    graph.node.append(helper.make_node("ReduceMax", [size], [peak], keepdims=0))
    graph.node.append(helper.make_node("ReduceMean", [size], [mean], keepdims=0))
    graph.node.append(helper.make_node("Div", [peak, mean], [crest]))
    graph.output.append(helper.make_tensor_value_info(crest, onnx.TensorProto.FLOAT, []))
    return crest
