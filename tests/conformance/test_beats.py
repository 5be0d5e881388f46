"""BEATs, the CRNN and the AudioSet detectors against the outputs of the published code, at full size."""

import json

import numpy as np
import pytest
import seeded
import torch
from support.audio import write_audio
from support.networks import check_fixture, published
from support.places import CONFORMANCE

import harken
from harken.convert import checkpoints, importing
from harken.convert.pretrained import find_pretrained
from harken.metrics.runs import Frames
from harken.metrics.segments import Segments
from harken.networks import crnn
from harken.networks.encoders.beats import Beats, distance_buckets
from harken.networks.layers.attention import split_heads
from harken.networks.layers.features import pool_tokens
from harken.networks.trainable import ForwardOptions

WAVEFORM = torch.from_numpy(seeded.waveform(16_000))[None]
PADDED = torch.nn.functional.pad(WAVEFORM[:, :96_000], (0, 64_000))
PROBABILITIES, OTHERS = 1e-3, 5e-3


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def beats_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("beats") / "beats.pt"
    torch.save(
        {
            "cfg": json.loads((CONFORMANCE / "beats.layout.json").read_text())["cfg"],
            "model": published("beats"),
        },
        path,
    )
    return path


def outputs_of(**modules):
    """A dictionary that fills with each module's output for the first clip."""
    outputs = {}
    for name, module in modules.items():
        module.register_forward_hook(
            lambda _, inputs, output, name=name: outputs.update({name: output[0]})
        )
    return outputs


def detected(cli, folder, kind, checkpoint, *options):
    """(classes, frames) scores through the command line, on each engine."""
    torch.save(checkpoint, folder / "checkpoint.pt")
    audio = write_audio(folder / "clip.wav", WAVEFORM[0].numpy(), 16_000)
    assert (
        cli(
            "import",
            kind,
            folder / "checkpoint.pt",
            "--output",
            folder / "model",
            "--precision",
            "float32",
            *options,
        ).status
        == 0
    )
    for engine in ("torch", "onnx"):
        arguments = (
            "--model",
            folder / "model",
            "--engine",
            engine,
            "--postprocess",
            "none",
            "--scores",
            folder / engine,
        )
        assert cli("detect", audio, *arguments).status == 0
        yield np.loadtxt(folder / engine / "clip.tsv", skiprows=1)[:, 2:].T


def test_beats(beats_file):
    pretrained = find_pretrained(str(beats_file))
    beats = Beats(pretrained.settings).eval()
    beats.load_state_dict(checkpoints.under("encoder.", pretrained.weights))
    mel = beats.front_end(WAVEFORM)
    layers, tokens = list(beats(mel)), beats.embed(mel)
    inside = {
        "projected": beats.project(mel),
        "encoder_input": tokens,
        "layer0": layers[0],
        "layer5": layers[5],
    }
    check_fixture(
        "beats",
        OTHERS,
        fbank=mel[0].T[::7],
        **{name: value[0, ::7, ::13] for name, value in inside.items()},
    )
    *_, short = beats(beats.front_end(WAVEFORM[:, :52_000]))
    check_fixture("beats", OTHERS, output=layers[-1][0, ::3, ::7], short_output=short[0, ::3, ::13])
    attention = beats.blocks[0].attention
    query, key, _ = attention.project(tokens)
    weights = (
        split_heads(query, 12) @ split_heads(key, 12).mT / 8
        + attention.gated(query, beats.bias(496))
    ).softmax(dim=-1)
    check_fixture("beats", PROBABILITIES, attention0=weights[0, ::4, ::71])
    check_fixture("beats", 0, buckets=distance_buckets(torch.arange(-1000, 1001)))


