"""The tables behind each anchor's figures, from the view rows alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from anchormap.anchors.association import ROWS_FOR_CHI_SQUARED, FeatureTests
from anchormap.anchors.bins import feature_levels, feature_shares, projection_bins
from anchormap.anchors.class_view import ClassView
from anchormap.anchors.description import Word, is_true_of, name_from, phrase, shares_outlook, true_words, words_table
from anchormap.anchors.projection import top_rows
from anchormap.anchors.survival_view import SurvivalView, make_survival_view
from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.models.predictions import Predictions, class_probabilities
from anchormap.people import inner_range, one_row_each
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column
from anchormap.tables.feature_rows import as_frame

PROFILED_FEATURES = 100
PLOTTED_FEATURES = 6
PLOTTED_ROWS = 2_000
OutcomeView = SurvivalView | ClassView


def outcome_view(
    target: Target, predictions: Predictions, rows: Indices, horizons: tuple[float, ...], unit: str, *, is_ours: bool
) -> OutcomeView:
    if isinstance(target, Outcome):
        return make_survival_view(target, predictions.curves, rows, horizons, unit, is_ours=is_ours)
    chances = predictions.probabilities
    return ClassView(target, None if chances is None else class_probabilities(target, chances))


def feature_tests(
    columns: Sequence[Column], rows: Indices, wanted: str, person: Indices | None = None
) -> FeatureTests | None:
    """The tests for these rows, or None if there are no features."""
    if wanted == "auto":
        wanted = "chi2" if len(rows) >= ROWS_FOR_CHI_SQUARED else "rank"
    return FeatureTests(feature_levels(columns, rows, person), wanted) if columns else None


def gather(parts: Sequence[tuple[str, dict[str, pd.DataFrame]]]) -> dict[str, pd.DataFrame]:
    """Each anchor's tables, one below the other, with the anchor's name as the first column."""
    gathered: dict[str, list[pd.DataFrame]] = {}
    for anchor, tables in parts:
        for name, table in tables.items():
            gathered.setdefault(name, []).append(table.assign(anchor=anchor)[["anchor", *table.columns]])
    return {name: pd.concat(tables, ignore_index=True) for name, tables in gathered.items()}


@dataclass(frozen=True)
class AnchorViews:
    """Makes the tables for any projection of the view `rows`."""

    rows: Indices
    tests: FeatureTests | None
    outcomes: OutcomeView | None
    bins: int
    top_share: float
    person: Indices | None = None

    def tables(self, projection: Vector) -> dict[str, pd.DataFrame]:
        bins, edges = projection_bins(projection, self.bins)
        members = [self.rows[bins == at] for at in range(self.bins)]
        sizes = list(map(self.people, members))
        lines = pd.DataFrame({"bin": np.arange(self.bins) + 1, "low": edges[:-1], "high": edges[1:], "rows": sizes})
        tables: dict[str, pd.DataFrame] = {Tables.BINS: lines}
        if self.outcomes is not None:
            tables[Tables.BINS] = lines.join(pd.DataFrame([self.outcomes.tally(rows) for rows in members]))
            profiles = {at: self.outcomes.profile(rows) for at, rows in enumerate(members, 1)}
            tables[Tables.OUTCOMES] = stacked(profiles, "bin")
        if self.tests is not None:
            counts = self.tests.levels.totals(bins, self.bins)
            ranked = tables[Tables.FEATURES] = self.tests.run(projection, counts)
            tables[Tables.FEATURE_SHARES] = feature_shares(self.tests.levels, counts, ranked.index[:PROFILED_FEATURES])
        return tables

    def people(self, rows: Indices) -> int:
        return len(one_row_each(rows, self.person))

    def _places(self, projection: Vector) -> Indices:
        """The top share, or more if its figures would be those of a few people."""
        least = inner_range(projection, None if self.person is None else self.person[self.rows])[1]
        return np.union1d(top_rows(projection, self.top_share), np.flatnonzero(projection >= least))

    def top(self, projection: Vector) -> Indices:
        """The rows that lie furthest along an anchor."""
        return self.rows[self._places(projection)]

    def name(self, projection: Vector, ranked: pd.DataFrame, rivals: Sequence[Indices] = ()) -> list[Word]:
        """What is true of most of the top rows. `ranked` is the projection's table of features."""
        assert self.tests is not None
        levels, view, top = self.tests.levels, self.outcomes, self._places(projection)
        is_apt = shares_outlook(view.outcome, levels, projection) if isinstance(view, SurvivalView) else None
        return name_from(true_words(levels, ranked, top, is_apt), levels.one_each(self.rows[top]), rivals)

    def all_tables(
        self, names: Sequence[str], projections: Matrix, runtime: Runtime, clusters: Sequence[int] = ()
    ) -> tuple[dict[str, pd.DataFrame], list[str]]:
        """The anchors' tables, and a few words on each. `projections` is (view rows, anchors).

        The `clusters` go by their words, so one whose words are as true of another's rows keeps its number too.
        """
        parts = [(name, self.tables(projections[:, at])) for at, name in runtime.bar("Anchors", list(enumerate(names)))]
        said, tops = [""] * len(names), [one_row_each(self.top(each), self.person) for each in projections.T]
        for at, (_, own) in enumerate(parts if self.tests else ()):
            assert self.tests is not None
            rivals = [tops[other] for other in clusters if other != at and at in clusters]
            words = self.name(projections[:, at], own[Tables.FEATURES], rivals)
            is_shared = bool(words) and any(is_true_of(words, rows) for rows in rivals)
            said[at] = phrase(words) + (f" (kind {clusters.index(at) + 1})" if is_shared else "")
            if self.outcomes is not None:
                own[Tables.ANCHOR_WORDS] = words_table(words, tops[at], self.tests.levels.everybody)
        return {Tables.FEATURES: pd.DataFrame(columns=Tables.FEATURES.columns)} | gather(parts), said


def point_tables(
    views: AnchorViews, names: Sequence[str], projections: Matrix, ranked: pd.DataFrame, *, seed: int
) -> dict[str, pd.DataFrame]:
    """A sample of people for the scatter plots, shuffled and without ids, with the leading features."""
    if views.tests is None or not names:
        return {}
    places = np.flatnonzero(np.isin(views.rows, one_row_each(views.rows, views.person)))
    chosen = np.random.default_rng(seed).permutation(sample(places, PLOTTED_ROWS, seed=seed))
    columns = views.tests.levels.columns
    if len(columns) > PROFILED_FEATURES:
        leading = set(ranked.groupby("anchor").head(PLOTTED_FEATURES)["feature"])
        columns = [column for column in columns if column.name in leading]
    return {
        Tables.POINT_FEATURES: as_frame(columns, views.rows[chosen]),
        Tables.POINT_PROJECTIONS: pd.DataFrame(projections[chosen], columns=list(names)),
    }


def stacked(tables: Mapping[str, pd.DataFrame] | Mapping[int, pd.DataFrame], key: str) -> pd.DataFrame:
    """The tables one below the other, with their keys as the first column."""
    return pd.concat(tables, names=[key]).reset_index(key).reset_index(drop=True)
