import json

import pytest
from support.models import write_energy_model
from support.places import ROOT

import harken
from harken.errors import ModelError
from harken.events import Event
from harken.model.description import Description, usual_bands
from harken.model.folder import read_description
from harken.networks.settings import EncoderSettings, Fusion, MatSedSettings

FORMAT_1 = ROOT / "tests/stored/format-1"


def encoder(kind, **settings):
    return EncoderSettings(kind=kind, width=16, heads=2, layers=2, taps=(2,), **settings)


def only_keys_of(old, new):
    """Nested tables without the keys that have been added."""
    if not isinstance(old, dict):
        return new
    return {key: only_keys_of(old[key], new[key]) for key in old}


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", ["mat-sed", "crnn", "ensemble"])
def test_format_1_is_written_again_with_nothing_lost(name, tmp_path):
    old = json.loads((FORMAT_1 / name / "model.json").read_text())
    read_description(FORMAT_1 / name).write(tmp_path / "model.json")
    new = json.loads((tmp_path / "model.json").read_text())
    assert (old.pop("format"), new["format"]) == (1, 3)
    flat = new | (new["architecture"] or {"encoder": None, "network": None})
    assert only_keys_of(old, flat) == old
    assert read_description(tmp_path).format == 3


def test_a_format_1_model_with_local_windows_can_still_be_fast(tmp_path):
    (tmp_path / "model.json").write_bytes((FORMAT_1 / "mat-sed/model.json").read_bytes())
    network = json.loads((tmp_path / "model.json").read_text())["network"]
    edit(tmp_path, network=network | {"fusion": {"window": 1.0, "step": 0.1}})
    assert read_description(tmp_path).fast_starts == (0,)


def test_a_graph_with_an_unknown_encoder_runs_on_onnx(tmp_path, cli):
    write_energy_model(tmp_path)
    edit(tmp_path, architecture={"encoder": {"kind": "later"}, "network": {"system": "later"}})
    assert harken.load(tmp_path).detect(harken.EXAMPLE)
    assert "an ONNX graph" in cli("info", tmp_path).out
    with pytest.raises(ModelError, match=r"runs on ONNX only: encoder\.kind: 'later' is none of"):
        read_description(tmp_path).read_architecture(tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 99}, "needs a newer harken"),
        ({"classes": ["a", "a"]}, "named twice"),
        ({"bands": {"quiet": [1, 2]}}, "not one of the classes"),
        ({"bands": {"loud": [2, 1]}}, "from low to high"),
    ],
)
def test_a_description_that_cannot_be_right_is_refused(changes, cause, tmp_path):
    edit(write_energy_model(tmp_path), **changes)
    with pytest.raises(ModelError, match=f"model.json: .*{cause}"):
        read_description(tmp_path)


def test_a_class_s_band_is_the_median_of_its_labels():
    bands = [(2000, 4000), (2200, 4400), (0, 24_000), None]
    events = [Event("wren", 0, 1, band=band) for band in bands]
    events += [Event("wind", 0, 1), Event("unused", 0, 1, band=(1, 2))]
    assert usual_bands(events, ["wren", "wind"]) == {"wren": (2000, 4400)}


def test_the_published_17_local_windows_thin_to_two():
    assert len(Fusion().windows(1000, 0.01).starts) == 16
    assert Description.of(encoder("passt"), MatSedSettings(fusion=Fusion()), "a").fast_starts == (
        0,
    )
    apart = MatSedSettings(fusion=Fusion(window=5, step=5))
    assert Description.of(encoder("whisper"), apart, "a").fast_starts == ()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frame": 0.015}, "not a multiple"),
        ({"frame": 0.03}, "whole number"),
        ({"frame": 0.04}, "no multiple or fraction"),
        ({"overlap": 10}, "overlap"),
        ({"window": 20}, "at most"),
    ],
)
def test_impossible_timing_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        MatSedSettings(**settings).check_encoder(encoder("passt"))


def test_pooling_is_refused_where_it_would_do_nothing():
    assert encoder("whisper", pooling=4).stride == 8
    with pytest.raises(ValueError, match="cannot pool"):
        encoder("beats", pooling=4)
