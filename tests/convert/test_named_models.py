"""Downloads, from seeded checkpoints on a server of our own."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import numpy as np
import pytest
import torch
from support.mirror import serving
from support.networks import published, published_small
from support.training import write_sets

import harken
from harken.convert.pretrained import find_pretrained
from harken.convert.published import passt
from harken.errors import ModelError
from harken.model.folder import read_description
from harken.model.weights import read_weights

pytestmark = pytest.mark.slow

# Both systems at their smallest. MAT-SED trains on cached features, and the CRNN has exchanges.
RECIPES = {
    "mat-sed": """
extends = "frozen-encoder"
adapt = []
cached_examples = 8
network = { window = 2.0, overlap = 0.2, context = { kind = "absolute", width = 8, layers = 1 } }
stages.reconstruction.steps = 1
""",
    "crnn": """
extends = "crnn-small"
network = { window = 2.0, overlap = 0.2, channels = [4, 4, 4, 4, 4, 4, 8], gru_width = 8 }
""",
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as mirror:
        yield mirror


def cached_files(folder):
    files = [path for path in (folder / "cache").rglob("*") if path.is_file()]
    return sorted(path.name for path in files if not path.name.endswith("lock"))


def test_a_named_model_is_fetched_and_converted_once(mirror, cli, tmp_path):
    torch.save(published("frame-mn10"), mirror.file_of("audioset-small"))
    mirror.vouch_for("audioset-small")
    assert "Fetched on first use" in cli("info", "audioset-small").out
    with ThreadPoolExecutor(2) as pool:
        detectors = list(pool.map(harken.load, ["audioset-small"] * 2))
    assert [len(detector.classes) for detector in detectors] == [447, 447]
    assert cli("detect", "--example", "--model", "audioset-small").status == 0
    assert "licence: MIT" in cli("info", "audioset-small").out
    assert mirror.requests == ["/frame_mn10_strong_1.pt"]
    assert cached_files(tmp_path) == ["model.json", "model.onnx", "weights.safetensors"]


def test_a_wrong_checksum_is_refused_and_the_advised_import_works(
    mirror, cli, monkeypatch, tmp_path
):
    torch.save(published("frame-mn10"), mirror.file_of("audioset-small"))
    outcome = cli("detect", "--example", "--model", "audioset-small")
    message = outcome.err.splitlines()[-1]
    assert (outcome.status, outcome.out) == (1, "")
    assert "refused, as its SHA-256 is not the recorded 4a0fe320" in message
    assert cached_files(tmp_path) == []

    monkeypatch.chdir(mirror.folder)
    _, *arguments = shlex.split(message.partition("run: ")[2])
    assert cli(*arguments).status == 0
    assert len(harken.load("audioset-small").classes) == 447
    assert len(mirror.requests) == 1


@pytest.mark.parametrize(("body", "missing"), [(None, 0), (b"half", 4)])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(body, missing, mirror, cli, tmp_path):
    if body:
        mirror.file_of("audioset").write_bytes(body)
    mirror.missing = missing
    outcome = cli("detect", "--example", "--model", "audioset")
    message = outcome.err.splitlines()[-1]
    assert outcome.status == 1
    assert "the download failed" in message
    assert f"Download {mirror.url}/BEATs_strong_1.pt yourself" in message
    assert "run: harken import beats-strong BEATs_strong_1.pt --output" in message
    assert cached_files(tmp_path) == []


def test_passt_is_kept_once_it_is_whole(mirror):
    served = mirror.folder / passt.URL.rpartition("/")[2]
    served.write_text("<html>")
    with pytest.raises(ModelError, match="is damaged"):
        find_pretrained("passt")
    torch.save(published_small("passt"), served)
    assert [find_pretrained("passt").settings.kind for _ in range(2)] == ["passt", "passt"]
    assert len(mirror.requests) == 2


@pytest.mark.parametrize("cached", [False, True])
def test_a_whisper_with_the_wrong_checksum_is_refused(cached, tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"
    path.write_bytes(b"other weights")
    found = str(path) if cached else None
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: found)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: str(path))
    with pytest.raises(ModelError, match="refused, as its SHA-256 is not that of openai/whisper-"):
        find_pretrained("whisper-base")


@pytest.mark.parametrize(
    ("name", "layout", "kind", "ours", "theirs"),
    [
        (
            "audioset-small",
            "frame-mn10",
            "mobilenet",
            "encoder.blocks.16.1.running_var",
            "model.frame_mn.features.16.1.running_var",
        ),
        (
            "audioset",
            "beats-strong",
            "beats-strong",
            "encoder.blocks.1.feed_forward.expand.weight",
            "model.model.encoder.layers.1.fc1.weight",
        ),
    ],
)
def test_both_systems_train_on_an_audioset_encoder(
    name, layout, kind, ours, theirs, mirror, tmp_path
):
    tensors = published_small(layout)
    torch.save(tensors, mirror.file_of(name))
    mirror.vouch_for(name)
    sets = write_sets(tmp_path / "sets")
    for system, recipe in RECIPES.items():
        path = tmp_path / f"{system}.toml"
        path.write_text(
            f"{recipe}calibrate = false\ntuning.methods = []\nstages.detection.steps = 2"
        )
        model = tmp_path / system
        options = {"recipe": path, "encoder": name, "precision": "float32"}
        harken.train(output=model, labelled=[sets / "labelled"], **options)

        encoder = read_description(model).read_architecture(model).encoder
        assert (encoder.kind, encoder.taps) == (kind, (encoder.layers,))
        weights = read_weights(model / "weights.safetensors")
        np.testing.assert_array_equal(weights[ours], tensors[theirs])
        assert harken.load(model).score(sets / "validation/0.wav").classes == ("high", "low")
    assert len(mirror.requests) == 1
