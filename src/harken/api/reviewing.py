"""Checking candidates in a browser."""

import logging
import threading
import time
import webbrowser
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from harken.api.results import ResultOptions, Results
from harken.archive.jobs import list_jobs
from harken.archive.progress import ProgressBar
from harken.detection.detector import Detector
from harken.detection.options import AudioOptions
from harken.errors import HarkenError, UsageError
from harken.files import Location, Locations
from harken.labels.checked_set import CheckedSet, Mark, marks_of
from harken.labels.contents import LabelOptions
from harken.reviewing.candidates import Candidate, Candidates
from harken.reviewing.learning import Learning
from harken.reviewing.orders import Order
from harken.reviewing.server import listen, serving
from harken.reviewing.session import Session
from harken.search.examples import read_examples, spelt_as_marked
from harken.search.finder import Finder
from harken.search.learner import Learner

log = logging.getLogger(__name__)


class ReviewOptions(LabelOptions, ResultOptions):
    like: Path | None = None
    """Marked examples. Sounds like them are the candidates, and decisions improve the search."""

    audio: Path | None = None
    """The folder of the examples' recordings, if they are not beside their labels."""

    order: Order | None = None
    """What to ask about first. If left out, learning with --like, and otherwise surest."""

    port: Annotated[int, Field(ge=0, le=65_535)] | None = None
    """The port to listen on, on this computer only. A free one, if left out."""

    no_browser: bool = False
    """Print the page's address, and do not open it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.like and self.events:
            raise ValueError("give `events=` or `like=`, and not both")
        if self.like and (self.merge_gap or self.postprocess):
            raise ValueError("`merge_gap=` and `postprocess=` do not go with `like=`")
        if self.order == "learning" and not self.like:
            raise ValueError("`order=learning` needs `like=SET`")
        return self


def review(
    paths: Locations, output: Location, *, model: Location | Detector | None = None, **options: Any
) -> Path:
    """Serve a page for checking candidates, until interrupted. The options are `harken review`'s.

    It returns the folder of decisions, which `train`, `evaluate`, `tune` and `find` read.
    """
    chosen = ReviewOptions.of(options)
    with reviewing(paths, Path(output), model, chosen) as url:
        print(url, flush=True)
        log.info("Open that address to review. Each decision is saved at once. Ctrl+C stops.")
        if not chosen.no_browser:
            # A browser that runs in the terminal would not return.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        _wait_for_interrupt()
    return Path(output)


@contextmanager
def reviewing(
    paths: Locations, folder: Path, model: Location | Detector | None, options: ReviewOptions
) -> Iterator[str]:
    """Serve the page during the block, which gets its address."""
    if options.like and model is not None:
        raise UsageError("give `model=` or `like=`, and not both")
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder}: is a file; `output=` is a folder for the decisions")
    # The port and the folder are taken first, as finding the candidates may take long.
    with listen(options.port) as listener, CheckedSet.open(folder) as checked:
        if options.like:
            session = _session_from_examples(paths, options.like, checked, options)
        else:
            session = _session_from_results(paths, model, checked, options)
        in_play = session.in_play()
        log.info("%d candidates, %d checked so far", in_play.sum(), (in_play & session.done).sum())
        order = options.order or ("learning" if options.like else "surest")
        with serving(
            listener, session, order, AudioOptions(**options.keywords(AudioOptions))
        ) as url:
            yield url
        _finish(checked, folder)


def _session_from_results(
    paths: Locations, model: Location | Detector | None, checked: CheckedSet, options: ReviewOptions
) -> Session:
    results = Results(paths, model, options)
    # A table may list one event twice.
    distinct = {
        (result.job, event.label, event.onset, event.offset): Candidate(result.job, event)
        for result in results
        for event in result.events
    }
    if not distinct:
        raise HarkenError(
            f"{results.source_name}: has no events in these recordings; nothing to review"
        )
    return Session(Candidates(list(distinct.values()), results.classes), results.jobs, checked)


def _session_from_examples(
    paths: Locations, like: Path, checked: CheckedSet, options: ReviewOptions
) -> Session:
    jobs = list_jobs(paths)
    examples = read_examples(like, LabelOptions(**options.keywords(LabelOptions)), options.audio)
    finder = Finder.learn(examples, options.channel, options.salvage)
    classes = _chosen_classes(finder.classes, options, like)
    by_path = {job.path: job for job in jobs}
    with ProgressBar(jobs, options.progress) as bar:
        learner = Learner(
            finder, list(by_path), lambda path: bar.finish(by_path[path]), options.threads
        )

    kept = {
        index: Candidate(by_path[path], event)
        for index, (path, event) in enumerate(learner.candidates)
        if event.label in classes
        and event.confidence >= (options.threshold or 0)
        and event.offset - event.onset >= (options.min_duration or 0)
    }
    if not kept:
        raise HarkenError(f"{like}: nothing in these recordings is like its examples")
    if like.resolve() not in (checked.folder, checked.file):
        _copy_examples(marks_of(examples), checked)
    candidates = Candidates(list(kept.values()), finder.classes)
    return Session(candidates, jobs, checked, Learning(learner, list(kept)))


def _chosen_classes(marked: Sequence[str], options: ReviewOptions, like: Path) -> set[str]:
    wanted = spelt_as_marked(options.classes, marked, like) if options.classes else set(marked)
    return wanted - spelt_as_marked(options.exclude or (), marked, like)


def _copy_examples(examples: Sequence[Mark], checked: CheckedSet) -> None:
    """Put the examples in the set. Any that were corrected since an earlier run are replaced."""
    subjects = {(mark.path.resolve(), mark.event.label) for mark in examples}
    earlier = [
        mark
        for mark in checked.marks
        if mark.decision in ("given", "checked")
        and (mark.path.resolve(), mark.event.label) in subjects
    ]
    checked.change(add=examples, remove=earlier)


def _wait_for_interrupt() -> None:
    try:
        while True:
            time.sleep(3600)  # Unlike a wait for an event, Windows lets Ctrl+C end it.
    except KeyboardInterrupt:
        return


def _finish(checked: CheckedSet, folder: Path) -> None:
    counts = Counter[str](mark.decision for mark in checked.marks)
    decisions = ("accepted", "rejected", "relabelled", "added")
    parts = [f"{counts[decision]} {decision}" for decision in decisions if counts[decision]]
    log.info("%s: %s", folder, ", ".join(parts) or "nothing decided yet")
    try:
        checked.export()
    except HarkenError as error:
        log.warning("The decisions are saved, but not exported: %s", error)
