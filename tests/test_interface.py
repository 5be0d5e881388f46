"""The command line and Python offer the same, and the layout stays easy to see through."""

import inspect
import typing
from collections import Counter

import pytest
from support.places import ROOT

import harken
from harken.cli import app
from harken.settings import Options

FUNCTIONS = ["detect", "view", "report", "clips", "find", "review", "evaluate", "tune", "ensemble"]
# These only choose the input, or how the result is printed.
COMMAND_LINE_ONLY = {"example", "as_json"}


def options_of(name):
    """A command's options, by their names in Python."""
    command = app[name].default_command
    names = set()
    for parameter, hint in typing.get_type_hints(command).items():
        groups = [each for each in (hint, *typing.get_args(hint)) if is_option_group(each)]
        names |= set(groups[0].model_fields) if groups else {parameter}
    return names - {"return"}


def is_option_group(hint):
    return inspect.isclass(hint) and issubclass(hint, Options)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FUNCTIONS, "train"])
def test_each_function_takes_all_of_its_commands_options(name, monkeypatch):
    class Checked(Exception):
        pass

    def note_group(group, keywords):
        raise Checked(set(group.model_fields))

    function = getattr(harken, name)
    parameters = inspect.signature(function).parameters.values()
    required = {
        each.name: "x"
        for each in parameters
        if each.default is each.empty and each.kind is not each.VAR_KEYWORD
    }
    monkeypatch.setattr(Options, "of", classmethod(note_group))
    with pytest.raises(Checked) as raised:
        function(**required)
    taken = raised.value.args[0] | {each.name for each in parameters}
    assert options_of(name) - COMMAND_LINE_ONLY <= taken


def test_no_folder_has_more_than_sixteen_source_files():
    files = [path for top in ("src", "tests", "benchmarks") for path in (ROOT / top).rglob("*.py")]
    folder, count = Counter(path.parent for path in files).most_common(1)[0]
    assert count <= 16, folder
