"""Evaluating and tuning on labelled audio."""

from harken.api.evaluation.scoring import evaluate
from harken.api.evaluation.tuning import tune

__all__ = ["evaluate", "tune"]
