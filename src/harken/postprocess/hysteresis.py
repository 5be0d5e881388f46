"""Whole events from two thresholds (hysteresis), over a stream of frames.

An event runs while the score is above the low threshold, and across short gaps. All of its frames
get its one confidence, so the second threshold keeps or drops it and never moves its ends.

A stream cannot wait for hours of rain to end, so a long event is judged in stretches. It keeps the
confidence of its first stretch. A later stretch that is much surer starts a new event, as a clear
sound would otherwise be lost in a doubtful one that led up to it.
"""

from collections.abc import Sequence

import numpy as np

from harken.events import Floats
from harken.postprocess.settings import Calibration

# A stretch is much surer if its confidence is higher by this, or is the first above even odds.
_MUCH_SURER = 0.25
_EVEN_ODDS = 0.5
# A network's scores can round to 0 or 1, which have no logit.
_SCORE_MARGIN = 1e-4


class Hysteresis:
    """Gives each frame the confidence of the event that it is in, or zero."""

    def __init__(
        self,
        low: float,
        gap: int,
        longest: int,
        calibrations: Sequence[Calibration | None],
        frame: float,
    ) -> None:
        """`gap` and `longest` are in frames, and `frame` is a frame's length in seconds.

        Each class has a calibration of its own.
        """
        self._low = low
        self._gap = gap
        self._longest = longest
        self._calibrations = calibrations
        self._frame = frame
        self._scores: Floats | None = None

    def feed(self, frames: Floats, last: bool) -> Floats:
        """Take the next (frames, classes), and return those that no event can change any more."""
        if self._scores is None:
            self._scores = frames[:0]
            self._painted = frames[:0]
            # For each class, the first held frame that is not settled,
            self._unsettled = np.zeros(frames.shape[1], np.int64)
            # and the confidence of an event that ends there and may yet go on, or NaN.
            self._open = np.full(frames.shape[1], np.nan)
        self._scores = np.concatenate([self._scores, frames])
        self._painted = np.concatenate([self._painted, np.zeros_like(frames)])

        busy = (self._scores > self._low).any(axis=0) | ~np.isnan(self._open)
        self._unsettled[~busy] = len(self._scores)
        for column in np.flatnonzero(busy).tolist():
            self._settle(column, self._scores[:, column], last)

        ready = int(self._unsettled.min())
        settled = self._painted[:ready]
        self._scores = self._scores[ready:]
        self._painted = self._painted[ready:]
        self._unsettled -= ready
        return settled

    def _settle(self, column: int, scores: Floats, last: bool) -> None:
        """Paint all of one class's frames that later ones cannot change."""
        first = self._unsettled[column]
        active = first + np.flatnonzero(scores[first:] > self._low)
        events = np.split(active, np.flatnonzero(np.diff(active) > self._gap + 1) + 1)
        for remaining in events:
            while len(remaining):
                onset = remaining[0]
                if onset - self._unsettled[column] > self._gap:
                    self._open[column] = np.nan
                stretch = remaining[: np.searchsorted(remaining, onset + self._longest)]
                ended = last or len(scores) - (stretch[-1] + 1) > self._gap
                full = len(scores) >= onset + self._longest
                unbeatable = self._open[column] + _MUCH_SURER >= 1
                if not (ended or full or unbeatable):
                    if np.isnan(self._open[column]):
                        self._unsettled[column] = onset
                    return
                confidence = self._confidence(column, scores[stretch])
                self._paint(column, onset, stretch[-1] + 1, confidence)
                remaining = remaining[len(stretch) :]
        if (
            last
            or np.isnan(self._open[column])
            or len(scores) - self._unsettled[column] > self._gap
        ):
            self._open[column] = np.nan
            self._unsettled[column] = len(scores)

    def _paint(self, column: int, onset: int, offset: int, confidence: float) -> None:
        """Add a stretch to the class's open event, or start an event with it."""
        earlier = self._open[column]
        earlier_offset = self._unsettled[column]
        if np.isnan(earlier):
            start = onset
        elif confidence > earlier + _MUCH_SURER or earlier <= _EVEN_ODDS < confidence:
            start = max(onset, earlier_offset + 1)  # An empty frame keeps the two events apart.
        else:
            start = earlier_offset
            confidence = earlier
        self._painted[start:offset, column] = confidence
        self._open[column] = confidence
        self._unsettled[column] = offset

    def _confidence(self, column: int, scores: Floats) -> float:
        """Of an event with these scores above the low threshold."""
        peak = float(scores.max())
        calibration = self._calibrations[column]
        if calibration is None:
            return min(1.0, peak)
        mean = float(scores.mean(dtype=np.float64))
        return float(chance(calibration, evidence(peak, mean, len(scores) * self._frame)))


def evidence(peak: Floats | float, mean: Floats | float, seconds: Floats | float) -> Floats:
    """(..., 4): what the terms of a `Calibration` multiply, for one event or for many."""
    scores = np.array([peak, mean]).clip(_SCORE_MARGIN, 1 - _SCORE_MARGIN)
    logits = np.log(scores / (1 - scores))
    return np.array([np.ones_like(seconds), *logits, np.log(seconds)]).T


def chance(calibration: Calibration, evidence: Floats) -> Floats:
    """The chance that each event is right."""
    weights = [calibration.bias, calibration.peak, calibration.mean, calibration.duration]
    return sigmoid(evidence @ weights)


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # In this form, it cannot overflow.
