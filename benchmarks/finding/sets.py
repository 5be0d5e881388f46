"""The labelled sets, and the few marks that stand for a person's first work on each."""

import csv
import wave
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import Samples, stream
from harken.events import Event, in_time_order
from harken.labels.sets import Recording, read_set

# The labelled part and the validation part, under the data folder.
LAYOUTS = {
    "birdsong": ("birdsong/labelled", "birdsong/validation"),
    "cattle": ("field/cattle/labelled.tsv", "field/cattle/validation.tsv"),
    "birds": ("field/birds/labelled.tsv", "field/birds/validation.tsv"),
    "lungs": ("field/lungs/labelled.tsv", "field/lungs/validation.tsv"),
}
EVERYDAY_CLASSES = ("dog", "door_wood_knock", "rooster", "coughing", "glass_breaking")
_OTHER_CLASSES = ("cat", "crow", "sneezing", "can_opening", "car_horn", "footsteps", "sheep")
_RATE = 16_000
_SECONDS_PER_SOUND = 8


@dataclass(frozen=True)
class Split:
    labelled: list[Recording]
    validation: list[Recording]


def read_split(name: str, data: Path, scratch: Path) -> Split:
    if name == "everyday":
        labelled = [_mix(data, scratch, fold=1, place="office_0")]
        places = {2: "public_library_0", 3: "light_rain", 4: "coffee_shop_0"}
        validation = [_mix(data, scratch, fold, place) for fold, place in places.items()]
        return Split(labelled, validation)
    labelled, validation = (read_set(data / part) for part in LAYOUTS[name])
    return Split(labelled, validation)


def write_first_marks(recordings: Sequence[Recording], count: int, path: Path) -> Path:
    """A table of the first events of each class."""
    seen: Counter[str] = Counter()
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file, delimiter="\t")
        table.writerow(["filename", "onset", "offset", "event_label"])
        for recording in recordings:
            for event in in_time_order(recording.events or ()):
                seen[event.label] += 1
                if seen[event.label] <= count:
                    name = recording.path.absolute()
                    table.writerow([name, event.onset, event.offset, event.label])
    return path


def write_wav(path: Path, blocks: Iterable[Samples], rate: int) -> Path:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        for block in blocks:
            file.writeframes((np.clip(block, -1, 1) * 32767).astype("<i2").tobytes())
    return path


def _mix(data: Path, scratch: Path, fold: int, place: str) -> Recording:
    """ESC-50's clips of one fold in a place's ambience, among sounds that are not labelled."""
    random = np.random.default_rng(fold)
    with next((data / "esc50/meta").glob("*.csv")).open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] == str(fold)]
    rows = [row for row in rows if row["category"] in EVERYDAY_CLASSES + _OTHER_CLASSES]
    ambience = _read(data / "places" / f"{place}.ogg")
    audio = np.resize(0.005 * ambience / ambience.std(), len(rows) * _SECONDS_PER_SOUND * _RATE)
    events = []
    for slot, index in enumerate(random.permutation(len(rows))):
        sound = _loudest_burst(_read(data / "esc50/audio" / rows[index]["filename"]))
        start = round((slot * _SECONDS_PER_SOUND + random.uniform(0, 2.5)) * _RATE)
        gain = 0.005 * 10 ** (random.uniform(5, 20) / 20)
        audio[start : start + len(sound)] += gain * sound / sound.std()
        if rows[index]["category"] in EVERYDAY_CLASSES:
            onset = start / _RATE
            events.append(Event(rows[index]["category"], onset, onset + len(sound) / _RATE))
    path = write_wav(scratch / f"{place}.wav", [audio], _RATE)
    return Recording(path.name, path, tuple(events))


def _read(path: Path) -> Samples:
    return np.concatenate(list(stream(path, _RATE)))


def _loudest_burst(clip: Samples) -> Samples:
    """The stretch around the peak that stays within 25 dB of it, but for pauses under 0.3 s."""
    hop = _RATE // 100
    powers = np.square(clip[: len(clip) // hop * hop]).reshape(-1, hop).mean(axis=1)
    loud = np.flatnonzero(powers > powers.max() * 10**-2.5)
    bursts = np.split(loud, np.flatnonzero(np.diff(loud) > 30) + 1)
    burst = next(burst for burst in bursts if powers.argmax() in burst)
    return clip[burst[0] * hop : (burst[-1] + 1) * hop]
