"""Figures as SVG, with their text kept as text."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from anchormap.plot.style import COLUMN, PAGE, RC

Draw = Callable[..., object]


@dataclass(frozen=True)
class Picture:
    """One figure. `name` is its file's name, and `reading` says in a line how to read it."""

    name: str
    title: str
    reading: str
    svg: str
    is_wide: bool

    @property
    def inline(self) -> Markup:
        """The SVG for a page, where it is labelled by its caption and its ids must not repeat."""
        body = re.sub(r'<g id="[^"]*"', "<g", self.svg[self.svg.index("<svg") :])
        body = re.sub(r'(<[^<>]* id="|<[^<>]*url\(#|<[^<>]*href="#)', rf"\g<1>{self.name}-", body)
        return Markup(body.replace("<svg", f'<svg role="img" aria-labelledby="caption-{self.name}"', 1))


def slug(text: str) -> str:
    """A piece of a file's name that is safe everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:32].strip("-")


def picture(
    name: str,
    title: str,
    reading: str,
    panels: Draw | Sequence[Draw],
    *,
    height: float = 2.8,
    across: int = 1,
) -> Picture:
    """Draw each panel, as `panel(ax=ax)`, in rows of `across`. `height` is that of one row, in inches."""
    panels = [panels] if callable(panels) else panels
    down = -(-len(panels) // across)
    is_wide = across > 1
    with matplotlib.style.context(["default", RC | {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The reader's own fonts draw the text, so a script that our measuring font lacks is no fault.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((PAGE if is_wide else COLUMN, height * down), layout="constrained")
        grid = figure.add_gridspec(down, min(across, max(len(panels), across - 1)))
        for at, panel in enumerate(panels):
            panel(ax=figure.add_subplot(grid[divmod(at, across)]))
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Picture(name, title, reading, text.getvalue(), is_wide)
