"""Every command in the docs parses, the quick ones and the Python examples run, and links work."""

import re
import shlex

import pytest
from support.places import ROOT

from harken.cli import app, with_ray_address

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELL_OPERATORS = {"|", "&&", ";", ">", ">>", "<"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def fenced_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def harken_commands(lines):
    """The arguments of each call of harken among these lines of shell."""
    for line in lines:
        if not re.search(r"(^|[|&] )harken ", line.strip()):
            continue
        with_values = re.sub(r"\$\w+", "1", line)  # In place of the shell's variables.
        words = shlex.split(with_values, comments=True)
        while "harken" in words:
            words = words[words.index("harken") + 1 :]
            ends = [index for index, word in enumerate(words) if word in SHELL_OPERATORS]
            yield words[: min(ends, default=len(words))]


@each_page
def test_commands_parse(page):
    """Commands that need the reader's own files are indented, and quick ones are fenced."""
    text = text_of(page).replace("\\\n", " ")
    indented = re.findall(r"^ {4,}(.*)", text, re.MULTILINE)
    fenced = "".join(fenced_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for arguments in harken_commands([*indented, *fenced]):
        command, _, _ = app.parse_args(with_ray_address(arguments), exit_on_error=False)
        assert command.__name__.rstrip("_") == arguments[0] or "--help" in arguments


@pytest.mark.slow
@each_page
def test_quick_commands_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = "".join(fenced_blocks(page, "sh")).splitlines()
    for arguments in harken_commands(lines):
        outcome = cli(*arguments)
        assert outcome.status == 0, outcome.err


@pytest.mark.slow
def test_python_examples_run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for page in PAGES:
        exec("\n".join(fenced_blocks(page, "python")), {})
    assert "rooster" in capsys.readouterr().out


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, target
