"""The figure that every `plot()` returns."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from ..io.files import PathLike, atomic_path
from ..numerics.checks import require_choice
from .fonts import fonts_for

_SCREEN_DPI = 110
"""The CSS pixels that an inch of a picture takes, at which its text is as large as a page's."""
_SHARPNESS = 1.5
"""For a dense screen, an image has this many times the pixels per inch of its saved file."""
_MAX_SCREEN_PIXELS = 8000
"""The most pixels along a side of an image for the screen. It is a round number."""


def require_picture_suffix(path: PathLike) -> None:
    """Raise ValueError unless `path` ends in .png, .svg or .pdf."""
    require_choice("suffix for a picture:", Path(path).suffix.lower(), (".png", ".svg", ".pdf"))


class PlotFigure(Figure):
    """A Matplotlib figure that shows itself as the last value of a notebook's cell.

    A plain `Figure` does so only after pyplot has set up the notebook's backend. Making the figure
    through pyplot would show it twice, and in a script would leave it open until `plt.close`.
    """

    def save(self, path: PathLike | None) -> None:
        """Write the picture atomically to `path`, a PNG, SVG or PDF file. None writes nothing."""
        if path is not None:
            require_picture_suffix(path)
            with atomic_path(path) as scratch:
                self.savefig(scratch, dpi=self.dpi)

    def for_screen(self) -> tuple[bytes, int]:
        """Return the picture as a PNG for a web page, and its natural width in CSS pixels."""
        image = io.BytesIO()
        dpi = min(_SHARPNESS * self.dpi, _MAX_SCREEN_PIXELS / max(self.get_size_inches()))
        with fonts_for([]):  # It keeps quiet about letters that no font has.
            self.savefig(image, format="png", dpi=dpi)
        return image.getvalue(), round(self.get_figwidth() * _SCREEN_DPI)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        png, width = self.for_screen()
        return png, {"width": width}
