"""The published recipes, on a miniature of DESED and MAESTRO."""

import json
import os

import numpy as np
import pytest
import torch
from support.audio import tone, write_audio
from support.networks import published, published_small
from support.places import CONFORMANCE

import harken
from harken.training.recipe.files import RECIPES, from_table, read_recipe, to_table

# At full size these take a quarter of an hour on two cores, so by default the networks are narrowed.
FULL_SIZE = bool(os.environ.get("HARKEN_TEST_FULL_SIZE"))
DESED = read_recipe("mat-sed").data.classes
SYNTHETIC = "dcase_synth/{}/{}/synthetic21_{}/soundscapes"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("desed"), np.random.default_rng(0)

    def record(path, seconds=10):
        samples = (
            rng.normal(0, 0.02, round(seconds * 8000))
            + tone(seconds, 8000, rng.uniform(200, 3000)) * rng.random()
        )
        write_audio(root / path, samples, 8000, "pcm_s16le")

    def table(path, lines):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("".join(f"{line}\n" for line in lines))

    strong = {
        "audio/train/strong_label_real": ("metadata/train/audioset_strong.tsv", "Yreal"),
        "audio/validation/validation": ("metadata/validation/validation.tsv", "Ytest"),
        **{
            SYNTHETIC.format("audio", split, split): (
                SYNTHETIC.format("metadata", split, split) + ".tsv",
                "",
            )
            for split in ("train", "validation")
        },
    }
    for folder, (labels, prefix) in strong.items():
        rows = [
            f"{prefix}0.wav\t{index * 0.5}\t{index * 0.5 + 2}\t{label}"
            for index, label in enumerate(DESED)
        ]
        table(
            labels,
            [
                "filename\tonset\toffset\tevent_label",
                *rows,
                f"{prefix}1.wav\t\t\t",
                "Ygone_0.000_10.000.wav\t0\t1\tDog",
            ],
        )
        record(f"{folder}/{prefix}0.wav")
        record(f"{folder}/{prefix}1.wav", 7.3)
    table(
        "metadata/train/weak.tsv",
        ["filename\tevent_labels", *(f"Y{index}.wav\t{','.join(DESED)}" for index in range(6))],
    )
    for index in range(6):
        record(f"audio/train/weak/Y{index}.wav")
    record("audio/train/unlabel_in_domain/Yu.wav")
    for name in ("city_center_01", "city_center_02", "city_center_05"):
        record(f"development_audio/city_center/{name}.wav", 21.5)
        labels = ("car", "people talking", "footsteps", "announcement")
        rows = [
            f"{second}\t{second + 1}\t{label}\t{rng.random():.3f}"
            for second in range(21)
            for label in labels
        ]
        table(f"development_annotation/city_center/{name}.txt", rows)

    seeded = published if FULL_SIZE else published_small
    torch.save(seeded("passt"), root / "passt.pt")
    torch.save(
        {
            "cfg": json.loads((CONFORMANCE / "beats.layout.json").read_text())["cfg"],
            "model": seeded("beats"),
        },
        root / "beats.pt",
    )
    return root


def train(cli, root, output, recipe, encoder, settings):
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    outcome = cli(
        "train",
        "--recipe",
        recipe,
        "--data",
        root,
        "--encoder",
        root / encoder,
        "--output",
        output,
        "--precision=float32",
        *options,
    )
    assert outcome.status == 0, outcome.err
    assert "audioset_strong.tsv: skipping 1 of 3 recordings that have no audio" in outcome.err
    assert "Leaving out" not in outcome.err
    detector = harken.load(output)
    desed = detector.description.provenance["test"]["validation.tsv"]
    assert 0 <= desed["psds1_operating_points"] <= desed["psds1"] + 1e-9 <= 1
    return detector


@pytest.mark.parametrize("recipe", ["mat-sed"] if FULL_SIZE else ["mat-sed", "mat-sed-paper"])
def test_mat_sed(recipe, root, cli, tmp_path):
    settings = {"tuning.methods": '["median"]'}
    for stage in ("reconstruction", "heads", "end-to-end"):
        settings |= {
            f"stages.{stage}.steps": 2,
            f"stages.{stage}.batch": "{strong=1, synthetic=1, weak=1, unlabelled=1}",
        }
    if not FULL_SIZE:
        settings |= {
            "network.context": "{width=16, heads=1, layers=1}",
            "network.fusion.step": 2.5,
            "stages.end-to-end.objective.fusion.step": 2.5,
        }
    assert train(cli, root, tmp_path, recipe, "passt.pt", settings).classes == DESED


@pytest.mark.parametrize("recipe", ["dcase2024-baseline", "beats-crnn"])
def test_desed_with_maestro(recipe, root, cli, tmp_path):
    settings = {
        "stages.detection.steps": 2,
        "stages.detection.batch": "{soft=1, strong=1, synthetic=1, weak=1, unlabelled=1}",
        "tuning.methods": '["median"]',
    }
    if not FULL_SIZE:
        settings |= {"network.channels": [4] * 7, "network.gru_width": 8}
    detector = train(cli, root, tmp_path, recipe, "beats.pt", settings)
    assert (len(detector.classes), detector.classes[:11]) == (27, (*DESED, "cutlery and dishes"))
    assert 0 <= detector.description.provenance["test"]["development_annotation"]["mpauc"] <= 1
    last = json.loads((tmp_path / "training/history.json").read_text())[-1]
    assert set(last["validation"]) == {
        "student weak_f1",
        "student intersection_f1",
        "student mpauc",
    }
    assert not list(root.rglob("*-0*.wav"))


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPES.glob("*.toml")))
def test_a_recipe_survives_being_written_out(name):
    recipe = read_recipe(name)
    assert from_table(to_table(recipe), name) == recipe


def test_the_paper_recipe_follows_the_printed_text():
    recipe = read_recipe("mat-sed-paper")
    reconstruction, heads, end_to_end = recipe.stages
    assert (
        recipe.network.stft_window,
        recipe.network.temperature,
        recipe.postprocessing.weak_mask,
    ) == (
        "hamming",
        1,
        False,
    )
    assert {
        (fusion.window, fusion.step)
        for fusion in (recipe.network.fusion, end_to_end.objective.fusion)
    } == {(5, 0.3)}
    assert (
        reconstruction.objective.masked,
        reconstruction.objective.token,
        reconstruction.batch["synthetic"],
    ) == (
        0.75,
        1,
        1,
    )
    assert (heads.objective.consistency_at(1), list(heads.trained), heads.objective.fusion) == (
        40,
        ["heads"],
        None,
    )


def test_what_the_user_sets_is_not_chosen_from_the_data(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "quick"\nnetwork.frame = 0.02\n')
    assert read_recipe(tmp_path / "mine.toml", {"stages.detection.steps": 5}).adapt == (
        "window",
        "time_expansion",
    )


def test_a_recipe_cannot_extend_itself(tmp_path):
    (tmp_path / "loop.toml").write_text('extends = "loop.toml"\n')
    with pytest.raises(harken.HarkenError, match="extends itself"):
        read_recipe(tmp_path / "loop.toml")
