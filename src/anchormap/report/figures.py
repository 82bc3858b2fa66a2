"""Figures as SVG, with their text kept as text."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import matplotlib.style
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from anchormap.plot.style import COLUMN, PAGE, RC
from anchormap.report.pages import isolated
from anchormap.report.xml_text import xml_text

Draw = Callable[..., object]


@dataclass(frozen=True)
class Picture:
    """One figure. `name` is its file's name, and `reading` says in a line how to read it."""

    name: str
    title: str
    reading: str
    draw: Callable[[], str]
    is_wide: bool

    @property
    def inline(self) -> Markup:
        """What holds its place in a page until `with_figures` fills it, so that all can be drawn at once."""
        return Markup(f'<svg data-picture="{self.name}"/>')


def with_figures(page: str, drawn: Mapping[str, str]) -> str:
    """The page with each picture's SVG, which there is labelled by its caption, and whose ids must not repeat."""

    def inline(place: re.Match[str]) -> str:
        name, svg = place[1], drawn[place[1]]
        body = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
        body = re.sub(r'(<[^<>]* id="|<[^<>]*url\(#|<[^<>]*href="#)', rf"\g<1>{name}-", body)
        return isolated(body.replace("<svg", f'<svg role="img" aria-labelledby="caption-{name}"', 1))

    return re.sub(r'<svg data-picture="([^"]*)"/>', inline, page)


def slug(text: str) -> str:
    """A piece of a file's name that is safe everywhere."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:32].strip("-")


def picture(
    name: str, title: str, reading: str, panels: Draw | Sequence[Draw], *, height: float = 2.8, is_wide: bool = False
) -> Picture:
    """Draw each panel, as `panel(ax=ax)`, one below the other, so that it can be read on a phone. `height` is
    that of one, in inches."""
    task = partial(_draw, name, [panels] if callable(panels) else panels, (PAGE if is_wide else COLUMN, height))
    return Picture(name, title, reading, task, is_wide)


def _draw(name: str, panels: Sequence[Draw], size: tuple[float, float]) -> str:
    with matplotlib.style.context(["default", RC | {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The reader's own fonts draw the text, so a script that our measuring font lacks is no fault.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((size[0], size[1] * len(panels)), dpi=72, layout="constrained")
        FigureCanvasSVG(figure)
        grid = figure.add_gridspec(len(panels))
        for at, panel in enumerate(panels):
            panel(ax=figure.add_subplot(grid[at]))
        # An empty label is given a place, or all its ticks would be measured three times to find one.
        for axis in (each for ax in figure.axes for each in (ax.xaxis, ax.yaxis) if not each.get_label_text()):
            axis.set_label_coords(0.5, 0.5)
        # With an engine still set, saving would first draw everything once for nothing.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return xml_text(text.getvalue())
