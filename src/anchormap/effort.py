"""How much work a run does: all that a result to publish needs, or enough for a first look."""

import os
from dataclasses import dataclass

from anchormap.options import Settings, option

VARIABLE = "ANCHORMAP_EFFORT"


@dataclass(frozen=True)
class Effort:
    """The defaults are the papers' numbers, where they give any.

    Attributes:
        halved_below: In a smaller cohort a fifth of the rows is missed, so the formula's folds are halved.
        imputations: For the formula's intervals. Its predictions in each fold need only `fold_imputations`.
        has_side_views: Whether to find the rule trees and the overview, on which no verdict rests.
        map_widths: Of the map's nets. The first and last make one half of them, and the others another.
    """

    folds: int = 5
    halved_below: int = 1_500
    imputations: int = 20
    fold_imputations: int = 3
    most_clusters: int = 10
    restarts: int = 100
    resamples: int = 20
    has_side_views: bool = True
    map_nets: int = 100
    map_widths: tuple[int, ...] = (40, 46, 53, 60)


FULL = Effort()
QUICK = Effort(
    folds=2,
    halved_below=0,
    imputations=3,
    fold_imputations=0,
    most_clusters=4,
    restarts=20,
    resamples=7,
    has_side_views=False,
    map_nets=32,
    map_widths=(10, 12, 14, 16),
)
EFFORTS = {"full": FULL, "quick": QUICK}


@dataclass(frozen=True, kw_only=True)
class Thoroughness(Settings):
    effort: str | None = option(
        None,
        f"quick is for a first look: fewer folds, nets and repeats. By default full, unless {VARIABLE} is set.",
        choices=tuple(EFFORTS),
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "effort", self.effort or os.environ.get(VARIABLE) or "full")
        super().__post_init__()

    @property
    def work(self) -> Effort:
        return EFFORTS[str(self.effort)]
