"""The tables behind each anchor's figures, from the view rows alone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.attribution.association import (
    PROFILED_FEATURES,
    FeatureTests,
    Levels,
    projection_bins,
    projection_tables,
)
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.outcomes import ClassView, SurvivalView, make_survival_view
from anchormap.explaining.anchors.projection import top_rows
from anchormap.files.numbers import TRUTH, level_key
from anchormap.files.table import name_words
from anchormap.messages import shorten
from anchormap.models.predictions import Predictions, class_probabilities
from anchormap.people import inner_range, one_row_each
from anchormap.results import by_anchor, stacked
from anchormap.runtime import Runtime
from anchormap.survival.cox import Likelihood, score_test
from anchormap.survival.estimates import LEVEL
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column
from anchormap.tables.printing import print_cut
from anchormap.tables.stand_ins import as_frame

MOST_PHRASES = 3
NO_NAME = "no clear feature"
LEAST_EXCESS = 0.1
"""A feature is mentioned only if the top rows differ from all rows by this much, in share or in rank."""


def _name(column: Column) -> str:
    """The feature's name in a sentence: without its unit in brackets, or a capital that only starts it."""
    name = re.sub(r"(?<=\S) \([^()]*\)$", "", column.label.replace("_", " "))
    return shorten(name[0].lower() + name[1:] if name[1:].islower() else name, 120)


def _level_phrase(column: Column, labels: list[str], at: int) -> str:
    """The last of the `labels` is that of the gaps."""
    level = labels[at]
    name, truth = _name(column), TRUTH.get(level_key(level)) if len(level) > 1 or level.isdigit() else None
    if at == len(labels) - 1:
        return f"{name} missing"
    if column.levels is None:
        is_flag = set(labels[:-1]) <= {"0", "1"}
    else:
        is_flag = not any(each.isdigit() and each not in "01" for each in column.levels)
    if (truth is not None and is_flag) or level_key(level) == "none":
        if column.measure and name.startswith("last "):
            name = f"{name.removeprefix('last ')} at the last reading"
        return name if truth else f"{'not' if name.lower() in ('male', 'female') else 'no'} {name}"
    is_numeral = set(level.upper().rstrip("ABC")) <= set("IVX")
    is_adjective = level.isalpha() and len(level) > 2 and " " not in name and not is_numeral
    return f"{level} {name}" if is_adjective else f"{name}: {shorten(level, 80)}"


class Word(NamedTuple):
    """A phrase, and what it takes to fit it if it doesn't say.

    Attributes:
        fits: For every row of the cohort, whether it does.
        degree: The same, graded by rank for a phrase such as "older".
        choices: How many phrases its feature could have given.
    """

    text: str
    meaning: str
    fits: Mask
    degree: Vector
    choices: int

    def is_beyond_chance(self, named: Indices, among: Indices, features: int) -> bool:
        """Whether more of the `named` rows fit than as many drawn from `among` would, by Fisher's exact test, with
        Bonferroni's allowance for every phrase of so many `features`."""
        fitting = self.fits[named].sum()
        p_value = scipy.stats.hypergeom.sf(fitting - 1, len(among), max(self.fits[among].sum(), fitting), len(named))
        return bool(p_value * self.choices * features <= LEVEL)


def is_true_of(words: Sequence[Word], rows: Indices) -> bool:
    """Whether most of the rows fit all the words at once, which is how a name is read."""
    return bool(np.all([each.fits[rows] for each in words], axis=0).mean() > 0.5)


