"""Finding a model's folder."""

import shlex
from pathlib import Path

from harken.api.arguments import Location
from harken.errors import ModelError, needs_train_extra, suggestion
from harken.model.folder import DESCRIPTION_FILE
from harken.model.registry import NAMED_MODELS, RELEASES, named_folder


def model_folder(model: Location) -> Path:
    """A named model's folder, fetched if need be, or the given one. Write `./everyday` for a folder of that name."""
    if isinstance(model, str) and model in NAMED_MODELS:
        folder = named_folder(model)
        if model in RELEASES and not (folder / DESCRIPTION_FILE).is_file():
            _fetch(model, folder)
        return folder
    folder = Path(model)
    if not folder.exists():
        names = ", ".join(NAMED_MODELS)
        raise ModelError(
            f"{model}: is not a folder or a named model ({names}){suggestion(str(model), NAMED_MODELS)}"
        )
    return folder.parent if folder.name == DESCRIPTION_FILE else folder


def _fetch(name: str, folder: Path) -> None:
    kind, url, sha256 = RELEASES[name]
    with needs_train_extra(f"Converting {name!r}, which happens once,"):
        from harken.convert import importing
        from harken.convert.downloads import downloaded
    advice = (
        f"run: harken import {kind} {url.rpartition('/')[2]} --output {shlex.quote(str(folder))}"
    )
    with downloaded(url, advice, sha256=sha256) as checkpoint:
        importing.import_audioset(kind, checkpoint, folder, "auto", None)
