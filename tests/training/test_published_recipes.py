"""The published recipes, on a miniature of DESED and MAESTRO."""

import json
import os

import numpy as np
import pytest
import torch
from support.audio import tone, write_audio
from support.networks import published, published_small
from support.places import CONFORMANCE
from support.training import recipe_for

import harken
from harken.training.finish import classes_to_tune
from harken.training.launch import launch
from harken.training.recipe.files import read_recipe
from harken.training.record import RunRecord
from harken.training.run import fit

pytestmark = pytest.mark.slow

# At full size these take a quarter of an hour on two cores, so by default the networks are narrow.
FULL_SIZE = bool(os.environ.get("HARKEN_TEST_FULL_SIZE"))
DESED = read_recipe("mat-sed").data.classes
MAESTRO = ("car", "people talking", "footsteps", "cutlery and dishes")
RATE = 8000

# Each strong set's audio, its labels, and how its files' names start.
STRONG_SETS = [
    ("audio/train/strong_label_real", "metadata/train/audioset_strong.tsv", "Yreal"),
    ("audio/validation/validation", "metadata/validation/validation.tsv", "Ytest"),
    *(
        (f"dcase_synth/audio/{path}", f"dcase_synth/metadata/{path}.tsv", "")
        for path in (
            "train/synthetic21_train/soundscapes",
            "validation/synthetic21_validation/soundscapes",
        )
    ),
]


def write_recording(path, rng, seconds=10):
    noise = rng.normal(0, 0.02, round(seconds * RATE))
    sound = tone(seconds, RATE, rng.uniform(200, 3000)) * rng.random()
    write_audio(path, noise + sound, RATE, "pcm_s16le")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_desed(root, rng):
    for folder, labels, prefix in STRONG_SETS:
        rows = ["filename\tonset\toffset\tevent_label"]
        rows += [f"{prefix}0.wav\t{n / 2}\t{n / 2 + 2}\t{label}" for n, label in enumerate(DESED)]
        # One clip has no events, and one has gone from YouTube.
        rows += [f"{prefix}1.wav\t\t\t", "Ygone_0.000_10.000.wav\t0\t1\tDog"]
        write_lines(root / labels, rows)
        write_recording(root / folder / f"{prefix}0.wav", rng)
        write_recording(root / folder / f"{prefix}1.wav", rng, 7.3)
    rows = ["filename\tevent_labels"]
    for index in range(6):
        rows.append(f"Y{index}.wav\t{','.join(DESED)}")
        write_recording(root / f"audio/train/weak/Y{index}.wav", rng)
    write_lines(root / "metadata/train/weak.tsv", rows)
    write_recording(root / "audio/train/unlabel_in_domain/Yu.wav", rng)


def write_maestro(root, rng):
    for name in ("city_center_01", "city_center_02", "city_center_05"):
        write_recording(root / f"development_audio/city_center/{name}.wav", rng, 21.5)
        rows = [
            f"{second}\t{second + 1}\t{label}\t{rng.random():.3f}"
            for second in range(21)
            for label in MAESTRO
        ]
        write_lines(root / f"development_annotation/city_center/{name}.txt", rows)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("desed")
    rng = np.random.default_rng(0)
    write_desed(root, rng)
    write_maestro(root / "MAESTRO_original/maestro_dev", rng)  # As DCASE's script leaves it.
    seeded = published if FULL_SIZE else published_small
    torch.save(seeded("passt"), root / "passt.pt")
    layout = json.loads((CONFORMANCE / "beats.layout.json").read_text())
    torch.save({"cfg": layout["cfg"], "model": seeded("beats")}, root / "beats.pt")
    return root


def mat_sed_options(root):
    settings = {"tuning.methods": ["median"]}
    batch = {"strong": 1, "synthetic": 1, "weak": 1, "unlabelled": 1}
    for stage in ("reconstruction", "heads", "end-to-end"):
        settings |= {f"stages.{stage}.steps": 1, f"stages.{stage}.batch": batch}
    if not FULL_SIZE:
        settings["network.context"] = {"width": 16, "heads": 1, "layers": 1}
        settings["network.fusion.step"] = 2.5
        settings["stages.end-to-end.objective.fusion.step"] = 2.5
    return {"data": root, "encoder": root / "passt.pt", "settings": settings}


def crnn_options(root):
    batch = {"soft": 1, "strong": 1, "synthetic": 1, "weak": 1, "unlabelled": 1}
    settings = {"stages.detection.steps": 1, "stages.detection.batch": batch}
    settings["tuning.methods"] = ["median"]
    if not FULL_SIZE:
        settings |= {"network.channels": [4] * 7, "network.gru_width": 8}
    return {"data": root, "encoder": root / "beats.pt", "settings": settings}


def fitted(recipe, options, folder):
    return fit(launch("cpu"), recipe_for(recipe=recipe, **options), RunRecord(folder))


def test_mat_sed(root, tmp_path, warnings):
    harken.train(tmp_path, recipe="mat-sed", precision="float32", **mat_sed_options(root))
    assert not [warning for warning in warnings if "Leaving out" in warning]
    description = harken.load(tmp_path).description
    assert description.classes == DESED
    assert list(description.provenance["test"]) == ["validation.tsv"]
    report = (tmp_path / "training/report.txt").read_text()
    assert "PSDS1 over 50 operating points" in report
    psds2 = description.provenance["test"]["validation.tsv"]["psds2_maximum_filter"]
    assert f"PSDS2 with maximum filters of the same lengths: {psds2:.3f}" in report


def test_mat_sed_as_printed_takes_every_stage(root, tmp_path):
    history = fitted("mat-sed-paper", mat_sed_options(root), tmp_path).trainer.state.history
    assert [(entry["stage"], set(entry["losses"]) >= {"frames"}) for entry in history] == [
        ("reconstruction", False),
        ("heads", True),
        ("end-to-end", True),
    ]


def test_the_baseline_validates_on_three_sets_and_tunes_desed_s_classes_on_desed(root, tmp_path):
    _, trainer, sets = fitted("dcase2024-baseline", crnn_options(root), tmp_path)
    figures = set(trainer.state.history[-1]["validation"])
    assert figures == {"student weak_f1", "student intersection_f1", "student mpauc"}
    desed, _, maestro = sets.validation
    assert {"Speech", "Dishes"} <= {event.label for event in maestro.events}
    assert classes_to_tune([maestro, desed]) == [set(MAESTRO), set(DESED)]


def test_beats_crnn_is_tested_on_both_sets(root, tmp_path):
    harken.train(tmp_path, recipe="beats-crnn", precision="float32", **crnn_options(root))
    description = harken.load(tmp_path).description
    assert len(description.classes) == 27
    assert description.classes[:11] == (*DESED, "cutlery and dishes")
    tests = description.provenance["test"]
    assert list(tests) == ["validation.tsv", "development_annotation"]
    # The provenance tells of the first validation set, DESED's, which has two clips.
    assert description.provenance["tuning"]["seconds"] == pytest.approx(17.3, abs=0.1)
