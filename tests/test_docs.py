"""Every command in the docs parses, the quick ones and the Python examples run, and links work."""

import re
import shlex
import sys

import numpy as np
import pytest
import soundfile
from support.places import ROOT

import harken
from harken.audio import stream
from harken.cli import app, with_ray_address
from harken.model.registry import named_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ONNX_TUTORIAL = ROOT / "docs" / "onnx.md"
EVERYDAY_RATE = 16_000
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


@pytest.fixture(scope="module")
def example():
    return np.concatenate(list(stream(harken.EXAMPLE, EVERYDAY_RATE)))


@pytest.fixture
def run_onnx_tutorial(tmp_path, monkeypatch):
    """Runs the tutorial's program on these samples, and gives its scores."""
    (program,) = fenced_blocks(ONNX_TUTORIAL, "py")
    assert "harken" not in program

    def run(model, samples):
        recording = tmp_path / "recording.wav"
        soundfile.write(recording, samples, EVERYDAY_RATE, "FLOAT")
        monkeypatch.setattr(sys, "argv", ["listen.py", str(named_folder(model)), str(recording)])
        variables = {}
        exec(program, variables)
        return variables["scores"]

    return run


# Under a window, exactly one, exactly two, and several that end in digital silence.
@pytest.mark.parametrize("seconds", [1.03, 5.44, 10.48, 26.5])
def test_the_onnx_tutorial_gives_harkens_scores(run_onnx_tutorial, example, seconds):
    length = round(seconds * EVERYDAY_RATE)
    samples = np.pad(example, (0, length))[:length]
    detector = harken.load("everyday-small").using(postprocess="none")
    expected = detector.score(samples, EVERYDAY_RATE).values
    np.testing.assert_allclose(run_onnx_tutorial("everyday-small", samples), expected, atol=1e-5)


def test_the_onnx_tutorial_prints_what_it_shows(run_onnx_tutorial, example, capsys):
    run_onnx_tutorial("everyday", example)
    row = r"(\w+): ([\d.]+) to ([\d.]+) s"
    shown = np.array(re.findall(row, text_of(ONNX_TUTORIAL)))
    printed = np.array(re.findall(row, capsys.readouterr().out))[: len(shown)]
    assert printed[:, 0].tolist() == shown[:, 0].tolist()
    # Another processor's rounding may move an end by a frame.
    np.testing.assert_allclose(printed[:, 1:].astype(float), shown[:, 1:].astype(float), atol=0.1)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, target
