"""What the data holds, said before training starts."""

import difflib
import itertools
import logging
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harken.errors import some_of
from harken.metrics.reference import merge_events
from harken.model.timing import Timing
from harken.reporting.tables import print_table
from harken.training.data.prepare import Sets

log = logging.getLogger(__name__)


def survey(sets: Sets, timing: Timing) -> None:
    rate = timing.sample_rate
    roles = sets.training | {
        "validation": [item for each in sets.validation for item in each.recordings]
    }
    training = [item for recordings in sets.training.values() for item in recordings]
    events, minutes, overlapping = Counter[str](), defaultdict[str, float](float), 0
    for item in training:
        confident = [event for event in item.recording.events or () if event.confidence > 0.5]
        merged = merge_events(confident)
        overlapping += len(confident) - len(merged)
        for event in merged:
            events[event.label] += 1
            minutes[event.label] += (event.offset - event.onset) / 60
    tagged = Counter(label for item in training for label in item.recording.tags or ())
    checked = Counter(
        event.label
        for item in roles["validation"]
        for event in merge_events(item.recording.events or ())
    )

    if log.isEnabledFor(logging.INFO):
        sizes = (
            [role, str(len(items)), f"{sum(item.length for item in items) / rate / 60:.1f}"]
            for role, items in roles.items()
            if items
        )
        print_table(["Audio", "Recordings", "Minutes"], sizes, sys.stderr)
        rows = (
            [
                label,
                str(events[label]),
                f"{minutes[label]:.2f}",
                str(tagged[label]),
                str(checked[label]),
            ]
            for label in sets.classes
        )
        print_table(
            ["Class", "Events", "Minutes", "Tagged clips", "Validation events"], rows, sys.stderr
        )

    late = sum(
        event.onset >= item.length / rate
        for item in training
        for event in item.recording.events or ()
    )
    long = sum(item.length > 1.1 * timing.window for item in sets.training.get("weak", ()))
    findings = {
        "events overlap or touch another of their class, and count as one with it": overlapping,
        "events start after their recording has ended, and are not used; are the times in seconds?": late,
        "weakly labelled recordings outlast the window, so a crop may miss the tagged sound": long,
    }
    for finding, count in findings.items():
        if count:
            log.warning("%d %s", count, finding)
    for one, other in near_duplicates(sets.classes):
        log.warning(
            "The classes %r and %r are spelt nearly alike, and are trained as two", one, other
        )
    for annotated in dict.fromkeys(item.recording.annotated for item in training):
        if annotated and (unknown := [label for label in sets.classes if label not in annotated]):
            log.info(
                "Unknown, and not absent, in a set that does not annotate them: %s",
                some_of(unknown),
            )
    if not sets.validation:
        log.warning(
            "There is no audio with onsets and offsets to validate on, so the model is neither scored nor tuned"
        )


def near_duplicates(classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    plain = {label: re.sub(r"[\W_]+", "", label.casefold()) for label in classes}
    for one, other in itertools.combinations(classes, 2):
        first, second = plain[one], plain[other]
        # Numbered classes, such as call1 and call2, differ on purpose.
        numbered = re.findall(r"\d+", first) != re.findall(r"\d+", second)
        close = (
            min(len(first), len(second)) >= 5
            and difflib.SequenceMatcher(None, first, second).ratio() > 0.85
        )
        if first.removesuffix("s") == second.removesuffix("s") or (close and not numbered):
            yield one, other
