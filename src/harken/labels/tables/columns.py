"""What the title of a column means."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

Role = Literal[
    "filename",
    "path",
    "onset",
    "offset",
    "duration",
    # A single time. It is the onset only where no other column is.
    "time",
    "low",
    "high",
    "label",
    # Holds the class if no other column could.
    "likely label",
    "confidence",
    # Often a detector's confidence, but also a rating of quality.
    "score",
    # Holds neither a class, a time nor a recording.
    "remark",
]

# Titles are compared without case, spaces and punctuation.
_TITLES: dict[Role, str] = {
    "filename": """filename file fname segmentid recording recordingname recordingid recordingfile
        audio audiofile audiofilename audioname audioid fileid wav wavfile wavname soundfile
        soundfiles clip clipname clipid infile sourcefile beginfile""",
    "path": "path filepath fullpath audiopath audiofilepath wavpath notatedpath beginpath",
    "onset": """onset onsets onsettime start starttime timestart begin begintime beginning from
        tstart tbegin t0 tmin xmin mint timemin eventstart eventonset""",
    "offset": """offset offsets offsettime end endtime timeend stop stoptime finish to until tend
        tstop tmax xmax maxt timemax eventend eventoffset""",
    "duration": "duration dur length len deltatime eventduration",
    "time": "time timestamp",
    "low": "low lowfreq lowfrequency freqlow minfreq minfrequency freqmin fmin minf flow lowf",
    "high": """high highfreq highfrequency freqhigh maxfreq maxfrequency freqmax fmax maxf fhigh
        highf""",
    "label": "eventlabel eventlabels label labels class classes",
    "likely label": """annotation annotations event events eventtype eventclass eventname name
        classname classlabel labelname category species speciescode commonname scientificname
        sound soundtype soundclass soundevent call calltype syllable tag tags text type""",
    "confidence": "confidence conf probability prob",
    "score": "score",
    "remark": """note notes comment comments remark remarks description annotator observer reviewer
        author index id eventid no number row unnamed0 selection selec view channel quality date
        fold split present tier timeformat""",
}

# A column such as `start (mm:ss)` has no factor: its cells must have colons.
CLOCK = 0.0
_SECONDS_IN = {
    1.0: "s sec secs second seconds ssmsec",
    1e-3: "ms msec msecs millis millisec millisecond milliseconds",
    1e-6: "us μs usec microseconds",
    60.0: "min mins minutes",
    3600.0: "h hours",
    CLOCK: "mss mmss minsec hms hmmss hhmmss hhmmssms hhmmsssss mmssms mmsssss",
}
_HERTZ_IN = {1.0: "hz", 1000.0: "khz"}
_UNITS: dict[Role, dict[float, str]] = {
    "onset": _SECONDS_IN,
    "offset": _SECONDS_IN,
    "duration": _SECONDS_IN,
    "time": _SECONDS_IN,
    "low": _HERTZ_IN,
    "high": _HERTZ_IN,
}


@dataclass(frozen=True, slots=True)
class Column:
    index: int
    title: str
    # None for a title that is not understood.
    role: Role | None = None
    # Turns a cell into seconds or hertz. None where the title states no unit.
    factor: float | None = None

    @property
    def key(self) -> str:
        return title_key(self.title)


def parse_title(index: int, title: str) -> Column:
    role, factor = _meanings().get(title_key(title), (None, None))
    return Column(index, title, role, factor)


@functools.lru_cache(4096)
def title_key(title: str) -> str:
    """`Start Time (s)` becomes `starttimes`."""
    return re.sub(r"[\W_]+", "", title.casefold())


@functools.cache
def _meanings() -> dict[str, tuple[Role, float | None]]:
    """Every title that is understood, with and without each unit that it can have."""
    meanings: dict[str, tuple[Role, float | None]] = {
        # An index has no title, and warbleR's frequencies are in kilohertz.
        "": ("remark", None),
        "bottomfreq": ("low", 1000.0),
        "topfreq": ("high", 1000.0),
    }
    for role, titles in _TITLES.items():
        for title in titles.split():
            meanings[title] = role, None
            for factor, units in _UNITS.get(role, {}).items():
                for unit in units.split():
                    meanings.setdefault(title + unit, (role, factor))
                    meanings.setdefault(f"{title}in{unit}", (role, factor))
    return meanings