def _sided_word(column: Column, rows: Indices, side: int) -> Word:
    """Beyond the rows' median, or at it if none is."""
    own = column.values[rows]
    middle = float(np.nanquantile(own, 0.5, method="lower"))
    fits, meaning = side * (column.values - middle) > 0, print_cut(middle, column.values, side=side)
    if fits[rows].any():
        meaning = f"{'over' if side > 0 else 'under'} {meaning}"
    else:
        fits, meaning = column.values == middle, print_cut(middle, column.values, side=-side)
    degree = np.zeros(len(fits))
    degree[fits] = scipy.stats.rankdata(side * column.values[fits])
    if [each for each in name_words(column.label) if each not in ("num", "years", "in")] == ["age"]:
        return Word("older" if side > 0 else "younger", meaning, fits, degree, 2)
    if (name := _name(column)).startswith(("highest ", "lowest ")):
        return Word(f"{name} {meaning}", "", fits, degree, 2)
    return Word(f"{'higher' if side > 0 else 'lower'} {name}", meaning, fits, degree, 2)


def _likeliest_word(levels: Levels, feature: int, top: Indices, test: str) -> Word | None:
    column, scale = levels.columns[feature], levels.scales[feature]
    codes = levels.codes[feature] - levels.starts[feature]
    everyone, own = (np.bincount(each, minlength=scale.size) / len(each) for each in (codes, codes[top]))
    # Kendall's test leaves out the gaps, so they can't be what it found.
    seen = [code for code in pd.unique(codes[top]) if test != "kendall" or code < scale.size - 1]
    if not seen:
        return None
    best = max(seen, key=lambda code: round(float(own[code] - everyone[code]), 12))
    text, least = _level_phrase(column, scale.labels(), best), LEAST_EXCESS
    if column.levels is None and (scale.is_binned or len(scale.values) > 2) and best < scale.size - 1:
        ranks = (everyone[:-1].cumsum() - everyone[:-1] / 2) / everyone[:-1].sum()
        if abs(shift := own[:-1] @ (ranks - 0.5) / own[:-1].sum()) >= LEAST_EXCESS:
            return _sided_word(column, levels.rows, int(np.sign(shift)))
        text, least = f"{_name(column)} {scale.labels()[best].replace('<', 'under')}", 2 * LEAST_EXCESS
    if own[best] - everyone[best] < least:
        return None
    if best == scale.size - 1:
        fits = ~column.known
    elif scale.is_binned:
        fits = column.known & (scale.codes(column.values) == best)
    else:
        fits = column.values == scale.values[best]
    return Word(text, "", fits, 1.0 * fits, int((everyone > 0).sum()))


def word(levels: Levels, feature: int, top: Indices, test: str, *, features: int) -> Word | None:
    """What is true of most of the `top` of the levels' rows on one of so many `features`, and sets them apart beyond
    chance."""
    found, named = _likeliest_word(levels, feature, top, test), levels.one_each(levels.rows[top])
    if found is None or not is_true_of([found], named):
        return None
    return found if found.is_beyond_chance(named, levels.one_each(levels.rows), features) else None


def _outlook(x: Vector, outcome: Outcome, level: float) -> int:
    """1 if the hazard clearly rises with x, -1 if it clearly falls, and otherwise 0."""
    if not score_test(x, outcome) <= level:
        return 0
    return int(np.sign(Likelihood(np.zeros(len(x)), outcome).residuals @ x))


def shares_outlook(outcome: Outcome, levels: Levels, projection: Vector) -> Callable[[Word], bool]:
    """Whether a word may name an anchor. Where the outcome changes along one, a reader takes each word of its name for
    a sign of that outlook. So the cohort's rows that fit the word must fare that way too. The model chose its words
    by those same outcomes, so every feature counts as tried."""
    viewed = outcome.known[levels.rows] & ~np.isnan(projection)
    side, known = _outlook(projection[viewed], outcome.take(levels.rows[viewed]), LEVEL), outcome.known
    cohort = outcome if known.all() else outcome.take(known)
    return lambda found: not side or _outlook(found.degree[known], cohort, LEVEL / len(levels.columns)) == side


