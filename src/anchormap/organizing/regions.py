"""What the map shows: the values that each region's rows have, and what changes along each axis.

No description is adjusted for the score, so each holds as it is quoted.
"""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, correlations, known_mean, sample, unit_rows
from anchormap.attribution.association import feature_tests, projection_tables
from anchormap.catalogue.tables import Tables
from anchormap.messages import listing, shorten
from anchormap.organizing.paper.fitted_map import Placement, region_names
from anchormap.organizing.scoring.measures import Measure, are_directed, group_columns, group_label, weighted_mean
from anchormap.organizing.scoring.method import Method
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scored
from anchormap.organizing.scoring.table import measure_columns
from anchormap.results import by_anchor
from anchormap.tables.printing import in_units

PROFILED_ROWS = 50_000
FEWEST_ASPECTS = 3
LEAST_REPORTING = 0.5
"""A region or an axis is described only by what this share of its rows report."""
NAMED = 2
"""More measures than this make a description too long to quote."""
SHARES = {"all": 1.0, "8 in 10": 0.8}
"""A range holds all of a region's rows if that still sets them apart, which in a large table it never does."""
LEAST_APART = 0.3
"""The share of a region's rows within a range, less that of the other rows."""
CHANCE = 2.0
"""The 1% point of Kuiper's statistic over all ranges. Those that hold most of a region reach it far less often."""
LEAST_CORRELATION, LEAST_LEAN = 0.3, 0.2
"""Weaker tendencies than these can't be seen on the map."""


class Aspect(NamedTuple):
    """A group of measures with a direction, or a single measure. `weights` are the dictionary's."""

    name: str
    columns: Indices
    is_directed: bool
    weights: Vector | float = 1.0


def aspects(measures: Sequence[Measure], counted: Mask) -> list[Aspect]:
    """Only what is `counted` describes the map. Measures without a direction can't be averaged, and too few groups
    leave nothing to tell rows apart."""
    found = [
        Aspect(group_label(name), own, True, np.array([measures[at].weight for at in own]))
        for name, own in group_columns(measures).items()
        if counted[own].any()
    ]
    single = np.flatnonzero(~are_directed(measures) & counted)
    if len(found) + len(single) < FEWEST_ASPECTS:
        found, single = [], np.flatnonzero(counted | (counted.sum() < FEWEST_ASPECTS))
    return found + [Aspect(measures[at].label, np.array([at]), bool(measures[at].direction)) for at in single.tolist()]


class Range(NamedTuple):
    """Where a region's values of a measure lie, and how far that sets its rows `apart` from the others."""

    measure: Measure
    low: float
    high: float
    apart: float
    has_gaps: bool

    def __str__(self) -> str:
        before, times, after = self.measure.form
        low, high = in_units(self.low, (before, times, ""), 15), in_units(self.high, (before, times, after), 15)
        return f"{shorten(self.measure.label, 70)}: {f'{low} to ' * (self.low < self.high)}{high}"


def _outward(low: float, high: float) -> tuple[float, float]:
    """The ends to a hundredth or so of their distance, and never nearer to each other."""
    if low == high:
        return low, high
    step = Decimal(1).scaleb(int(np.floor(np.log10((high - low) / 3))) - 1)
    return float(Decimal(str(low)).quantize(step, ROUND_FLOOR)), float(Decimal(str(high)).quantize(step, ROUND_CEILING))


def _range(measure: Measure, values: Vector, inside: Mask, share: float) -> Range:
    """Of the ranges that hold the share of the region's known values, the one that holds the fewest of other rows."""
    known = ~np.isnan(values)
    own, others = np.sort(values[inside & known]), np.sort(values[~inside & known])
    if len(own) < LEAST_REPORTING * inside.sum() or not len(others):
        return Range(measure, np.nan, np.nan, 0.0, True)
    held = int(np.ceil(share * len(own)))
    lows, highs = own[: len(own) - held + 1], own[held - 1 :]
    intruders = np.searchsorted(others, highs, "right") - np.searchsorted(others, lows)
    best = intruders.argmin()
    ends = _outward(float(lows[best]), float(highs[best]))
    apart = share - intruders[best] / len(others)
    # Kuiper's bound: among a few rows, some range of some measure seems to set them apart by chance.
    is_clear = apart >= max(LEAST_APART, CHANCE * np.sqrt(1 / len(own) + 1 / len(others)))
    return Range(measure, *ends, apart * is_clear, not known[inside].all())


