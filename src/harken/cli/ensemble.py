from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import ensembles
from harken.cli.options import LabelFlags
from harken.postprocess.settings import METHODS
from harken.reporting.tables import print_rules, print_table


def ensemble(
    *members: str,
    reference: Annotated[list[Path], Parameter(alias="--validation")],
    output: Path,
    audio: list[Path] | None = None,
    tune: Annotated[bool, Parameter(negative="--no-tune")] = True,
    threads: int | None = None,
    labels: LabelFlags | None = None,
) -> None:
    """Join models into one, with a weight for each that is learned on held-out audio.

    Parameters
    ----------
    members
        Two or more models with the same classes.
    reference
        A strongly or softly labelled set that no member was trained on. May be repeated.
    output
        The model folder to write.
    audio
        The folder of each reference's recordings, if they are not beside it.
    tune
        Tune filters and thresholds on the reference. Otherwise keep the first member's.
    threads
        The number of processor threads.
    """
    result = ensembles.ensemble(
        members,
        reference,
        output,
        audio=audio or (),
        methods=METHODS if tune else (),
        threads=threads,
        **vars(labels or LabelFlags()),
    )
    print_table(
        ["Member", "Weight"],
        ([name, f"{weight:.3f}"] for name, weight in zip(members, result.weights, strict=True)),
    )
    if result.rules:
        print_rules(result.rules)
