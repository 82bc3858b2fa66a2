"""The audit's part of the page."""

from collections.abc import Callable

from anchormap.explaining.audit import added, probe_figure, shortcut_figures
from anchormap.explaining.explanation import Explanation
from anchormap.explaining.findings import Shown

PARTS: tuple[Callable[[Explanation], Shown], ...] = (shortcut_figures.show, added.show, probe_figure.show)


def show(result: Explanation) -> list[Shown]:
    return [part(result) for part in PARTS]
