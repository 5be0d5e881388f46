"""The docs' quick commands and Python examples run, and their links lead somewhere."""

import re
import shlex

import pytest
from support.places import ROOT

from harken.training.recipe.files import read_recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.splitlines()
        if line.startswith("harken ")
    ]
    assert commands
    for command in commands:
        assert cli(*shlex.split(command)[1:]).status == 0, command


def test_python_examples(capsys):
    for page in PAGES:
        exec("\n".join(blocks(page, "python")), {})
    assert "rooster" in capsys.readouterr().out


def test_the_recipe_example(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks(ROOT / "docs/recipes.md", "toml")[0])
    assert read_recipe(tmp_path / "mine.toml").network.context.kind == "conformer"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
