"""The command line. Results go to standard output, and everything else to standard error."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from harken.errors import HarkenError, UsageError

log = logging.getLogger("harken")


def _version() -> str:
    from importlib import metadata  # A tenth of the time that --help takes.

    return metadata.version("harken")


app = App(
    name="harken",
    help="Find which sounds are in a recording, and from when to when.",
    version=_version,
    help_format="plaintext",  # A Markdown parser is slow to load.
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
# Named by import path, so that a command's module loads only when it is called.
app.command("harken.cli.detect:detect", name="detect", help="List the sound events in recordings.")
app.command(
    "harken.cli.view:view", name="view", help="Write a recording's timeline as a page or a picture."
)
app.command("harken.cli.info:info", name="info", help="List the named models, or describe one.")
app.command("harken.cli.train:train", name="train", help="Train a detector.")
app.command(
    "harken.cli.evaluate:evaluate",
    name="evaluate",
    help="Score a model, score files or detections.",
)
app.command(
    "harken.cli.tune:tune",
    name="tune",
    help="Fit a model's filters and thresholds to labelled audio.",
)
app.command("harken.cli.ensemble:ensemble", name="ensemble", help="Join models into one.")
app.command("harken.cli.import_:import_", name="import", help="Convert a published checkpoint.")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar swaps the stream to keep itself below the messages.
        print(" ".join(record.getMessage().splitlines()), file=sys.stderr, flush=True)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 1 if an input failed, 2 for wrong usage."""
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        status = app(
            _with_ray_address(sys.argv[1:] if arguments is None else arguments),
            exit_on_error=False,
            print_error=False,
        )
        sys.stdout.flush()
    except (CycloptsError, UsageError) as error:
        log.error("harken: %s", error)
        return 2
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except HarkenError as error:
        log.error("harken: %s", error)
        return 1
    except OSError as error:
        log.error("harken: %s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0


def _with_ray_address(arguments: Sequence[str]) -> list[str]:
    """`--ray` may come without its address, which the parser cannot express."""
    words = list(arguments)
    if "--ray" in words:
        after = [*words, ""][words.index("--ray") + 1]
        if Path(after).exists() or not (after in ("auto", "local") or ":" in after):
            words[words.index("--ray")] = "--ray=local"
    return words


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 wherever they go, and a file name that is not comes out as it went in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    sys.exit(run())