def _most_telling(ranges: Sequence[Range]) -> list[Range]:
    """One from each group comes before a second from any."""
    clear = sorted((each for each in ranges if each.apart), key=lambda each: -each.apart)
    groups = [each.measure.group for each in clear]
    order = sorted(range(len(clear)), key=lambda at: groups[at] in groups[:at])
    return [clear[at] for at in order[:NAMED]]


def describe_region(values: Matrix, measures: Sequence[Measure], inside: Mask) -> str:
    """The ranges of the measures that best set the rows `inside` apart, in the measures' own units."""
    choices = {
        who: _most_telling([_range(m, own, inside, share) for m, own in zip(measures, values.T, strict=True)])
        for who, share in SHARES.items()
    }
    who = max(choices, key=lambda who: sum(each.apart for each in choices[who]))
    if not choices[who]:
        return "No one measure sets it apart"
    return "; ".join(f"{each} for {who}{' that report it' * each.has_gaps}" for each in choices[who])


def aspect_means(z: Matrix, ways: Sequence[Aspect]) -> Matrix:
    """The weighted mean of what each row reports of each aspect, or NaN."""
    return np.column_stack([weighted_mean(z[:, own], weights * np.ones(len(own))) for _, own, _, weights in ways])


def region_profiles(means: Matrix, ways: Sequence[Aspect], score: Vector, region: Array) -> pd.DataFrame:
    """Each region's mean z-score in each aspect, that mean's departure from the aspect's regression on the score (in
    the aspect's standard deviations), and the share of its rows that are above the table's median."""
    is_gap, lines = np.isnan(means), []
    across, along = (each - known_mean(each) for each in (means, np.where(is_gap, np.nan, score[:, None])))
    slope = known_mean(across * along) / np.maximum(known_mean(along**2), 1e-12)
    departures = (across - slope * along) / np.maximum(np.sqrt(known_mean(across**2)), 1e-6)
    above = np.where(is_gap, np.nan, means > pd.DataFrame(means).median().to_numpy())
    for name in np.unique(region):
        figures = [known_mean(each[region == name]) for each in (1.0 - is_gap, means, departures, above)]
        lines += [(name, each.name, each.is_directed, *rest) for each, *rest in zip(ways, *figures, strict=True)]
    return pd.DataFrame(lines, columns=Tables.REGION_PROFILES.columns)


