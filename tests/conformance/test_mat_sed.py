"""MAT-SED and its encoders against the outputs of the published code, at full size."""

import numpy as np
import pytest
import seeded
import torch
from support.audio import write_audio
from support.networks import check_fixture, published
from torch.nn import functional

from harken.convert import checkpoints
from harken.convert.importing import mat_sed_network
from harken.convert.pretrained import find_pretrained
from harken.detection.detector import Detector
from harken.errors import ModelError
from harken.model.folder import read_description
from harken.networks.encoders.base import Passt
from harken.networks.layers.front_ends import PasstFrontEnd
from harken.networks.mat_sed import MatSed
from harken.networks.settings import ContextSettings, Fusion, MatSedSettings
from harken.networks.trainable import ForwardOptions

WAVEFORM = seeded.waveform(32_000)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def test_passt():
    tensors = published("passt")
    weights = checkpoints.passt_weights(tensors)
    passt = Passt(checkpoints.describe_encoder("passt", weights)).eval()
    passt.load_state_dict(weights)
    mel = PasstFrontEnd(normalise_peak=False)(torch.from_numpy(WAVEFORM)[None])
    layers, short_layers = list(passt(mel)), list(passt(mel[..., :512]))
    final = passt.norm(layers[-1])

    def embedding(tokens):
        return passt.norm(tokens)[0, :2].mean(dim=0)

    def logits(tokens):
        normalised = functional.layer_norm(
            embedding(tokens), [768], tensors["head.0.weight"], tensors["head.0.bias"]
        )
        return functional.linear(normalised, tensors["head.1.weight"], tensors["head.1.bias"])

    tokens = {"tokens": passt.embed(mel), "block1": layers[0], "block10": layers[9], "final": final}
    tokens["short_block10"] = short_layers[9]
    check_fixture(
        "passt",
        2e-3,
        mel=mel[0, :, ::27],
        **{name: value[0, ::17, ::16] for name, value in tokens.items()},
    )
    check_fixture(
        "passt",
        1e-4,
        embedding=embedding(layers[-1]),
        logits=logits(layers[-1]),
        short_logits=logits(short_layers[-1]),
    )


def test_mat_sed():
    network = mat_sed_network(checkpoints.under("module.", published("mat-sed")), "seeded")
    mel = network.encoder.front_end(torch.from_numpy(WAVEFORM)[None])
    check_fixture(
        "mat-sed", 2e-3, mel=mel[0, :, ::27], block10=list(network.encoder(mel))[9][0, ::17, ::16]
    )

    plain = network.predict(mel, ForwardOptions(temperature=0.5))
    check_fixture("mat-sed", 5e-5, frame=plain.frames[0].T, clip=plain.clip[0], tags=plain.tags[0])

    # Windows are most of the cost, so note the features on their way instead of encoding them again.
    features = {"global_features": network.features(mel)}
    features["context"] = network.context(features["global_features"])
    local_features = network.local_features
    network.local_features = lambda *arguments: features.setdefault(
        "local_features", local_features(*arguments)
    )
    hook = network.context.register_forward_hook(
        lambda _, inputs, output: features.update(fused_features=inputs[0], win_context=output)
    )
    fused = network.predict(mel, ForwardOptions(network.settings.fusion, temperature=0.5))
    hook.remove()
    del network.local_features
    assert len(features) == 5
    check_fixture(
        "mat-sed", 3e-4, **{name: value[0, ::9, ::16] for name, value in features.items()}
    )
    check_fixture(
        "mat-sed", 5e-5, win_frame=fused.frames[0].T, win_clip=fused.clip[0], win_tags=fused.tags[0]
    )

    teacher = network.predict(mel, ForwardOptions(Fusion(step=0.49, cover_every_frame=False)))
    check_fixture(
        "mat-sed", 5e-5, teacher_frame=teacher.frames[0].T[:, ::3], teacher_clip=teacher.clip[0]
    )


def test_mat_sed_from_the_authors_main_branch():
    network = mat_sed_network(published("mat-sed-main"), "seeded")
    frames, clip, tags = network.predict(
        network.encoder.front_end(torch.from_numpy(WAVEFORM)[None]), ForwardOptions(temperature=0.5)
    )
    check_fixture(
        "mat-sed", 5e-5, main_frame=frames[0].T[:, ::9], main_clip=clip[0], main_tags=tags[0]
    )


def test_mat_sed_through_import_and_detect(cli, tmp_path):
    torch.save(published("mat-sed"), tmp_path / "best_teacher.pt")
    audio, model = write_audio(tmp_path / "clip.wav", WAVEFORM, 32_000), tmp_path / "model"
    assert (
        cli(
            "import",
            "mat-sed",
            tmp_path / "best_teacher.pt",
            "--output",
            model,
            "--precision",
            "float32",
        ).status
        == 0
    )
    for engine in ("torch", "onnx"):
        options = ("--engine", engine, "--postprocess", "none", "--scores", tmp_path / engine)
        assert cli("detect", audio, "--model", model, *options).status == 0
        table = np.loadtxt(tmp_path / engine / "clip.tsv", skiprows=1)
        np.testing.assert_allclose(table[:, 0], np.arange(1000) / 100)
        check_fixture("mat-sed", 5e-5, win_frame=table[:, 2:].T)

    frames = table[:, 2:].astype(np.float32)
    detector = Detector.of(
        lambda *_: (frames, (frames**2).sum(0) / frames.sum(0)), read_description(model)
    )
    median, maximum = detector.score(audio), detector.using(postprocess="maximum").score(audio)
    check_fixture(
        "mat-sed", 5e-5, win_median=median.values.T[:, ::3], win_max=maximum.values.T[:, ::3]
    )


def test_whisper_equals_transformers():
    try:
        whisper = find_pretrained("whisper-tiny")
    except ModelError as error:
        pytest.skip(str(error))
    settings = MatSedSettings(window=30, frame=0.1, context=ContextSettings(width=12))
    network = MatSed(whisper.cut(4, None), settings, 1).eval()
    whisper.load_into(network)
    mel = network.encoder.front_end(torch.from_numpy(seeded.waveform(16_000, 30.0))[None])
    layers = list(network.encoder(mel))
    final = network.encoder.norm(layers[-1])
    check_fixture(
        "whisper-tiny",
        1e-3,
        mel=mel[0, :, ::61],
        layer2=layers[1][0, ::23, ::7],
        final=final[0, ::23, ::7],
    )
