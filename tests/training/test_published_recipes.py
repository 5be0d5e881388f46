"""The published recipes, on a miniature of DESED and MAESTRO."""

import pytest
from support.training import recipe_for
from training.desed import DESED, MAESTRO, write_miniature

import harken
from harken.training.ending.finish import classes_to_tune
from harken.training.launch import launch
from harken.training.record import RunRecord
from harken.training.run import fit

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_miniature(tmp_path_factory.mktemp("desed"), full_size=False)


def mat_sed_options(root):
    settings = {"tuning.methods": ["median"]}
    batch = {"strong": 1, "synthetic": 1, "weak": 1, "unlabelled": 1}
    for stage in ("reconstruction", "heads", "end-to-end"):
        settings |= {f"stages.{stage}.steps": 1, f"stages.{stage}.batch": batch}
    settings["network.context"] = {"width": 16, "heads": 1, "layers": 1}
    settings["network.fusion.step"] = 2.5
    settings["stages.end-to-end.objective.fusion.step"] = 2.5
    return {"data": root, "encoder": root / "passt.pt", "settings": settings}


def crnn_options(root):
    batch = {"soft": 1, "strong": 1, "synthetic": 1, "weak": 1, "unlabelled": 1}
    settings = {"stages.detection.steps": 1, "stages.detection.batch": batch}
    settings["tuning.methods"] = ["median"]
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
