"""Fonts for names in any script: matplotlib's own, then whichever this computer has."""

from functools import cache
from pathlib import Path

import matplotlib


def usual_font(bold: bool = False) -> str:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", name))


def families_for(text: str) -> list[str]:
    """A value for matplotlib's `font.family` that covers the text, as far as any can."""
    from matplotlib.font_manager import get_font

    paths = [usual_font(), *(font_with(character, usual_font()) for character in text)]
    return [get_font(path).family_name for path in dict.fromkeys(paths)]


@cache
def font_with(character: str, usual: str) -> str:
    """The usual font if it has the character, or else the first on this computer that does."""
    from matplotlib.font_manager import fontManager, get_font

    upright = (font for font in fontManager.ttflist if font.style == "normal")
    ranked = sorted(upright, key=lambda font: ("Sans" not in font.name, font.weight != 400))
    paths = [usual, *(font.fname for font in ranked if "LastResort" not in font.fname)]
    present = (path for path in paths if Path(path).exists())
    return next((path for path in present if get_font(path).get_char_index(ord(character))), usual)
