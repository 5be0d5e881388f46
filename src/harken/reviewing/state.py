"""What the page is told after each of its calls."""

from typing import Any

import numpy as np

from harken.events import Event
from harken.reviewing.excerpts import LONGEST_SECONDS
from harken.reviewing.orders import Order
from harken.reviewing.precision import wilson_interval
from harken.reviewing.session import Outcome, Session, Step

Json = dict[str, Any]


def describe(session: Session, order: Order, only: str | None, shown: int | None = None) -> Json:
    """The candidate to show, which is the next one unless `shown` names it, and the progress."""
    index = session.next_candidate(order, only) if shown is None else shown
    # The page fetches this one's audio ahead. A learner's choice depends on the answer.
    upcoming = None if session.learns else session.next_candidate(order, only, after=index)
    in_play = session.in_play()
    return {
        "candidate": _candidate(session, index),
        "upcoming": _candidate(session, upcoming),
        "neighbours": [] if index is None else _neighbours(session, index),
        "progress": {
            "total": int(in_play.sum()),
            "done": int((session.done & in_play).sum()),
            "skipped": int(session.skipped.sum()),
        },
        "classes": _classes(session),
        "canUndo": session.can_undo,
    }


def describe_outcome(outcome: Outcome) -> Json:
    words = step_in_words(outcome.step)
    message = f"{words[0].upper()}{words[1:]}."
    if outcome.is_conflict:
        message = f"Another tab was first: it {words}. Undo to change that."
    return {"step": outcome.number, "message": message, "isConflict": outcome.is_conflict}


def step_in_words(step: Step) -> str:
    mark = step.mark
    if mark is None:
        return f"skipped a candidate in {step.job.name}"
    what = mark.event.label
    if mark.candidate and mark.decision == "relabelled":
        what = f"{mark.candidate.label} as {what}"
    return f"{mark.decision} {what} at {mark.event.onset:.2f} s in {step.job.name}"


def _candidate(session: Session, index: int | None) -> Json | None:
    if index is None:
        return None
    job, event = session.candidates[index]
    confidence = float(session.confidences()[index])
    return {"id": index, "recording": job.name, "confidence": confidence, **_box(event)}


def _box(event: Event) -> Json:
    return {"label": event.label, "onset": event.onset, "offset": event.offset}


def _neighbours(session: Session, index: int) -> list[Json]:
    """The marks and the other candidates, as far as the page can look from this one."""
    job, event = session.candidates[index]
    start = event.onset - LONGEST_SECONDS
    end = event.offset + LONGEST_SECONDS
    neighbours = [
        {"status": "kept" if mark.is_sound else "rejected", **_box(mark.event)}
        for mark in session.marks[job]
        if mark.decision != "checked" and mark.event.offset > start and mark.event.onset < end
    ]
    near = session.candidates.within(job, start, end)
    is_waiting = session.in_play() & ~session.done
    for other in near[is_waiting[near] & (near != index)].tolist():
        neighbours.append({"status": "waiting", **_box(session.candidates[other].event)})
    return sorted(neighbours, key=lambda neighbour: neighbour["onset"])


def _classes(session: Session) -> list[Json]:
    """Every class that can be chosen. Those in use come first."""
    candidates = session.candidates
    columns = candidates.columns
    # A class that was named during the review has the column -1, which is this last one.
    width = len(candidates.classes) + 1
    listed = np.bincount(columns, minlength=width).tolist()
    totals = np.bincount(columns[session.in_play()], minlength=width).tolist()
    checked = np.bincount(columns[session.decided], minlength=width).tolist()
    right = np.bincount(columns[session.right], minlength=width).tolist()
    marked = +session.sound_counts  # Without those that undoing has brought to 0.
    rows = []
    for label in dict.fromkeys([*candidates.classes, *marked]):
        column = candidates.column(label)
        rows.append(
            {
                "label": label,
                "inUse": listed[column] > 0 or label in marked,
                "hasCandidates": listed[column] > 0,
                "candidates": totals[column],
                "checked": checked[column],
                "right": right[column],
                "interval": wilson_interval(right[column], checked[column]),
            }
        )
    return sorted(rows, key=lambda row: (not row["inUse"], row["label"].casefold()))
