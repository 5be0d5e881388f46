import json
import textwrap
from typing import Any

from harken.api.models import model_folder
from harken.model.description import Description
from harken.model.folder import DESCRIPTION_FILE, read_description
from harken.model.registry import NAMED_MODELS, RELEASES, named_folder
from harken.reporting.tables import print_rules

_ABOUT = {
    "everyday": "52 household, animal, human and outdoor sounds. Comes with harken. CC BY-NC 3.0, as ESC-50 is.",
    "everyday-small": "Its student: faster, for archives and small devices. Comes with harken.",
    "audioset": "447 AudioSet classes: BEATs_strong_1 by Schmid et al., a 364 MB download. MIT.",
    "audioset-small": "The same classes from the far smaller frame_mn10, a 16 MB download. MIT.",
}


def info(model: str | None = None, /) -> None:
    """List the named models, or show one model's classes, provenance, licence and scores.

    Parameters
    ----------
    model
        A named model or a model folder.
    """
    if model is None or (model in RELEASES and not _is_here(model)):
        for name in [model] if model else NAMED_MODELS:
            print(f"{name:16}{_ABOUT[name]}{'' if _is_here(name) else ' Fetched on first use.'}")
        return
    folder = model_folder(model)
    description = read_description(folder)
    timing, provenance = description.timing, dict(description.provenance)
    window = timing.window / timing.sample_rate
    facts: dict[str, Any] = {
        "folder": str(folder),
        "network": _network(description),
        "audio": f"{timing.sample_rate} Hz, windows of {window:g} s, frames of {1000 * timing.frame_seconds:g} ms",
        "licence": provenance.pop(
            "licence", "not stated; the terms of its training data and encoder apply"
        ),
    }
    provenance.pop("recipe", None)  # It is long, and is there in model.json.
    _show(facts | provenance, "")
    print()
    print_rules({label: description.postprocessing.rule(label) for label in description.classes})


def _is_here(name: str) -> bool:
    return (named_folder(name) / DESCRIPTION_FILE).is_file()


def _network(description: Description) -> str:
    if description.members:
        return f"an ensemble, with the weights {', '.join(f'{weight:.3f}' for weight in description.members)}"
    system = description.network.system if description.network else "an ONNX graph"
    encoder = (
        description.encoder
        and f" on {description.encoder.layers} layers of {description.encoder.kind}"
    )
    return f"{system}{encoder or ''}, {description.precision}"


def _show(facts: dict[str, Any], indent: str) -> None:
    for key, value in facts.items():
        if isinstance(value, dict):
            print(f"{indent}{key}:")
            _show(value, indent + "  ")
        else:
            text = (
                f"{value:.4g}"
                if isinstance(value, float)
                else value
                if isinstance(value, str) and value.isprintable()
                else json.dumps(value)
            )
            print(
                textwrap.fill(
                    f"{indent}{key}: {text}",
                    100,
                    subsequent_indent=indent + "  ",
                    break_long_words=False,
                    break_on_hyphens=False,
                )
            )
