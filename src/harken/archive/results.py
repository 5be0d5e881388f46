"""Where results go, so that a rerun finds what is finished, and nothing of the user's is written over."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harken.audio import is_audio_name
from harken.errors import LabelError
from harken.files import digest, remove_drafts, replacing
from harken.labels.delimited import column_name
from harken.labels.writers import Format

# In a folder of results: for each one, what it was made from.
RECORDS = ".harken"


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(pieces)


@dataclass(frozen=True)
class ResultFolder:
    folder: Path
    overwrite: bool = False

    def is_done(self, name: str, key: str, score_file: Path | None) -> bool:
        record, path = self._record(name), self.folder / name
        same_scores = score_file is None or (
            score_file.is_file() and record.get("scores") == digest(score_file)
        )
        return (
            record.get("key") == key
            and path.is_file()
            and record.get("result") == digest(path)
            and same_scores
        )

    def clear(self, name: str) -> None:
        """Remove a result that is out of date, so that it cannot pass for the new one if that fails."""
        path = self.folder / name
        if path.is_dir() or (
            path.exists()
            and not self.overwrite
            and self._record(name).get("result") != digest(path)
        ):
            raise _taken(path)
        path.unlink(missing_ok=True)

    def store(self, name: str, key: str, pieces: Iterable[str], score_file: Path | None) -> None:
        # The record goes first, so there is never a result that cannot be told from somebody's labels.
        with replacing(self.folder / name) as draft:
            write_pieces(draft, pieces)
            record = {
                "key": key,
                "result": digest(draft),
                "scores": score_file and digest(score_file),
            }
            with replacing(self.folder / RECORDS / name) as record_draft:
                record_draft.write_text(json.dumps(record))

    def _record(self, name: str) -> dict[str, str]:
        try:
            return json.loads((self.folder / RECORDS / name).read_bytes())
        except (OSError, ValueError):
            return {}


def remove_leftovers(folders: Iterable[Path | None], names: Sequence[str]) -> None:
    """Remove the half-written files that a killed run left for these results."""
    for folder in folders:
        if folder:
            remove_drafts([place / name for name in names for place in (folder, folder / RECORDS)])


def check_table(path: Path, format: Format, inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse to write a single output over a recording, or over anything but an earlier result."""
    if not path.is_file():
        return
    if is_audio_name(path.name) or any(each.exists() and each.samefile(path) for each in inputs):
        raise LabelError(f"{path}: is a recording, and will not be written over")
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        opening = file.read(300)
    # An empty file beside a recording says that somebody found nothing in it.
    vacant = not opening and not any(
        each.stem == path.stem and each.parent.resolve() == path.parent.resolve() for each in inputs
    )
    if not (overwrite or vacant or opening.startswith(format.openings)):
        raise _taken(path)


def check_score_file(path: Path) -> None:
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace") as file:
            columns = [column_name(cell) for cell in file.readline(1000).split("\t")]
        if columns[:2] != ["onset", "offset"] or len(columns) < 3 or "event_label" in columns[2:4]:
            raise LabelError(f"{path}: exists and is not a score file; write the scores elsewhere")


def _taken(path: Path) -> LabelError:
    return LabelError(
        f"{path}: exists and may hold somebody's labels; write elsewhere, or pass --overwrite"
    )
