"""Whether a network on the encoder earns its place beside the small one."""

import logging
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from harken.convert.pretrained import find_pretrained, is_named
from harken.detection.ensemble import blend_recordings
from harken.errors import ModelError
from harken.events import Scores
from harken.metrics.tagging import average_precision
from harken.networks.settings import CnnSettings
from harken.postprocess.tuning import tune
from harken.training.fitting import Fitted, Fitter
from harken.training.recipe.settings import Recipe
from harken.training.validation import Validation

log = logging.getLogger(__name__)

Option = Literal["small", "both", "encoder"]
_NAMES: dict[Option, str] = {
    "small": "the small network",
    "both": "the small network and the encoder's together",
    "encoder": "the encoder's network",
}

_EVEN = (0.5, 0.5)
# An encoder hears up to here, in steps that blur what needs shorter frames than this.
_ENCODER_HERTZ = 8000
_ENCODER_SECONDS = 0.015
# A gain must exceed the standard error of the small network's figure, and at least this.
_LEAST_GAIN = 0.02
# A 95 % interval is so many standard errors wide.
_ERRORS_IN_INTERVAL = 3.92


@dataclass(frozen=True)
class Choice:
    """The networks that make up the model."""

    members: list[Fitted]
    # They sum to 1.
    weights: list[float]
    # All networks of the run, with the recipe's own first.
    trained: list[Fitted]
    # For the report. It is empty where there was nothing to choose.
    reason: str = ""
    # The first validation set's scores that are known already, by a member's place.
    scores: dict[int, dict[str, Scores]] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe:
        return self.trained[0].trainer.recipe


class _Merit(NamedTuple):
    name: str
    value: float
    # The least gain on it that is more than noise.
    noise: float


def fit_and_choose(fitter: Fitter) -> Choice:
    """Train the run's networks, as far as they may be of use."""
    weights = fitter.recipe.encoder.weights
    if fitter.recipe.beside and not is_named(weights):
        find_pretrained(weights)  # A wrong path should show at once.
    first = fitter.first()
    choice = Choice([first], [1.0], [first])
    if first.trainer.recipe.beside:
        choice = _try_encoder(fitter, choice)
    return _with_more_seeds(fitter, choice)


def _try_encoder(fitter: Fitter, alone: Choice) -> Choice:
    (small,) = alone.members
    recipe = alone.recipe
    assert recipe.beside

    def without_encoder(why: str) -> Choice:
        return replace(alone, reason=f"The model is the small network, with no encoder: {why}.")

    if why := _out_of_reach(small):
        return without_encoder(why)
    validation = small.sets.validation[0]
    small_scores = validation.unfiltered_scores(small.detector())
    baseline = fitter.fabric.broadcast(_merit(validation, small_scores, recipe))
    if baseline.value + baseline.noise >= 1:
        return without_encoder(f"its {baseline.name} of {baseline.value:.3f} leaves none to gain")

    log.info("Training a second network, on the encoder, to see whether it does better")
    try:
        large = fitter.further(recipe.beside, small, "encoder")
    except ModelError as cause:
        if not is_named(recipe.encoder.weights):
            raise
        return without_encoder(str(cause))
    large_scores = validation.unfiltered_scores(large.detector())
    both_scores = blend_recordings([small_scores, large_scores], _EVEN)
    merits: dict[Option, float] = {
        "small": baseline.value,
        "encoder": _merit(validation, large_scores, recipe).value,
        "both": _merit(validation, both_scores, recipe).value,
    }
    # Every process must go on alike, whatever their arithmetic.
    merits = fitter.fabric.broadcast(merits)
    best = max(merits, key=merits.__getitem__)
    if merits[best] <= baseline.value + baseline.noise:
        best = "small"

    figures = ", ".join(f"{value:.3f} for {_NAMES[option]}" for option, value in merits.items())
    reason = (
        f"The model is {_NAMES[best]}. On the validation audio, the {baseline.name} is {figures}. "
        f"The encoder is kept only for a gain above {baseline.noise:.3f}, as it is much slower."
    )
    trained = [small, large]
    if best == "both":
        return Choice(trained, list(_EVEN), trained, reason, {1: large_scores})
    if best == "encoder":
        return Choice([large], [1.0], trained, reason, {0: large_scores})
    return Choice([small], [1.0], trained, reason)


def _out_of_reach(small: Fitted) -> str | None:
    """Why an encoder is not worth trying, if it is not."""
    network = small.network.settings
    assert isinstance(network, CnnSettings)
    if not small.sets.validation:
        return "there is no validation audio to measure one on"
    if sum(network.band) / 2 > _ENCODER_HERTZ:
        return f"most of these sounds' band lies above the {_ENCODER_HERTZ} Hz that one hears"
    if network.frame < _ENCODER_SECONDS:
        return "these sounds are so short that one would blur them"
    return None


def _merit(validation: Validation, scores: dict[str, Scores], recipe: Recipe) -> _Merit:
    if not validation.events:
        return _tagging_merit(validation, scores)
    settings = recipe.tuning
    tuning = tune(
        validation.reference,
        scores,
        settings.collar,
        settings.methods or ["median"],
        checked=validation.checked,
    )
    result = tuning.cross_validated or tuning.on_same_audio
    assert result
    figures = ("event_f1", "psds1")
    value = float(np.mean([result.figures[name] or 0.0 for name in figures]))
    # With a single recording there is no interval, and a gain has to be large.
    intervals = [result.intervals.get(name) or (0.0, 0.4) for name in figures]
    error = float(np.mean(np.diff(intervals))) / _ERRORS_IN_INTERVAL
    return _Merit("mean of event F1 and PSDS1", value, max(error, _LEAST_GAIN))


def _tagging_merit(validation: Validation, scores: dict[str, Scores]) -> _Merit:
    peaks = np.array([clip.values.max(axis=0) for clip in scores.values()])
    tags = [decoded.recording.classes for decoded in validation.recordings]
    precisions = [
        average_precision(np.array([label in own for own in tags]), peaks[:, column])
        for column, label in enumerate(validation.classes)
    ]
    value = float(np.mean(precisions))
    error = float(np.sqrt(value * (1 - value) / len(tags)))  # As if it were a share of the clips.
    return _Merit("mean average precision of the tags", value, max(error, _LEAST_GAIN))


def _with_more_seeds(fitter: Fitter, choice: Choice) -> Choice:
    """Each chosen network shares its weight with as many others as its recipe asks for."""
    first = choice.trained[0]
    members = list(choice.members)
    weights = list(choice.weights)
    for place, member in enumerate(choice.members):
        recipe = member.trainer.recipe
        weights[place] /= recipe.members
        for number in range(1, recipe.members):
            reseeded = recipe.model_copy(update={"seed": recipe.seed + number})
            members.append(fitter.further(reseeded, first, f"member{number + 1}"))
            weights.append(weights[place])
    trained = choice.trained + members[len(choice.members) :]
    return replace(choice, members=members, weights=weights, trained=trained)
