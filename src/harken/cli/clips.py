import sys
from typing import Annotated

from cyclopts import Parameter

from harken.api.clips import ClipOptions, run_clips
from harken.cli.options import FLAGS, recover_paths
from harken.model.registry import DEFAULT_MODEL


def clips(
    *paths: str,
    output: Annotated[str, Parameter(alias="-o")],
    model: str | None = None,
    options: Annotated[ClipOptions | None, FLAGS] = None,
) -> int:
    """Cut each event out as an audio file.

    Parameters
    ----------
    paths
        Recordings, or folders of them.
    output
        The folder to write to. It gets a subfolder for each class.
    model
        A named model or a model folder. The default model, if left out.
    """
    inputs, options = recover_paths(paths, options or ClipOptions(), model or DEFAULT_MODEL)
    done = run_clips(inputs, output, model, options)
    print(f"Wrote {done} to {output}", file=sys.stderr)
    return 1 if done.failed else 0
