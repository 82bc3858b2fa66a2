"""Figures as SVG, with their text kept as text."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

import matplotlib.style
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from anchormap.plot.style import COLUMN, PAGE, RC
from anchormap.runtime import Runtime

Draw = Callable[..., object]


@dataclass
class _Batch:
    """Drawings that wait until the first is wanted, and are then all made at once."""

    runtime: Runtime
    tasks: list[Callable[[], str]] = field(default_factory=list)
    done: list[str] = field(default_factory=list)

    def add(self, task: Callable[[], str]) -> Callable[[], str]:
        self.tasks.append(task)
        return partial(self.svg, len(self.tasks) - 1)

    def svg(self, at: int) -> str:
        if at >= len(self.done):
            self.done += self.runtime.forked("Figures", self.tasks[len(self.done) :])
        return self.done[at]


_batch: ContextVar[_Batch | None] = ContextVar("batch", default=None)


@contextmanager
def drawing_together(runtime: Runtime) -> Iterator[None]:
    """The block's pictures share the runtime's workers."""
    token = _batch.set(_Batch(runtime))
    try:
        yield
    finally:
        _batch.reset(token)


@dataclass(frozen=True)
class Picture:
    """One figure. `name` is its file's name, and `reading` says in a line how to read it."""

    name: str
    title: str
    reading: str
    drawing: Callable[[], str]
    is_wide: bool

    @property
    def svg(self) -> str:
        return self.drawing()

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
    task = partial(_draw, name, [panels] if callable(panels) else panels, height, across)
    return Picture(name, title, reading, (_batch.get() or _Batch(Runtime())).add(task), across > 1)


def _draw(name: str, panels: Sequence[Draw], height: float, across: int) -> str:
    down = -(-len(panels) // across)
    with matplotlib.style.context(["default", RC | {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The reader's own fonts draw the text, so a script that our measuring font lacks is no fault.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((PAGE if across > 1 else COLUMN, height * down), dpi=72, layout="constrained")
        FigureCanvasSVG(figure)
        grid = figure.add_gridspec(down, min(across, max(len(panels), across - 1)))
        for at, panel in enumerate(panels):
            panel(ax=figure.add_subplot(grid[divmod(at, across)]))
        # With an engine still set, saving would first draw everything once for nothing.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()
