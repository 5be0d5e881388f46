"""MAT-SED and PaSST against the outputs of the published code, at full size."""

import numpy as np
import pytest
import seeded
import torch
from comparing import detected, detector_giving, imported, network_of
from support.audio import write_audio
from support.checkpoints import check_fixture, seeded_arrays
from support.networks import published
from torch.nn import functional

from harken.convert.checkpoints import weights_of
from harken.convert.published import mat_sed, passt
from harken.model.folder import read_description
from harken.model.weights import load_strictly
from harken.networks.encoders.passt import Passt, PasstFrontEnd
from harken.networks.settings import Fusion
from harken.networks.trainable import ForwardOptions

pytestmark = pytest.mark.slow

WAVEFORM = torch.from_numpy(seeded.waveform(32_000))[None]
SCORE_TOLERANCE = 5e-5
# As the authors test, without and with local windows.
WHOLE = ForwardOptions(temperature=0.5)
FUSED = ForwardOptions(Fusion(cover_every_frame=False), temperature=0.5)


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def seeded_network(layout):
    return network_of(mat_sed.detector(weights_of(seeded_arrays(layout))))


def test_passt():
    arrays = seeded_arrays("passt")
    converted = passt.encoder(arrays)
    encoder = Passt(converted.settings).eval()
    load_strictly(encoder, converted.weights, "seeded")
    mel = PasstFrontEnd(normalise_peak=False)(WAVEFORM)
    layers = list(encoder(mel))
    short_layers = list(encoder(mel[..., :512]))
    tokens = {
        "tokens": encoder.embed(mel),
        "block1": layers[0],
        "block10": layers[9],
        "final": encoder.norm(layers[-1]),
        "short_block10": short_layers[9],
    }
    slices = {name: value[0, ::17, ::16] for name, value in tokens.items()}
    check_fixture("passt", 2e-3, mel=mel[0, :, ::27], **slices)

    def head(layer):
        return [torch.from_numpy(arrays[f"head.{layer}.{kind}"]) for kind in ("weight", "bias")]

    def embedding(tokens):
        return encoder.norm(tokens)[0, :2].mean(dim=0)

    def logits(tokens):
        normalised = functional.layer_norm(embedding(tokens), [768], *head(0))
        return functional.linear(normalised, *head(1))

    check_fixture(
        "passt",
        1e-4,
        embedding=embedding(layers[-1]),
        logits=logits(layers[-1]),
        short_logits=logits(short_layers[-1]),
    )


def test_mat_sed():
    network = seeded_network("mat-sed")
    mel = network.encoder.front_end(WAVEFORM)
    block10 = list(network.encoder(mel))[9]
    check_fixture("mat-sed", 2e-3, mel=mel[0, :, ::27], block10=block10[0, ::17, ::16])

    frames, clip, tags, _ = network.predict(mel, WHOLE)
    check_fixture("mat-sed", SCORE_TOLERANCE, frame=frames[0].T, clip=clip[0], tags=tags[0])

    frames, clip, *_ = network.predict(
        mel, ForwardOptions(Fusion(step=0.49, cover_every_frame=False))
    )
    check_fixture(
        "mat-sed", SCORE_TOLERANCE, teacher_frame=frames[0].T[:, ::3], teacher_clip=clip[0]
    )

    assert network.settings.fusion == FUSED.fusion
    whole = network.features(mel)
    local = network.local_features(mel, FUSED)
    network.local_features = lambda *_: local  # They are most of the cost.
    fused = network.features(mel, FUSED)
    features = {
        "global_features": whole,
        "context": network.context(whole),
        "local_features": local,
        "fused_features": fused,
        "win_context": network.context(fused),
    }
    slices = {name: value[0, ::9, ::16] for name, value in features.items()}
    check_fixture("mat-sed", 3e-4, **slices)
    frames, clip, tags, _ = network.predict(mel, FUSED)
    check_fixture(
        "mat-sed", SCORE_TOLERANCE, win_frame=frames[0].T, win_clip=clip[0], win_tags=tags[0]
    )


def test_mat_sed_from_the_authors_main_branch():
    network = seeded_network("mat-sed-main")
    frames, clip, tags, _ = network.predict(network.encoder.front_end(WAVEFORM), WHOLE)
    check_fixture(
        "mat-sed",
        SCORE_TOLERANCE,
        main_frame=frames[0].T[:, ::9],
        main_clip=clip[0],
        main_tags=tags[0],
    )


def test_mat_sed_through_import_and_detect(cli, tmp_path):
    model = imported(cli, tmp_path, "mat-sed", published("mat-sed"))
    audio = write_audio(tmp_path / "clip.wav", WAVEFORM[0].numpy(), 32_000)
    for engine in ("torch", "onnx"):
        scores = detected(cli, model, audio, engine)
        check_fixture("mat-sed", SCORE_TOLERANCE, win_frame=scores)

    frames = scores.T.astype(np.float32)
    clip = (frames**2).sum(axis=0) / frames.sum(axis=0)
    detector = detector_giving(read_description(model), frames, clip)
    median = detector.score(audio)
    maximum = detector.using(postprocess="maximum").score(audio)
    np.testing.assert_allclose(median.times, np.arange(1001) / 100)
    check_fixture(
        "mat-sed",
        SCORE_TOLERANCE,
        win_median=median.values.T[:, ::3],
        win_max=maximum.values.T[:, ::3],
    )
