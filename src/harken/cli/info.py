import json
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from harken.api.models import model_folder, needs_fetching
from harken.errors import ModelError
from harken.model.description import Description
from harken.model.folder import read_description
from harken.model.registry import NAMED_MODELS
from harken.networks.settings import CnnSettings
from harken.reporting.tables import print_rules

_LINE_LENGTH = 100
_NO_LICENCE = "not stated; the terms of its training data and encoder apply"


def info(model: str | None = None, /) -> None:
    """List the named models, or show one model's classes, provenance, licence and scores.

    Parameters
    ----------
    model
        A named model or a model folder.
    """
    if model is None or needs_fetching(model):
        _print_names([model] if model else NAMED_MODELS)
        return
    folder = model_folder(model)
    description = read_description(folder)
    facts: dict[str, Any] = {
        "folder": str(folder),
        "network": _network(description),
        "audio": _audio(description),
        "licence": _NO_LICENCE,
        **description.provenance,
    }
    facts.pop("recipe", None)  # It is long, and is there in model.json.
    if description.bands:
        bands = description.bands.items()
        facts["bands"] = {label: f"{low:g} to {high:g} Hz" for label, (low, high) in bands}
    _print_facts(facts)
    print()
    print_rules({label: description.postprocessing.rule(label) for label in description.classes})


def _print_names(names: Iterable[str]) -> None:
    for name in names:
        note = " Fetched on first use." if needs_fetching(name) else ""
        print(f"{name:16}{NAMED_MODELS[name]}{note}")


def _network(description: Description) -> str:
    if description.members:
        weights = ", ".join(f"{weight:.3f}" for weight in description.members)
        return f"an ensemble, with the weights {weights}"
    try:
        architecture = description.read_architecture("")
    except ModelError:
        return f"an ONNX graph, {description.precision}"
    encoder = architecture.encoder
    detail = f" on {encoder.layers} layers of {encoder.kind}" if encoder else ""
    if isinstance(architecture.network, CnnSettings):
        detail = " from {:g} to {:g} Hz".format(*architecture.network.band)
    return f"{architecture.network.system}{detail}, {description.precision}"


def _audio(description: Description) -> str:
    timing = description.timing
    window = timing.window / timing.sample_rate
    frame = 1000 * timing.frame_seconds
    return f"{timing.sample_rate} Hz, windows of {window:g} s, frames of {frame:g} ms"


def _print_facts(facts: Mapping[str, Any], indent: str = "") -> None:
    for key, value in facts.items():
        if isinstance(value, dict):
            print(f"{indent}{_as_text(key)}:")
            _print_facts(value, indent + "  ")
            continue
        lines = textwrap.wrap(
            f"{indent}{_as_text(key)}: {_as_text(value)}",
            _LINE_LENGTH,
            subsequent_indent=indent + "  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        print(*lines, sep="\n")


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    # A model may come from anyone, so control characters do not reach the terminal.
    if isinstance(value, str) and value.isprintable():
        return value
    return json.dumps(value)
