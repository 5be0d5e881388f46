"""Choosing the settings that a recipe's `adapt` names from the data."""

import math
from collections.abc import Sequence

import numpy as np

from harken.detection.detector import Detector
from harken.networks.settings import CnnSettings, EncoderSettings
from harken.training.adapt.cnn import fit_cnn
from harken.training.adapt.encoder import fit_to_encoder
from harken.training.adapt.lengths import short_sound
from harken.training.data.manifest import SCORED_ROLES, Listed, recordings_of
from harken.training.recipe.files import from_table, to_table
from harken.training.recipe.settings import Recipe
from harken.training.recipe.stages import scale_schedule

# Until it is tuned, a filter is at most this share of a short event, which it would else erase.
_FILTER_SHARE = 0.75
# Until they are tuned, edges are paired over this share of a window.
_MARGIN_SHARE = 0.5

_STEP_FACTOR_LIMITS = (0.5, 1.5)
# More windows than this for each one of audio would hold the same sounds again.
_CACHED_PASSES = 2
# A network that draws each cached window more often than this learns it by heart.
_MOST_DRAWS = 12
_LEAST_CACHED_FACTOR = 0.3


def adapt_network(
    recipe: Recipe,
    listed: Sequence[Listed],
    encoder: EncoderSettings | None,
    teacher: Detector | None = None,
) -> Recipe:
    """Choose what the network hears, from the labels and from what any teacher hears."""
    settings = to_table(recipe)
    network = settings["network"]
    learning = [each for each in listed if each.role not in SCORED_ROLES]
    if network.get("edges") and not _shows_edges(learning, teacher):
        network["edges"] = False
    if set(recipe.adapt) - {"steps"}:
        taught_by = teacher.description if teacher else None
        if isinstance(recipe.network, CnnSettings):
            fit_cnn(network, recipe, learning, taught_by)
        else:
            timing = taught_by.timing if taught_by else None
            fit_to_encoder(network, recipe, learning, encoder, timing)

    rule = settings["postprocessing"]["default"]
    if rule["method"] == "edges" and not network.get("edges"):
        rule["method"] = "median"
    if "frame" in recipe.adapt:
        short = round(short_sound(learning) * _FILTER_SHARE, 6)
        rule["length"] = min(rule["length"], short or math.inf)
        rule["margin"] = round(_MARGIN_SHARE * network["window"] / network["time_expansion"], 6)
    if teacher:
        for stage in settings["stages"].values():
            # Its scores are labels, so this audio is used even where guesses would not be.
            batch = stage["batch"]
            batch["unlabelled"] = batch.get("unlabelled") or batch.get("strong", 1)
    settings["adapt"] = [name for name in recipe.adapt if name == "steps"]
    return from_table(settings, "the adapted recipe")


def adapt_steps(recipe: Recipe, labelled_minutes: float, windows: float = math.inf) -> Recipe:
    """The recipe's steps are for an hour of labels. They grow with the hours' fourth root.

    `windows` is how many the labelled audio would fill.
    """
    if "steps" not in recipe.adapt:
        return recipe
    factor = float(np.clip((labelled_minutes / 60) ** 0.25, *_STEP_FACTOR_LIMITS))
    settings = to_table(recipe)
    cached = min(recipe.cached_examples * factor, _CACHED_PASSES * max(1, windows))
    settings["cached_examples"] = math.ceil(cached)
    if cached:
        last = recipe.active_stages[-1]
        enough = _MOST_DRAWS * cached / (last.steps * sum(last.batch.values()))
        factor = min(factor, max(enough, _LEAST_CACHED_FACTOR))
    for stage in settings["stages"].values():
        stage["steps"] = math.ceil(stage["steps"] * factor)
        scale_schedule(stage, factor)
    settings["adapt"] = []
    return from_table(settings, "the adapted recipe")


def _shows_edges(sets: Sequence[Listed], teacher: Detector | None) -> bool:
    """Whether there is anything to learn onsets and offsets from."""
    if teacher:
        return teacher.runner.has_edges
    has_clips = any(each.role == "clips" for each in sets)
    events = (event for recording in recordings_of(sets) for event in recording.events or ())
    return has_clips or any(event.confidence == 1 for event in events)
