"""Times that file names state."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

# Only offsets that some place has, so that the part number in `_230000-0001` is none.
_ZONE = r"(?:[_(]?(?P<zone>(?:Z|UTC)(?![A-Za-z+-])|[+-](?:0[1-9]|1[0-4]):?(?:00|30|45)|\+00:?00))?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_MONTH_DAY = r"(?P<month>\d\d)(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)"
_FRACTION = r"(?:\.?(?P<fraction>\d{6}|\d{3}))?"
_USUAL_NAMES = [
    re.compile(rf"(?<!\d){layout}(?!\d)")
    for layout in (
        # Song Meter, AudioMoth, Swift, BAR-LT and Android: 20270102_230000
        rf"{_YEAR}{_MONTH_DAY}[-_T$ ]?{_TIME}{_FRACTION}{_ZONE}",
        # Phone apps, OBS and BirdNET-Pi: 2027-01-02 23.00.00, or 2027-01-02 at 11.00.00 PM
        rf"{_YEAR}[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)(?:[-_T ]+|\sat\s|-birdnet-)"
        r"(?P<hour>\d\d?)(?P<mark>[-_.:h])(?P<minute>\d\d)(?:(?:(?P=mark)|m)(?P<second>\d\d))"
        rf"{_FRACTION}(?:\s?(?P<half>[AP]M)\b)?{_ZONE}",
        # 2027-01-02_230000
        rf"{_YEAR}[-_.](?P<month>\d\d)[-_.](?P<day>\d\d)[-_T ]{_TIME}{_FRACTION}{_ZONE}",
        # Without seconds: 2027-01-02 23.00. Four bare digits could be a counter.
        rf"{_YEAR}-(?P<month>\d\d)-(?P<day>\d\d)[_T ](?P<hour>\d\d)[-.:h](?P<minute>\d\d)",
        # Zoom and Samsung: 270102-230000. After a dash, such numbers are more often a range.
        rf"(?<!-)(?P<year>[1-3]\d){_MONTH_DAY}[-_]{_TIME}",
        # SoundTrap, after its serial number: 5678.270102230000
        rf"^\d+\.(?P<year>[1-3]\d){_MONTH_DAY}{_TIME}",
    )
]
# AudioMoth's first firmware wrote Unix time in hexadecimal. These are the years 2016 to 2029.
_HEXADECIMAL = re.compile(r"(5[7-9A-F]|6[0-9A-F])[0-9A-F]{6}")

# What each code of a user's pattern matches.
_CODES = {
    **dict.fromkeys("mdHIMS", r"\d\d?"),
    **dict.fromkeys("bB", r"[A-Za-z]{3,9}"),
    "Y": r"\d{4}",
    "y": r"\d\d",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "p": r"[AaPp][Mm]",
    "z": r"Z|[+-]\d\d:?\d\d",
    "s": r"\d{9,10}",
}


def time_in_name(name: str) -> datetime | None:
    """The first time in a name of one of the usual layouts."""
    stem, _, suffix = name.rpartition(".")
    # Eight plain digits are more often a number, unless the suffix is in AudioMoth's capitals.
    if _HEXADECIMAL.fullmatch(stem) and (suffix == "WAV" or not stem.isdigit()):
        return datetime.fromtimestamp(int(stem, 16), UTC)
    for layout in _USUAL_NAMES:
        for match in layout.finditer(name):
            with suppress(ValueError):  # Digits that are no date.
                return _as_time(match.groupdict(""))
    return None


def check_pattern(pattern: str) -> None:
    codes = re.findall("%(.?)", pattern)
    for code in codes:
        if code not in _CODES:
            known = " ".join(f"%{known}" for known in _CODES)
            raise ValueError(f"%{code} is not one of {known}")
        if codes.count(code) > 1:
            raise ValueError(f"%{code} occurs twice; write * for a part that is to be passed over")
    given = set(codes)
    has_day = "j" in given or ("d" in given and given & set("mbB"))
    if "s" not in given and not (has_day and given & set("Yy")):
        raise ValueError("it must state a year, a month and a day, as %Y%m%d_%H%M%S does")


def time_by_pattern(path: Path, pattern: str) -> datetime | None:
    """The time where a pattern matches part of a name. With slashes, it takes in folders too."""
    text = "/".join(path.absolute().parts[-1 - pattern.count("/") :])
    expression = re.sub(r"%.|.", lambda token: _translate(token[0]), pattern)
    for match in re.finditer(rf"(?<!\d){expression}(?!\d)", text):
        fields = match.groupdict()
        if "s" in fields:
            return datetime.fromtimestamp(int(fields["s"]), UTC)
        with suppress(ValueError):
            codes = " ".join(f"%{code}" for code in fields)
            return datetime.strptime(" ".join(fields.values()), codes)
    return None


def _translate(token: str) -> str:
    if token.startswith("%"):
        return f"(?P<{token[1]}>{_CODES[token[1]]})"
    return "[^/]*?" if token == "*" else re.escape(token)


def _as_time(fields: dict[str, str]) -> datetime:
    year = fields["year"] if len(fields["year"]) == 4 else f"20{fields['year']}"
    hour = int(fields["hour"])
    if half := fields.get("half"):
        hour = hour % 12 + (12 if half == "PM" else 0)
    second = f"{fields.get('second', '00')}.{fields.get('fraction') or 0}"
    zone = fields.get("zone", "").replace("UTC", "Z")
    date = f"{year}-{fields['month']}-{fields['day']}"
    return datetime.fromisoformat(f"{date}T{hour:02}:{fields['minute']}:{second}{zone}")
