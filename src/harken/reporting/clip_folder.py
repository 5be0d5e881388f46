"""A folder of clips, with a subfolder for each class."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from harken.errors import OutputError
from harken.events import Event
from harken.labels.classes import class_folder
from harken.outputs import RECORDS, Output

# In bytes. Most disks allow a name 255, and the times take the rest.
_LONGEST_SOURCE = 170


class ClipFolder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self._overwrite = overwrite
        # Apart from the clips, so that a class's folder holds nothing else.
        self._records = path / RECORDS / "clips"
        self._uses = Counter[str]()

    def check_classes(self, classes: Iterable[str]) -> None:
        """Refuse classes that this disk would put in one folder. Call it with the folder locked."""
        if not (self.path / RECORDS.upper()).exists():
            return  # The disk tells capitals from small letters.
        seen: dict[str, str] = {}
        for label in classes:
            other = seen.setdefault(class_folder(label).casefold(), label)
            if other != label:
                raise OutputError(
                    f"{self.path}: this disk would put {other!r} and {label!r} in one folder; "
                    "cut them into two outputs, with `classes=`"
                )

    def output(self, source: Path, stem: str, event: Event, time: datetime | None) -> Output:
        """A new place for an event of a recording, which may have a time by the clock."""
        name = f"{_flattened(stem)}_{event.onset:08.3f}-{event.offset:08.3f}"
        if time:
            name += f"_{time:%Y%m%dT%H%M%S}{time:%z}"
        place = f"{class_folder(event.label)}/{name}"
        # Labels may repeat an event, and `a/b` and `a_b` give the same name.
        self._uses[place.casefold()] += 1
        if (use := self._uses[place.casefold()]) > 1:
            place += f"~{use}"
        place += ".wav"
        return Output(self.path / place, self._overwrite, source, self._records / place)

    def earlier_clips(self) -> set[Path]:
        """The clips that harken has written here, and that are still there."""
        places = (record.relative_to(self._records) for record in self._records.glob("*/*.wav"))
        return {self.path / place for place in places if (self.path / place).exists()}


def _flattened(stem: str) -> str:
    """A recording's path from the inputs' folder, as the start of a name that is not hidden."""
    name = os.fsencode(stem.replace("/", "_").lstrip("."))
    if len(name) <= _LONGEST_SOURCE:
        return os.fsdecode(name)
    # The end says most about a recording.
    mark = hashlib.sha256(name).hexdigest()[:8]
    return f"{mark}~{name[-_LONGEST_SOURCE:].decode(errors='ignore')}"
