"""Saving figures, with fonts for whatever script their names are written in."""

import logging
import warnings

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from harken.outputs import Output

log = logging.getLogger(__name__)

DOTS_PER_INCH = 130
# It comes with Matplotlib.
_MAIN_FONT = "DejaVu Sans"


def save_figure(figure: Figure, output: Output) -> None:
    """Write a figure in the format of the output's suffix."""
    texts = figure.findobj(Text)
    characters = {character for text in texts for character in text.get_text()}
    families, lacking = _fonts_for(characters)
    for text in texts:
        text.set_fontfamily(families)
    if lacking:
        log.warning(
            "%s: no installed font has %s; install one that does, such as a Noto font",
            output.path,
            ", ".join(sorted(lacking)[:5]),
        )
    with output.writing() as draft, warnings.catch_warnings():
        # Matplotlib would warn again for each character.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(draft, format=output.path.suffix[1:].lower(), dpi=DOTS_PER_INCH)


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Font families that between them have the characters, and the characters that none has."""
    families = [_MAIN_FONT]
    printed = {character for character in characters if character.isprintable()}
    lacking = _lacking_in(font_manager.findfont(_MAIN_FONT), printed)
    for font in font_manager.fontManager.ttflist:
        if not lacking:
            break
        # The "Last Resort" font has a box for every character.
        if font.style != "normal" or font.name.startswith("Last Resort"):
            continue
        still_lacking = _lacking_in(font.fname, lacking)
        if still_lacking != lacking:
            families.append(font.name)
            lacking = still_lacking
    return families, lacking


def _lacking_in(font_file: str, characters: set[str]) -> set[str]:
    try:
        font = FT2Font(font_file)
    except OSError:
        return characters  # Matplotlib's list outlives a font that was uninstalled.
    return {character for character in characters if not font.get_char_index(ord(character))}
