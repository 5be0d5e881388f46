import json

import numpy as np
import pytest
import torch
from support.networks import published_small, tiny_network

import harken
from harken.convert import quantise
from harken.convert.checkpoints import read_checkpoint
from harken.convert.importing import mat_sed_network
from harken.convert.pretrained import find_pretrained
from harken.convert.writing import write_model
from harken.model.description import Description
from harken.model.timing import Timing
from harken.networks.mat_sed import MatSed


def renamed(tensors, old, new):
    return {name.replace(old, new): tensor for name, tensor in tensors.items()}


def saved(tensors, folder):
    torch.save(tensors, folder / "checkpoint.pt")
    return folder / "checkpoint.pt"


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("encoder", ["patch_transformer.", "backbone."])
@pytest.mark.parametrize(
    ("layout", "tagging"), [("mat-sed", "mean"), ("mat-sed-main", "attention")]
)
def test_every_key_layout_loads(prefix, encoder, layout, tagging, tmp_path):
    plain = renamed(
        renamed(published_small(layout), "module.", ""), "patch_transformer.", "backbone."
    )
    tensors = {
        prefix + name: tensor for name, tensor in renamed(plain, "backbone.", encoder).items()
    }
    network = mat_sed_network(read_checkpoint(saved(tensors, tmp_path)), "test")
    assert network.settings.tagging == tagging
    assert torch.equal(network.detection_head.weight, plain["classifier.weight"])
    assert torch.equal(
        network.encoder.blocks[1].attention.qkv.bias, plain["backbone.blocks.1.attn.qkv.bias"]
    )


def test_an_import_checks_int8_on_the_example(cli, tmp_path):
    model = tmp_path / "model"
    arguments = (
        "import",
        "mat-sed",
        saved(published_small("mat-sed"), tmp_path),
        "--output",
        model,
    )
    assert cli(*arguments).status == 0
    assert sorted(path.name for path in model.iterdir()) == [
        "model.json",
        "model.onnx",
        "weights.safetensors",
    ]
    assert (
        "scores above 0.1"
        in json.loads((model / "model.json").read_text())["provenance"]["int8_check"]
    )
    exact, fast = (
        harken.load(model, engine=engine).using(postprocess="none").score(harken.EXAMPLE)
        for engine in ("torch", "onnx")
    )
    assert np.mean(np.abs(exact.values - fast.values)[exact.values > 0.1] < 0.05) >= 0.99
    assert "already holds a model" in cli(*arguments).err


@pytest.mark.parametrize(
    ("passing_attempt", "precision", "expected"),
    [(1, "auto", "int8"), (3, "auto", "mixed"), (None, "auto", "float32"), (None, "int8", "int8")],
)
def test_int8_is_kept_only_as_far_as_it_passes(passing_attempt, precision, expected, tmp_path):
    network, errors = tiny_network(), []
    encoder = network.encoder.settings
    description = Description(classes=("a", "b", "c"), timing=Timing.of(encoder, network.settings))

    def trial(exact):
        scores = exact.score(harken.EXAMPLE).values

        def judge(rival):
            errors.append(np.abs(rival.score(harken.EXAMPLE).values - scores).max())
            return quantise.Verdict(len(errors) == passing_attempt, "as scripted")

        trial.error_of = lambda detector: np.abs(
            detector.score(harken.EXAMPLE).values - scores
        ).max()
        return judge

    assert (
        write_model(tmp_path, network, description, precision, trial, harken.EXAMPLE).precision
        == expected
    )
    assert trial.error_of(harken.load(tmp_path)) == (0 if expected == "float32" else errors[-1])
    assert 0 < errors[-1] < 0.1


def test_passt_becomes_an_encoder_and_not_a_detector(cli, tmp_path):
    tensors = published_small("passt")
    assert (
        cli("import", "passt", saved(tensors, tmp_path), "--output", tmp_path / "encoder").status
        == 0
    )
    assert torch.equal(
        find_pretrained(str(tmp_path / "encoder")).weights["encoder.norm.bias"],
        tensors["norm.bias"],
    )
    assert (
        "is an encoder, not a detector"
        in cli("detect", "--example", "--model", tmp_path / "encoder").err
    )


@pytest.mark.parametrize("last_layer", ["2", "3"])
def test_a_first_stage_checkpoint_is_kept_to_train_from(last_layer, cli, tmp_path):
    tensors = published_small("mat-sed") | {"module.mask_token": torch.zeros(1, 1, 64)}
    tensors |= {
        f"module.mlm_mlp.{layer}.weight": torch.zeros(64, 64) for layer in ("0", last_layer)
    }
    outcome = cli("import", "mat-sed", saved(tensors, tmp_path), "--output", tmp_path / "first")
    assert outcome.status == 0
    assert "heads are untrained" in outcome.err
    pretrained = find_pretrained(str(tmp_path / "first"))
    network = MatSed(
        pretrained.settings, mat_sed_network(renamed(tensors, "module.", ""), "test").settings, 4
    )
    pretrained.load_into(network)
    position = tensors["module.decoder.encoder_blocks.2.attn.linear_pos.weight"]
    assert torch.equal(network.context.network.blocks[2].attention.position.weight, position)


class Payload:
    def __reduce__(self):
        return print, ("code ran",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.pop("module.out_norm.bias"), "lacks the tensors"),
        (lambda tensors: tensors.update(extra=torch.zeros(1)), "no place for"),
        (lambda tensors: tensors.update({"module.out_norm.bias": torch.zeros(3)}), "wrong shape"),
        (lambda tensors: tensors["module.out_norm.bias"].fill_(torch.nan), "NaN"),
        (lambda tensors: tensors.update(hook=Payload()), "only tensors"),
        (
            lambda tensors: tensors.clear() or tensors.update(published_small("passt")),
            "not a MAT-SED checkpoint",
        ),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(change, cause, cli, tmp_path):
    tensors = published_small("mat-sed")
    change(tensors)
    status, out, err = cli(
        "import", "mat-sed", saved(tensors, tmp_path), "--output", tmp_path / "model"
    )
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "checkpoint.pt" in err
    assert cause in err
    assert not (tmp_path / "model").exists()
