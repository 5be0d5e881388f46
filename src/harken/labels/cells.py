"""The text of one cell in a table: writing it safely, and reading it back."""

import csv
import functools
import io
import re

# A leading dash alone is left as it is: many of DESED's file names start with one.
_FORMULA = re.compile(r"'*(\s*[=+@]|\s*-.*[(|!]|[\t\r])", re.DOTALL)


def escape(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula with an apostrophe."""
    return f"'{text}" if _FORMULA.match(text) else text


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
