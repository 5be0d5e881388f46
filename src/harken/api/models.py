"""Finding a model's folder."""

from pathlib import Path

from harken.errors import ModelError, suggestion
from harken.files import Location
from harken.model.folder import DESCRIPTION_FILE
from harken.model.registry import NAMED_MODELS, RELEASES, named_folder


def model_folder(model: Location) -> Path:
    """A named model's folder, fetched if need be, or the given one.

    A name wins over a folder, which `./everyday` would mean.
    """
    if isinstance(model, str) and model in NAMED_MODELS:
        if needs_fetching(model):
            from harken.convert.importing import fetch_named  # It is slow to load.

            fetch_named(model)
        return named_folder(model)
    folder = Path(model)
    if not folder.exists():
        raise ModelError(
            f"{model}: is not a folder or a named model ({', '.join(NAMED_MODELS)})"
            f"{suggestion(str(model), NAMED_MODELS)}"
        )
    return folder.parent if folder.name == DESCRIPTION_FILE else folder


def needs_fetching(name: str) -> bool:
    return name in RELEASES and not (named_folder(name) / DESCRIPTION_FILE).is_file()