def test_crnn(beats_file):
    tensors, beats = published("dcase2024-crnn"), find_pretrained(str(beats_file))
    student, teacher = (
        importing.crnn_network(checkpoints.under(f"sed_{name}.", tensors), beats, "seeded")
        for name in ("student", "teacher")
    )
    seen = outputs_of(
        block0=student.blocks[0], cnn=student.blocks[6], merged=student.merge, gru=student.gru
    )
    heard = student.encode_frozen(WAVEFORM)
    frames, clip, _ = student.predict(heard)
    check_fixture(
        "dcase2024-crnn",
        OTHERS,
        logmel=heard.decibels[0, :, ::9],
        scaled=crnn._scaled(heard.decibels)[0, :, ::9],
        block0=seen["block0"][::3, ::11, ::5],
        cnn=seen["cnn"][..., 0].T[::2],
        embedding=pool_tokens(heard.tokens, 156)[0, ::3, ::13],
        merged=seen["merged"][::3],
        gru=seen["gru"][::3, ::5],
    )
    teacher_frames, teacher_clip, _ = teacher.predict(heard)
    classes = torch.arange(27)[None]
    masks = {
        "desed_clip": classes < 10,
        "maestro_clip": (classes >= 10) | torch.isin(classes, torch.tensor([3, 4, 8])),
    }
    check_fixture(
        "dcase2024-crnn",
        PROBABILITIES,
        student_frames=frames[0].T,
        student_clip=clip[0],
        teacher_frames=teacher_frames[0].T,
        teacher_clip=teacher_clip[0],
        padded_frames=student(PADDED)[0][0].T,
        **{
            name: student.predict(heard, ForwardOptions(annotated=mask)).clip[0]
            for name, mask in masks.items()
        },
    )

    interactive = crnn.Crnn(
        beats.settings, student.settings.model_copy(update={"exchanges": 4}), 27
    ).eval()
    missing, _ = interactive.load_state_dict(student.state_dict(), strict=False)
    assert {name.partition(".")[0] for name in missing} == {"exchanges"}
    assert (interactive.blocks_before, interactive.layers_before) == ([1, 3, 5, 7], [3, 6, 9, 12])
    assert (
        round(sum(parameter.numel() for parameter in interactive.exchanges.parameters()) / 1e6, 1)
        == 5.9
    )
    torch.testing.assert_close(interactive(WAVEFORM)[0], frames)


def test_crnn_through_import_and_detect(beats_file, cli, tmp_path):
    checkpoint = {
        "state_dict": published("dcase2024-crnn"),
        "optimizer_states": [{"lr": np.float64(1e-3)}],
    }
    for scores in detected(cli, tmp_path, "dcase2024", checkpoint, "--encoder", beats_file):
        check_fixture("dcase2024-crnn", PROBABILITIES, teacher_frames=scores)

    student = np.load(CONFORMANCE / "dcase2024-crnn.expected.npz")["student_frames"].T
    description = harken.load(tmp_path / "model").description
    median = harken.Detector.of(lambda *_: (student, None), description).score(
        tmp_path / "clip.wav"
    )
    assert median.times[-1] == 9.984
    frames, segments = (
        Frames([median], median.classes),
        Segments(np.array([0]), np.array([0]), np.array([10])),
    )
    means = [segments.pooled(frames, frames.scores(column))[1] for column in range(27)]
    check_fixture("dcase2024-crnn", PROBABILITIES, median=median.values.T, segments=means)


def test_beats_strong(cli, tmp_path):
    tensors = published("beats-strong")
    network = importing.beats_strong_network(tensors, "seeded")
    *_, tokens = network.encoder(network.encoder.front_end(WAVEFORM))
    check_fixture(
        "beats-strong",
        OTHERS,
        tokens=tokens[0, ::7, ::13],
        pooled=pool_tokens(tokens, 250)[0, ::3, ::13],
    )
    check_fixture("beats-strong", PROBABILITIES, padded_scores=network(PADDED)[0][0].T[::9, ::2])
    for scores in detected(cli, tmp_path, "beats-strong", tensors):
        check_fixture(
            "beats-strong", PROBABILITIES, scores=scores[::3], scores_mean=scores.mean(axis=1)
        )


def test_frame_mn(cli, tmp_path):
    tensors = published("frame-mn10")
    network = importing.frame_mn_network(tensors, "seeded")
    check_fixture("frame-mn10", 2 * PROBABILITIES, padded_scores=network(PADDED)[0][0].T[::9, ::2])
    seen = outputs_of(
        logmel=network.front_end,
        **{f"features{index}": network.features[index] for index in (4, 11, 16)},
    )
    network(WAVEFORM)
    check_fixture(
        "frame-mn10",
        2 * OTHERS,
        logmel=seen["logmel"][:, ::9],
        features4=seen["features4"][::3, ::3, ::7],
        features11=seen["features11"][::3, ::3, ::7],
        features16=seen["features16"][::13, 0, ::3],
    )
    for scores in detected(cli, tmp_path, "frame-mn", tensors):
        check_fixture(
            "frame-mn10", 2 * PROBABILITIES, scores=scores[::3], scores_mean=scores.mean(axis=1)
        )
