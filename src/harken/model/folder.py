"""A model folder: `model.json`, `model.onnx` and `weights.safetensors`."""

import contextlib
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from harken.errors import ModelError, OutputError
from harken.model.description import Description, read_stored
from harken.outputs import RECORDS, locked

DESCRIPTION_FILE = "model.json"
ENCODER_FILE = "encoder.json"
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "weights.safetensors"
MEMBERS_FOLDER = "members"


def read_description(folder: Path) -> Description:
    if (folder / DESCRIPTION_FILE).is_file():
        return read_stored(folder / DESCRIPTION_FILE, Description)
    if (folder / ENCODER_FILE).is_file():
        raise ModelError(
            f"{folder}: is an encoder, not a detector; train one with: "
            f"harken train --encoder {shlex.quote(str(folder))}"
        )
    raise ModelError(f"{folder}: is not a model folder, as it has no {DESCRIPTION_FILE}")


def member_folders(folder: Path, description: Description) -> list[Path]:
    return [folder / MEMBERS_FOLDER / str(index) for index in range(len(description.members))]


def copy_model(source: Path, target: Path, description: Description) -> None:
    """Copy a model's network into a draft, under a description that may differ from its own."""
    target.mkdir(parents=True, exist_ok=True)
    for name in (GRAPH_FILE, WEIGHTS_FILE):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)
    for member in member_folders(source, description):
        copy_model(member, target / member.relative_to(source), read_description(member))
    description.write(target / DESCRIPTION_FILE)


def check_vacant(folder: Path, overwrite: bool) -> None:
    """Refuse to write a model over another, unless asked. Call it before long work.

    This is stricter than the rule for other outputs, as a model may have taken days to train.
    """
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder}: is a file, and a model is a folder")
    if _model_files(folder) and not overwrite:
        raise OutputError(
            f"{folder}: already holds a model; write elsewhere, or pass `overwrite=True`"
        )


@contextlib.contextmanager
def writing_model(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a draft folder, whose files take the place of the model's once the block succeeds.

    Until then the old model stays whole, and no other process may write there. Files that are no
    part of a model are left alone.
    """
    check_vacant(folder, overwrite)
    with locked(folder):
        draft = folder / RECORDS / "draft"
        shutil.rmtree(draft, ignore_errors=True)  # A process that was killed may have left one.
        draft.mkdir()
        try:
            yield draft
            check_vacant(folder, overwrite)  # A model may have been put there during the work.
            _replace_model(folder, draft)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _replace_model(folder: Path, draft: Path) -> None:
    # The description goes first and comes last, so that no mixture of files passes for a model.
    old_files = _model_files(folder)
    for file in old_files:
        file.unlink()
    for file in reversed(_model_files(draft)):
        target = folder / file.relative_to(draft)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    for file in old_files:
        with contextlib.suppress(OSError):  # Only the folders of former members are empty now.
            file.parent.rmdir()
            file.parent.parent.rmdir()


def _model_files(folder: Path) -> list[Path]:
    """The files that make up the model in a folder, with its description first."""
    names = (DESCRIPTION_FILE, ENCODER_FILE, GRAPH_FILE, WEIGHTS_FILE)
    files = [folder / name for name in names if (folder / name).exists()]
    for member in sorted(folder.glob(f"{MEMBERS_FOLDER}/*/")):
        # A link leads to a model that lives elsewhere.
        if member.name.isdigit():
            files += [member] if member.is_symlink() else _model_files(member)
    return files
