"""A model folder: `model.json`, `model.onnx` and `weights.safetensors`."""

import shutil
from pathlib import Path
from typing import Any

from harken.errors import ModelError
from harken.files import digest
from harken.model.description import Description, read_stored

DESCRIPTION_FILE, GRAPH_FILE, WEIGHTS_FILE = "model.json", "model.onnx", "weights.safetensors"
ENCODER_FILE, MEMBERS_FOLDER = "encoder.json", "members"


def read_description(folder: Path) -> Description:
    if (folder / DESCRIPTION_FILE).is_file():
        return read_stored(folder / DESCRIPTION_FILE, Description)
    if (folder / ENCODER_FILE).is_file():
        raise ModelError(
            f"{folder}: is an encoder, not a detector; train one with: harken train --encoder {folder}"
        )
    raise ModelError(f"{folder}: is not a model folder, as it has no {DESCRIPTION_FILE}")


def copy_model(source: Path, target: Path, description: Description) -> None:
    """Copy a model's network, under a description that may differ from its own."""
    target.mkdir(parents=True, exist_ok=True)
    for name in (GRAPH_FILE, WEIGHTS_FILE):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)
    for member, copy in zip(
        member_folders(source, description), member_folders(target, description), strict=True
    ):
        copy_model(member, copy, read_description(member))
    description.write(target / DESCRIPTION_FILE)


def network_digest(folder: Path) -> list[Any]:
    """Changes whenever a model's network does, or a member's settings."""
    members = member_folders(folder, read_description(folder))
    own = [digest(folder / GRAPH_FILE)] if (folder / GRAPH_FILE).is_file() else []
    return own + [[digest(member / DESCRIPTION_FILE), network_digest(member)] for member in members]


def member_folders(folder: Path, description: Description) -> list[Path]:
    return [folder / MEMBERS_FOLDER / str(index) for index in range(len(description.members))]


def check_vacant(folder: Path, overwrite: bool) -> None:
    """Refuse to write a model where one already is, unless asked."""
    if folder.exists() and not folder.is_dir():
        raise ModelError(f"{folder}: is a file, and a model is a folder")
    taken = any(
        (folder / name).exists()
        for name in (DESCRIPTION_FILE, ENCODER_FILE, GRAPH_FILE, WEIGHTS_FILE)
    )
    if taken and not overwrite:
        raise ModelError(
            f"{folder}: already holds a model; choose another folder, or pass --overwrite"
        )
