from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harken.api import ensembles
from harken.api.evaluation.options import FittingOptions
from harken.cli.options import FLAGS
from harken.reporting.tables import print_rules, print_table


def ensemble(
    *members: str,
    output: Annotated[Path, Parameter(alias="-o")],
    reference: Annotated[list[Path] | None, Parameter(alias="--validation")] = None,
    audio: list[Path] | None = None,
    tune: Annotated[bool, Parameter(negative="--no-tune")] = True,
    options: Annotated[FittingOptions | None, FLAGS] = None,
) -> None:
    """Join models into one that has the classes of them all.

    Parameters
    ----------
    members
        Two or more named models or model folders.
    output
        The model folder to write.
    reference
        Labels with times, on audio that no member was trained on, to weigh them. May be repeated.
    audio
        The folder of each reference's recordings, if they are not beside it.
    tune
        Tune the classes that several members have. Otherwise they keep the first member's rules.
    """
    keywords = (options or FittingOptions()).keywords()
    result = ensembles.ensemble(
        members, reference or (), output, audio=audio or (), tune=tune, **keywords
    )
    if result.shared:
        weights = zip(members, result.weights, strict=True)
        print_table(["Member", "Weight"], [[name, f"{weight:.3f}"] for name, weight in weights])
    if result.rules:
        print_rules(result.rules)
    shared = len(result.shared) or "none"
    print(f"{output} has {len(result.classes)} classes, {shared} of them from several members.")