def _share(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def standings(profiles: pd.DataFrame, region: str) -> str:
    """The aspects in which a region lies most to one side of the table's median. Older results lack the figure."""
    lines = profiles.reindex(columns=Tables.REGION_PROFILES.columns)
    lines = lines[(lines["region"] == region) & (lines["reporting"] >= LEAST_REPORTING)]
    lean = (lines["above_median"] - 0.5).abs()
    clauses = [
        f"{_share(line.above_median)} are {'better' if line.has_direction else 'higher'} than the median in "
        f"{shorten(line.aspect, 40)}"
        for line in lines.loc[lean[lean >= LEAST_LEAN].nlargest(NAMED).index].itertuples()
    ]
    return f"Of those with data, {' and '.join(clauses)}." if clauses else ""


def map_axes(means: Matrix, ways: Sequence[Aspect], score: Vector, coordinates: Matrix) -> pd.DataFrame:
    """Rank correlations of the score, and of each aspect, with the first axis, and with the second given the score.

    Where groups go together, as in most indices, the score would drown all that the second axis shows.
    """
    names, lines = [("score", False), *((each.name, each.is_directed) for each in ways)], []
    for (name, is_directed), own in zip(names, [score, *means.T], strict=True):
        if (known := ~np.isnan(own)).mean() >= LEAST_REPORTING:
            ranks = scipy.stats.rankdata(np.column_stack([own, coordinates[:, :2], score])[known], axis=0)
            with_own, _, with_second, _ = correlations(ranks, ranks)
            left = (1 - with_own[3] ** 2) * (1 - with_second[3] ** 2)
            partial = (with_own[2] - with_own[3] * with_second[3]) / np.sqrt(left) if left > 1e-9 else 0.0
            lines.append((name, is_directed, known.sum(), with_own[1], partial))
    return pd.DataFrame(lines, columns=Tables.MAP_AXES.columns)


def axis_changes(lines: pd.DataFrame, axis: str, most: int, *, with_figures: bool = False) -> list[str]:
    """What changes most toward the axis's high end, such as 'better safety'. A correlation that chance could give,
    within three standard errors of 0, isn't named."""
    clear = lines[lines[axis].abs() >= np.maximum(LEAST_CORRELATION, 3 / np.sqrt(lines["rows"]))]
    # The score leads where it goes with the axis nearly as well as any of its parts.
    order = (clear[axis].abs() + 0.1 * (clear.index == 0)).nlargest(most).index
    words = ("lower", "higher"), ("worse", "better")
    return [
        f"{words[is_directed][along > 0]} {shorten(name, 40)}" + f" ({abs(along):.2f})" * with_figures
        for name, is_directed, along in clear.loc[order, ["aspect", "has_direction", axis]].itertuples(index=False)
    ]


def axes_sentence(lines: pd.DataFrame) -> str:
    ways = {"To the right": "map_1", "Upward, at the same score": "map_2"}
    said = {way: listing(axis_changes(lines, axis, 4, with_figures=True), quote=False) for way, axis in ways.items()}
    return " ".join(f"{way}: {text or 'nothing rises or falls steadily'}." for way, text in said.items())


def _feature_tables(population: Population, scored: Scored, on_map: Placement) -> dict[str, pd.DataFrame]:
    """How each measure goes with the direction of each region."""
    some, names = population.rows[scored.is_scored[population.rows]], region_names(len(on_map.directions))
    columns = measure_columns(population.table.rows.take(some), population.measures)
    # Chi-squared would rank measures by who reports them, since missing is a level of its own.
    tests = feature_tests(columns, np.arange(len(some)), "rank")
    cosines = unit_rows(on_map.embedding[some].astype(float)) @ unit_rows(on_map.directions).T
    projections = zip(names, np.nan_to_num(cosines).clip(-1, 1).T, strict=True)
    return by_anchor({name: projection_tables(tests, each, 7) for name, each in projections})


def region_tables(population: Population, method: Method, scored: Scored, on_map: Placement) -> dict[str, pd.DataFrame]:
    table, rows = population.table, np.flatnonzero(scored.is_scored)
    counted, ways = np.flatnonzero(method.counts), aspects(population.measures, method.counts)
    most = sample(rows[np.argsort(table.rows.ids[rows], kind="stable")], PROFILED_ROWS, seed=0)
    means, region, places = aspect_means(scored.z[most], ways), on_map.region[rows], on_map.coordinates[rows]
    own = pd.DataFrame({"mean_score": scored.score[rows], "map_1": places[:, 0], "map_2": places[:, 1]}).groupby(region)
    # Ranges are of all rows: those of a sample would not hold as they are quoted.
    values, measures = table.rows.values[np.ix_(rows, counted)], [population.measures[at] for at in counted]
    words = {name: describe_region(values, measures, region == name) for name in own.groups}
    described = pd.DataFrame({"region": region_names(len(on_map.directions))})
    described["description"] = described["region"].map(words)
    return _feature_tables(population, scored, on_map) | {
        Tables.REGIONS: described.join(own.size().rename("rows"), on="region").join(own.mean(), on="region"),
        Tables.REGION_PROFILES: region_profiles(means, ways, scored.score[most], on_map.region[most]),
        Tables.MAP_AXES: map_axes(means, ways, scored.score[most], on_map.coordinates[most]),
    }
