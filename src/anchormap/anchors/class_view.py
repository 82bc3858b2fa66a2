"""The classes of the rows along each anchor, observed and predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from anchormap.anchors.association import kruskal_wallis
from anchormap.anchors.bins import feature_levels
from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.tables.columns import Column, by_level


@dataclass(frozen=True)
class ClassView:
    """Observed classes, and predicted probabilities as (rows, classes) (Chen 2023, Section 4)."""

    classes: Column
    probabilities: Array | None

    def trends(self, rows: Indices, projections: Matrix, inflation: float) -> pd.DataFrame:
        """Whether each projection's ranks differ between the classes."""
        known = self.classes.known[rows]
        levels = feature_levels([self.classes], rows[known])
        log10_p = [kruskal_wallis(levels, projection[known], inflation)[1][0] for projection in projections.T]
        return pd.DataFrame({"trend_p": 10.0 ** np.array(log10_p)})

    def _shares(self, rows: Indices) -> Vector:
        codes = self.classes.values[rows]
        counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(self.classes.levels or ()))
        return counts / (counts.sum() or np.nan)

    def _names(self, codes: ArrayLike) -> Array:
        return by_level(codes, np.array(self.classes.levels, object), "unknown")

    def summary(self, rows: Indices) -> dict[str, object]:
        shares = np.nan_to_num(self._shares(rows))
        medians = {"median_survival": np.nan, "observed_median_survival": np.nan}
        return medians | {"commonest_class": self._names(shares.argmax()), "class_share": shares.max()}

    def against_rest(self, members: Mask, among: Mask = True) -> dict[str, Any]:
        """A group's commonest class, and whether its classes differ from the other rows'."""
        known, own = self.classes.known & among, self.summary(np.flatnonzero(members))
        counts = pd.crosstab(members[known], self.classes.values[known])
        figures = {f"own_{name}": own[name] for name in ("commonest_class", "class_share")}
        return figures | {"own_p": float(scipy.stats.chi2_contingency(counts).pvalue)}

    def rank_key(self, rows: Indices) -> tuple[float, float]:
        shares = np.nan_to_num(self._shares(rows))
        return float(shares.argmax()), -float(shares.max())

    def profile(self, rows: Indices) -> pd.DataFrame:
        predicted = np.nan if self.probabilities is None or not len(rows) else self.probabilities[rows].mean(axis=0)
        return pd.DataFrame({"class": self.classes.levels, "predicted": predicted, "observed": self._shares(rows)})

    def tally(self, rows: Indices) -> dict[str, object]:
        return {}

    def colourings(self, rows: Indices) -> dict[str, Array]:
        return {"class": self._names(self.classes.values[rows])}