def true_words(
    levels: Levels, ranked: pd.DataFrame, top: Indices, is_apt: Callable[[Word], bool] | None = None
) -> list[Word]:
    """How the `top` view rows stand out on the strongest features, from the other view rows and from the whole cohort.
    `ranked` is indexed by feature number. A measure of a history is named once."""
    strong = ranked[(ranked["q_value"] <= 0.05) & (ranked["effect"] >= 0.4 * ranked["effect"].max())]
    strong = strong[~pd.Index([levels.columns[at].measure or at for at in strong.index]).duplicated()]
    named, features = levels.one_each(levels.rows[top]), len(levels.columns)
    return [
        found
        for feature, test in strong["test"].head(2 * MOST_PHRASES).items()
        if (found := word(levels, feature, top, test, features=features))
        and found.is_beyond_chance(named, levels.everybody, features)
        and (is_apt is None or is_apt(found))
    ]


def name_from(words: Sequence[Word], named: Indices, rivals: Sequence[Indices] = ()) -> list[Word]:
    """The strongest word, and others while most of the `named` rows fit them all: first those that rule out the most
    `rivals`, which are other sets of rows."""
    chosen, left = list(words[:1]), list(words[1:])
    while len(chosen) < MOST_PHRASES and (left := [each for each in left if is_true_of([*chosen, each], named)]):
        fitted = [sum(is_true_of([*chosen, each], rows) for rows in rivals) for each in left]
        chosen.append(left.pop(int(np.argmin(fitted))))
    return chosen


def phrase(words: Sequence[Word]) -> str:
    return ", ".join(each.text for each in words) or NO_NAME


def words_table(words: Sequence[Word], named: Indices, everybody: Indices) -> pd.DataFrame:
    lines = [(w.text, w.meaning, w.fits[named].sum(), len(named), w.fits[everybody].mean()) for w in words]
    types = dict(zip(Tables.ANCHOR_WORDS.columns[1:], (object, object, int, int, float), strict=True))
    return pd.DataFrame(lines, columns=list(types)).astype(types)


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


@dataclass(frozen=True)
class AnchorViews:
    """Makes the tables for any projection of the view `rows`."""

    rows: Indices
    tests: FeatureTests | None
    outcomes: OutcomeView | None
    bins: int
    top_share: float
    person: Indices | None = None

    @property
    def _viewed_person(self) -> Indices | None:
        return None if self.person is None else self.person[self.rows]

    def tables(self, projection: Vector) -> dict[str, pd.DataFrame]:
        tables = projection_tables(self.tests, projection, self.bins, self._viewed_person)
        if self.outcomes is not None:
            place = projection_bins(projection, self.bins)[0]
            members = {at + 1: self.rows[place == at] for at in range(self.bins)}
            tables[Tables.BINS] = tables[Tables.BINS].join(pd.DataFrame(map(self.outcomes.tally, members.values())))
            tables[Tables.OUTCOMES] = stacked({at: self.outcomes.profile(rows) for at, rows in members.items()}, "bin")
        return tables

    def people(self, rows: Indices) -> int:
        return len(one_row_each(rows, self.person))

    def _places(self, projection: Vector) -> Indices:
        """The top share, or more if its figures would be those of a few people."""
        least = inner_range(projection, self._viewed_person)[1]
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
        parts = {name: self.tables(projections[:, at]) for at, name in runtime.bar("Anchors", list(enumerate(names)))}
        said, tops = [""] * len(names), [one_row_each(self.top(each), self.person) for each in projections.T]
        for at, own in enumerate(parts.values() if self.tests else ()):
            assert self.tests is not None
            rivals = [tops[other] for other in clusters if other != at and at in clusters]
            words = self.name(projections[:, at], own[Tables.FEATURES], rivals)
            is_shared = bool(words) and any(is_true_of(words, rows) for rows in rivals)
            said[at] = phrase(words) + (f" (kind {clusters.index(at) + 1})" if is_shared else "")
            if self.outcomes is not None:
                own[Tables.ANCHOR_WORDS] = words_table(words, tops[at], self.tests.levels.everybody)
        return {Tables.FEATURES: pd.DataFrame(columns=Tables.FEATURES.columns)} | by_anchor(parts), said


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
