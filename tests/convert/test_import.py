import numpy as np
import pytest
import torch
from support.checkpoints import seeded_arrays
from support.networks import published_small

import harken
from harken.convert.checkpoints import weights_of
from harken.convert.importing import describe
from harken.convert.pretrained import find_pretrained
from harken.convert.published import dcase2024, mat_sed
from harken.convert.published.base import renamed
from harken.convert.published.beats import encoder as beats_encoder
from harken.errors import ModelError, UsageError
from harken.model.folder import read_description
from harken.model.weights import load_network
from harken.networks.mat_sed import MatSed
from harken.training.recipe.files import read_recipe

pytestmark = pytest.mark.slow


def saved(tensors, folder):
    torch.save(tensors, folder / "checkpoint.pt")
    return folder / "checkpoint.pt"


def small_mat_sed(layout="mat-sed"):
    return weights_of(seeded_arrays(layout, small=True))


@pytest.mark.parametrize("prefix", ["", "module."])
@pytest.mark.parametrize("encoder", ["patch_transformer.", "backbone."])
@pytest.mark.parametrize(
    ("layout", "tagging"), [("mat-sed", "mean"), ("mat-sed-main", "attention")]
)
def test_every_key_layout_loads(prefix, encoder, layout, tagging):
    plain = renamed(small_mat_sed(layout), [("^patch_transformer", "backbone")])
    published = renamed(plain, [(r"^backbone\.", encoder), ("^", prefix)])
    detector = mat_sed.detector(weights_of(published))
    network = load_network(describe(detector, layout), detector.weights, layout)
    assert network.settings.tagging == tagging
    state = network.state_dict()
    np.testing.assert_array_equal(state["detection_head.weight"], plain["classifier.weight"])
    np.testing.assert_array_equal(
        state["encoder.blocks.1.attention.qkv.bias"], plain["backbone.blocks.1.attn.qkv.bias"]
    )


def test_imports_have_the_classes_and_filters_of_the_published_recipes():
    beats = beats_encoder(seeded_arrays("beats", small=True))
    crnn = dcase2024.detector(seeded_arrays("dcase2024-crnn", small=True), beats, student=False)
    detectors = {"mat-sed": mat_sed.detector(small_mat_sed()), "dcase2024-baseline": crnn}
    for name, detector in detectors.items():
        recipe = read_recipe(name)
        assert tuple(detector.classes) == recipe.data.classes
        assert detector.postprocessing.weak_mask == recipe.postprocessing.weak_mask
        for label in detector.classes:
            assert detector.postprocessing.rule(label) == recipe.postprocessing.rule(label)


def test_an_import_checks_int8_on_the_example(cli, tmp_path):
    model = tmp_path / "model"
    checkpoint = saved(published_small("mat-sed"), tmp_path)
    assert cli("import", "mat-sed", checkpoint, "--output", model).status == 0
    names = sorted(path.name for path in model.glob("[!.]*"))
    assert names == ["model.json", "model.onnx", "weights.safetensors"]
    assert "scores above 0.1" in read_description(model).provenance["int8_check"]
    exact, fast = (
        harken.load(model, engine=engine).using(postprocess="none").score(harken.EXAMPLE).values
        for engine in ("torch", "onnx")
    )
    assert np.mean(np.abs(exact - fast)[exact > 0.1] < 0.05) >= 0.99


def test_passt_becomes_an_encoder_and_not_a_detector(cli, tmp_path):
    tensors = published_small("passt")
    folder = tmp_path / "encoder"
    arguments = ("import", "passt", saved(tensors, tmp_path), "--output", folder)
    assert cli(*arguments).status == 0
    weights = find_pretrained(str(folder)).weights
    np.testing.assert_array_equal(weights["norm.bias"], tensors["norm.bias"])
    assert "is an encoder, not a detector" in cli("detect", "--example", "--model", folder).err
    assert "already holds a model" in cli(*arguments).err
    assert cli(*arguments, "--overwrite").status == 0


@pytest.mark.parametrize("last_layer", ["2", "3"])
def test_a_first_stage_checkpoint_is_kept_to_train_from(last_layer, cli, tmp_path):
    tensors = published_small("mat-sed")
    tensors["module.mask_token"] = torch.zeros(1, 1, 64)
    for layer in ("0", last_layer):
        tensors[f"module.mlm_mlp.{layer}.weight"] = torch.zeros(64, 64)
    outcome = cli("import", "mat-sed", saved(tensors, tmp_path), "--output", tmp_path / "first")
    assert outcome.status == 0
    assert "heads are untrained" in outcome.err

    pretrained = find_pretrained(str(tmp_path / "first"))
    network = MatSed(pretrained.settings, mat_sed.detector(small_mat_sed()).network, 4)
    pretrained.load_into(network)
    position = tensors["module.decoder.encoder_blocks.2.attn.linear_pos.weight"]
    assert torch.equal(network.context.network.blocks[2].attention.position.weight, position)


@pytest.mark.parametrize(
    ("kind", "layout", "changes", "cause"),
    [
        ("mat-sed", "mat-sed", {"module.out_norm.bias": None}, "lacks the tensors"),
        ("mat-sed", "mat-sed", {"extra": torch.zeros(1)}, "no place for"),
        ("mat-sed", "mat-sed", {"module.out_norm.bias": torch.zeros(3)}, "wrong shape"),
        ("mat-sed", "mat-sed", {"epoch": 3}, "not a MAT-SED checkpoint"),
        ("mat-sed", "passt", {}, "not a MAT-SED checkpoint"),
        ("beats-strong", "frame-mn10", {}, "not a BEATs_strong checkpoint"),
        ("frame-mn", "frame-mn10", {"strong_head.bias": torch.full([447], torch.nan)}, "NaN"),
        ("frame-mn", "frame-mn10", {"strong_head.bias": torch.zeros(5)}, "5 classes, not 447"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(kind, layout, changes, cause, cli, tmp_path):
    changed = published_small(layout) | changes
    tensors = {name: tensor for name, tensor in changed.items() if tensor is not None}
    outcome = cli("import", kind, saved(tensors, tmp_path), "--output", tmp_path / "model")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert "checkpoint.pt" in outcome.err
    assert cause in outcome.err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("dcase2024", {}, "needs the BEATs checkpoint"),
        ("mat-sed", {"student": True}, "only dcase2024"),
        ("mat-sed", {"classes": ["a", "a"]}, "named twice"),
        ("yamnet", {}, "must be one of"),
    ],
)
def test_options_that_do_not_fit_are_refused(kind, options, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        harken.import_checkpoint(kind, "checkpoint.pt", tmp_path / "model", **options)


def test_an_encoder_cannot_be_cut_to_more_than_it_has(tmp_path):
    pretrained = find_pretrained(str(saved(published_small("passt"), tmp_path)))
    assert pretrained.cut(1, None).taps == (1,)
    with pytest.raises(ModelError, match="has 2 layers, and the recipe needs 3"):
        pretrained.cut(None, [3])
    with pytest.raises(ModelError, match="cannot pool"):
        pretrained.cut(None, None, pooling=2)
