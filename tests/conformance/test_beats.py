"""BEATs and the CRNN against the outputs of the published code, at full size."""

import json

import numpy as np
import pytest
import seeded
import torch
from comparing import detected, detector_giving, imported, network_of, outputs_of
from support.audio import write_audio
from support.checkpoints import check_fixture, seeded_arrays
from support.networks import published
from support.places import CONFORMANCE

from harken.convert.pretrained import find_pretrained
from harken.convert.published import dcase2024
from harken.convert.published.base import PublishedEncoder
from harken.metrics.runs import Frames
from harken.metrics.segments import Segments
from harken.model.folder import read_description
from harken.model.weights import load_strictly
from harken.networks.crnn import Crnn, min_max_scale
from harken.networks.encoders.beats import Beats, distance_buckets
from harken.networks.layers.attention import split_heads
from harken.networks.layers.features import pool_tokens
from harken.networks.trainable import ForwardOptions

pytestmark = pytest.mark.slow

WAVEFORM = torch.from_numpy(seeded.waveform(16_000))[None]
PADDED = torch.nn.functional.pad(WAVEFORM[:, :96_000], (0, 64_000))
SCORE_TOLERANCE = 1e-3
TOLERANCE = 5e-3


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def beats_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("beats") / "beats.pt"
    layout = json.loads((CONFORMANCE / "beats.layout.json").read_text())
    torch.save({"cfg": layout["cfg"], "model": published("beats")}, path)
    return path


@pytest.fixture(scope="module")
def pretrained(beats_file):
    return find_pretrained(str(beats_file))


@pytest.fixture(scope="module")
def student(pretrained):
    return crnn(pretrained, student=True)


def crnn(pretrained, student):
    encoder = PublishedEncoder(pretrained.settings, pretrained.weights)
    return network_of(dcase2024.detector(seeded_arrays("dcase2024-crnn"), encoder, student))


def test_beats(pretrained):
    encoder = Beats(pretrained.settings).eval()
    load_strictly(encoder, pretrained.weights, "seeded")
    mel = encoder.front_end(WAVEFORM)
    tokens = encoder.embed(mel)
    layers = list(encoder(mel))
    *_, short = encoder(encoder.front_end(WAVEFORM[:, :52_000]))
    check_fixture(
        "beats",
        TOLERANCE,
        fbank=mel[0].T[::7],
        projected=encoder.project(mel)[0, ::7, ::13],
        encoder_input=tokens[0, ::7, ::13],
        layer0=layers[0][0, ::7, ::13],
        layer5=layers[5][0, ::7, ::13],
        output=layers[-1][0, ::3, ::7],
        short_output=short[0, ::3, ::13],
    )

    attention = encoder.blocks[0].attention
    query, key, _ = attention.project(tokens)
    logits = split_heads(query, 12) @ split_heads(key, 12).mT / 8
    weights = (logits + attention.gated(query, encoder.bias(496))).softmax(dim=-1)
    check_fixture("beats", SCORE_TOLERANCE, attention0=weights[0, ::4, ::71])
    check_fixture("beats", 0, buckets=distance_buckets(torch.arange(-1000, 1001)))


def test_crnn(pretrained, student):
    seen = outputs_of(
        block0=student.blocks[0], cnn=student.blocks[6], merged=student.merge, gru=student.gru
    )
    inputs = student.encode_frozen(WAVEFORM)
    frames, clip, *_ = student.predict(inputs)
    check_fixture(
        "dcase2024-crnn",
        TOLERANCE,
        logmel=inputs.decibels[0, :, ::9],
        scaled=min_max_scale(inputs.decibels)[0, :, ::9],
        block0=seen["block0"][::3, ::11, ::5],
        cnn=seen["cnn"][..., 0].T[::2],
        embedding=pool_tokens(inputs.tokens, 156)[0, ::3, ::13],
        merged=seen["merged"][::3],
        gru=seen["gru"][::3, ::5],
    )

    def clip_scores(annotated):
        return student.predict(inputs, ForwardOptions(annotated=annotated)).clip[0]

    classes = torch.arange(27)[None]
    in_desed = classes < 10
    in_both = torch.isin(classes, torch.tensor([3, 4, 8]))  # Dishes, Dog and Speech.
    teacher = crnn(pretrained, student=False).predict(inputs)
    check_fixture(
        "dcase2024-crnn",
        SCORE_TOLERANCE,
        student_frames=frames[0].T,
        student_clip=clip[0],
        teacher_frames=teacher.frames[0].T,
        teacher_clip=teacher.clip[0],
        padded_frames=student(PADDED)["frame_scores"][0].T,
        desed_clip=clip_scores(in_desed),
        maestro_clip=clip_scores(~in_desed | in_both),
    )


def test_fresh_exchanges_leave_the_baseline_as_it_is(pretrained, student):
    settings = student.settings.model_copy(update={"exchanges": 4})
    interactive = Crnn(pretrained.settings, settings, 27).eval()
    missing, _ = interactive.load_state_dict(student.state_dict(), strict=False)
    assert {name.partition(".")[0] for name in missing} == {"exchanges"}
    assert interactive.blocks_before == [1, 3, 5, 7]
    assert interactive.layers_before == [3, 6, 9, 12]
    added = sum(parameter.numel() for parameter in interactive.exchanges.parameters())
    assert added == pytest.approx(5.9e6, abs=5e4)
    frames = interactive(WAVEFORM)["frame_scores"]
    check_fixture("dcase2024-crnn", SCORE_TOLERANCE, student_frames=frames[0].T)


def test_crnn_through_import_and_detect(beats_file, cli, tmp_path):
    checkpoint = {
        "state_dict": published("dcase2024-crnn"),
        "optimizer_states": [{"lr": np.float64(1e-3)}],
    }
    model = imported(cli, tmp_path, "dcase2024", checkpoint, "--encoder", beats_file)
    audio = write_audio(tmp_path / "clip.wav", WAVEFORM[0].numpy(), 16_000)
    for engine in ("torch", "onnx"):
        scores = detected(cli, model, audio, engine)
        check_fixture("dcase2024-crnn", SCORE_TOLERANCE, teacher_frames=scores)

    student_frames = np.load(CONFORMANCE / "dcase2024-crnn.expected.npz")["student_frames"].T
    median = detector_giving(read_description(model), student_frames).score(audio)
    assert median.times[-1] == 9.984
    frames = Frames([median], median.classes)
    segments = Segments(np.array([0]), np.array([0]), np.array([10]))
    means = [segments.pooled(frames, frames.scores(column))[1] for column in range(27)]
    check_fixture("dcase2024-crnn", SCORE_TOLERANCE, median=median.values.T, segments=means)
