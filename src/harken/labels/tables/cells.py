"""The text of one cell in a table: writing it safely, and reading it back."""

import csv
import functools
import io
import math
import re

# Times that are computed are rounded to nanoseconds, so that 0.5 + 1.55 equals 2.05.
DECIMALS = 9

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<group>[.,'\u2019\s])\d{3}(?:(?P=group)\d{3}){0,3})"
    r"(?:(?P<mark>[.,])(?P<fraction>\d+))?"
)
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_LAST_MARK = re.compile(r"([.,])\d+$")
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]?\d(?:[.,]\d+)?)")
_WITH_UNIT = re.compile(r"([\d.,]+)\s*(ms|s|secs?|seconds)")
# A leading dash alone is left as it is: many of DESED's file names start with one.
_FORMULA = re.compile(r"'*(\s*[=+@]|\s*-.*[(|!]|[\t\r])", re.DOTALL)


def escape(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula with an apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


# Names and classes recur in thousands of rows, which the cache lets share one string.
@functools.lru_cache(4096)
def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


@functools.lru_cache(4096)
def format_text(text: str, separator: str = "\t") -> str:
    """A cell that neither splits its row nor runs as a formula."""
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow([escape(text)])
    return line.getvalue().removesuffix("\r\n")


def format_seconds(seconds: float) -> str:
    """Milliseconds, or microseconds where those would lose a sample."""
    return f"{seconds:.6f}".removesuffix("000")


def one_line(text: str) -> str:
    """For programs that cannot quote a tab or the end of a line."""
    return re.sub(r"[\t\r\n]+", " ", text)


def parse_number(text: str) -> float | None:
    """A finite number with a decimal point or comma, or None."""
    try:
        value = float(text)
    except ValueError:
        return _parse_local_number(text)
    # Python would take `1_000`, which is more likely to be a name.
    return value if math.isfinite(value) and "_" not in text else None


def parse_time(text: str) -> float | None:
    """Seconds from a number, `m:ss`, `h:mm:ss` or a number with a unit, or None."""
    value = parse_number(text)
    if value is not None or not text[:1].isdigit():
        return value
    clock = _CLOCK.fullmatch(text)
    if clock:
        hours, minutes, seconds = clock.groups("0")
        total = int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
        return round(total, DECIMALS)
    measure = _WITH_UNIT.fullmatch(text)
    if measure is None:
        return None
    value = parse_number(measure[1])
    if value is not None and measure[2] == "ms":
        return round(value / 1000, DECIMALS)
    return value


def could_be_thousands(text: str) -> bool:
    """Whether a number is like `1,234`, where the mark can mean either of two things."""
    return bool(_THOUSANDS_OR_DECIMAL.fullmatch(text))


def decimal_mark(text: str) -> str | None:
    """The point or comma that surely comes before a number's decimals, if any does."""
    last = _LAST_MARK.search(text)
    if last is None or could_be_thousands(text) or text.count(last[1]) > 1:
        return None
    return last[1]


def _parse_local_number(text: str) -> float | None:
    if _DECIMAL_COMMA.fullmatch(text):
        value = float(text.replace(",", "."))
        return value if math.isfinite(value) else None
    grouped = _GROUPED.fullmatch(text)
    if grouped is None or grouped["group"] == grouped["mark"]:
        return None
    whole = grouped["whole"].replace(grouped["group"], "")
    return float(f"{whole}.{grouped['fraction'] or 0}")
