"""The command line. Results go to standard output, and everything else to standard error."""

import gc
import importlib
import io
import keyword
import logging
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from harken.errors import HarkenError, UsageError

log = logging.getLogger("harken")

# The shells' status for a program that Ctrl-C ended.
_INTERRUPTED = 130
# How the library's messages name an option.
_KEYWORD = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")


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
_COMMANDS = {
    "detect": "List the sound events in recordings.",
    "view": "Write a recording's timeline as a page or a picture.",
    "report": "Count the events of each class by the clock, as a table, a picture or a page.",
    "clips": "Cut each event out as an audio file.",
    "find": "List the sounds that are like a few marked ones.",
    "review": "Check candidates in a browser, and save them as labels.",
    "info": "List the named models, or describe one.",
    "train": "Train a detector.",
    "evaluate": "Score a model, score files or detections.",
    "tune": "Fit a model's filters and thresholds to labelled audio.",
    "ensemble": "Join models into one.",
    "import": "Convert a published checkpoint.",
}


def _module_of(command: str) -> str:
    """A command's module, and its function there, are named after it."""
    return f"{command}_" if keyword.iskeyword(command) else command


for _name, _help in _COMMANDS.items():
    _module = _module_of(_name)
    # Named by import path, so that a command's module loads only when it is called.
    app.command(f"harken.cli.{_module}:{_module}", name=_name, help=_help)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar swaps the stream to keep itself below the messages.
        line = " ".join(record.getMessage().splitlines())
        print(_KEYWORD.sub(_as_flag, line), file=sys.stderr, flush=True)


def _as_flag(match: re.Match[str]) -> str:
    flag = "--" + match["name"].replace("_", "-")
    return flag if match["value"] in ("", "True") else f"{flag} {match['value']}"


def _usage_problem(error: CycloptsError) -> str:
    from pydantic import ValidationError

    from harken.settings import explain_option

    if isinstance(error.__cause__, ValidationError):
        return explain_option(error.__cause__)
    return str(error)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 1 if an input failed, 2 for wrong usage."""
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        status = app(
            with_ray_address(sys.argv[1:] if arguments is None else arguments),
            exit_on_error=False,
            print_error=False,
        )
        sys.stdout.flush()
    except CycloptsError as error:
        log.error("harken: %s", _usage_problem(error))
        return 2
    except UsageError as error:
        log.error("harken: %s", error)
        return 2
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except HarkenError as error:
        log.error("harken: %s", error)
        return 1
    except OSError as error:
        log.error("harken: %s", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status or 0


def with_ray_address(arguments: Sequence[str]) -> list[str]:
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
    try:
        _load_quickly(sys.argv[1:2])
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    status = run()
    # Or the exit would go through all that Numba has loaded. But Triton, which torch loads,
    # reports frozen objects as leaks.
    if "torch" not in sys.modules:
        gc.freeze()
    sys.exit(status)


def _load_quickly(commands: Sequence[str]) -> None:
    """Import a command's module, without work that makes up a fifth of a short run."""
    # Looking for plugins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Modules are never garbage, so the collector need not go through them, now or at the exit.
    gc.disable()
    for command in _COMMANDS.keys() & commands:
        importlib.import_module(f"harken.cli.{_module_of(command)}")
    gc.freeze()
    gc.enable()
