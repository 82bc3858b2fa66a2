"""How much of a model's lead over chance lies between the levels of a column, such as the site."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import beats_chance, fold_concordance, within_folds
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.study import Found
from anchormap.models.erasure import Eraser, fit_eraser
from anchormap.models.predictions import log_risk_of
from anchormap.models.resampling import Fit, outcome_folds, share_axes
from anchormap.models.ridge_head import RidgeHead
from anchormap.survival.concordance import concordance_statistic
from anchormap.survival.estimates import LEVEL, Statistic, Z, named
from anchormap.survival.outcome import Outcome
from anchormap.survival.ridge import fit_ridge
from anchormap.tables.columns import MAX_NUMERIC_LEVELS, Column
from anchormap.tables.printing import print_numbers

NUISANCE, FEATURE = "nuisance", "feature"
# The share of the lead that is much. A feature may rightly carry a good part of it.
MUCH = {NUISANCE: 0.25, FEATURE: 0.5}
# With fewer, a concordance's interval is far too narrow.
LEAST_EVENTS = 10
# Each costs two concordances, and each more is another chance of a false verdict.
MOST_FEATURES = 20
FOLDS = 5
# One swap of a small cohort is noisy, so it is repeated until about so many rows have been judged.
SWAPPED_ROWS, MOST_SWAPS = 2_000, 3
# What one shuffled copy costs a small, narrow embedding is mostly luck, so copies are erased from about so many cells.
COPIED_CELLS, MOST_COPIES = 1_000_000, 10
# Of a risk's variance: a last layer leaves only rounding. Without rows to spare, a wide embedding would fit any risk.
UNEXPLAINED, SPARE_ROWS = 1e-4, 20
# Of a risk's variance too. With less, rounding would order the rows.
NOTHING_LEFT = 1e-10


def levels_of(column: Column) -> Indices:
    """A gap is one more level."""
    return np.nan_to_num(column.values, nan=len(column.levels or ())).astype(int)


def as_categories(column: Column) -> Column | None:
    """A number with a few values, such as a stage from 1 to 4, has levels too."""
    if column.levels:
        return column
    if len(values := np.unique(column.present)) > MAX_NUMERIC_LEVELS:
        return None
    names = tuple(column.labels.get(text, text) for text in print_numbers(values))
    return replace(column, values=np.where(column.known, values.searchsorted(column.values), np.nan), levels=names)


def nearest_to_risk(columns: Sequence[Column], risk: Vector, most: int) -> list[Column]:
    """Those whose levels hold most of the risk's variance beyond chance, in their own order. No outcome is read."""
    centred = risk - risk.mean()

    def between(column: Column) -> float:
        sizes = np.bincount(level := levels_of(column))
        return float((np.bincount(level, centred) ** 2 / np.maximum(sizes, 1)).sum() - (sizes > 0).sum() * risk.var())

    return [columns[at] for at in np.sort(np.argsort([-between(each) for each in columns], kind="stable")[:most])]


def supported_concordance(risk: Vector, outcome: Outcome) -> Statistic:
    """Harrell's C within the outcome's strata, or NaN if too few events have anybody to be compared with."""
    if outcome.compared_events < LEAST_EVENTS:
        return Statistic(np.nan, np.full(len(risk), np.nan))
    return concordance_statistic(risk, outcome)


def level_risks(level: Indices, outcome: Outcome, fold: Indices) -> Vector:
    """Each row's level's observed over expected events in the other folds, with one more of each.

    Fitted to all rows, 200 levels of noise would predict well.
    """
    sets, weights = outcome.risk_sets, outcome.weights / outcome.weights.mean()
    expected = sets.exposure(sets.ending(outcome.event) / np.maximum(sets.at_risk(), 1e-12))

    def elsewhere(values: Vector) -> Vector:
        cell = level * FOLDS + fold
        return np.bincount(level, weights * values)[level] - np.bincount(cell, weights * values)[cell] + 1

    return np.round(elsewhere(outcome.event) / elsewhere(expected), 12)


def verdict(overall: Statistic, within: Statistic, outcome: Outcome, much: float, tried: int) -> str:
    """`shortcut` where the model has a lead, `much` of it is lost within levels, and the loss isn't chance among so
    many columns. `none` where less than half of it is clearly lost, and not much seems to be."""
    lead, lost = replace(overall, value=overall.value - 0.5), overall - within
    if np.isnan(lost.value) or lead.value <= Z * lead.error(outcome):
        return "unclear"
    if lost.value >= much * lead.value:
        return "shortcut" if lost.value > -special.ndtri(LEVEL / tried) * lost.error(outcome) else "unclear"
    kept = Statistic(lead.value / 2 - lost.value, lead.influence / 2 - lost.influence)
    return "none" if kept.value > -special.ndtri(LEVEL) * kept.error(outcome) else "unclear"


def _head(fit: Fit, rows: Indices) -> Vector | None:
    """The weights that make a fit's log risk of its embedding, if it is linear in that, as after a last layer."""
    if isinstance(fit.model, RidgeHead):
        return fit.model.ridge.weights
    width = fit.outputs.embedding.shape[1]
    if not 0 < width <= len(rows) - SPARE_ROWS or (risk := log_risk_of(fit.outputs, rows)) is None:
        return None
    embedding, risk = fit.outputs.embedding[rows].astype(float), risk - risk.mean()
    embedding -= embedding.mean(axis=0)
    weights = np.linalg.lstsq(embedding.T @ embedding, embedding.T @ risk)[0]
    return weights if np.var(risk - embedding @ weights) <= UNEXPLAINED * risk.var() else None


def erased_risks(audited: Audited, levels: Sequence[Indices]) -> Matrix | None:
    """The held-out risks with each of these columns erased, as (columns, rows); None if a head can't be run, or if
    the levels take up all of the embedding's dimensions.

    Erasers read no outcome, so they are fitted to all rows: held-out levels would otherwise stay.
    """
    if audited.rows is None or not audited.fits:
        return None
    risks, is_shared = np.zeros((len(levels), len(audited.rows))), share_axes(audited.fits)
    erasers: list[Eraser] = []
    for number in np.unique(audited.fold):
        fit, own = audited.fits[number], audited.fold == number
        seen = own | (not fit.part.is_apart)
        most = max(len(np.unique(level[seen])) for level in levels)
        if most > fit.outputs.embedding.shape[1] or (weights := _head(fit, audited.rows[seen])) is None:
            return None
        if not (erasers and is_shared):
            erasers = [fit_eraser(fit.outputs.embedding[audited.rows[seen]], level[seen]) for level in levels]
        embedding = fit.outputs.embedding[audited.rows[own]]
        risks[:, own] = [eraser(embedding) @ weights for eraser in erasers]
        if risks[:, own].var(axis=1).min() <= NOTHING_LEFT * np.var(embedding @ weights):
            return None
    return risks


def _erased(audited: Audited, level: Indices) -> dict[str, float]:
    """Beside shuffled copies, since each level costs the embedding a dimension whatever it means."""
    outcome, person = audited.outcome, audited.outcome.units
    first = np.unique(person, return_index=True)[1]
    cells = len(level) * max((fit.outputs.embedding.shape[1] for fit in audited.fits), default=0)
    rng, draws = np.random.default_rng(audited.seed), np.clip(COPIED_CELLS // max(cells, 1), 1, MOST_COPIES)
    copies = [rng.permutation(level[first])[person] for _ in range(draws)]
    if (risks := erased_risks(audited, [level, *copies])) is None:
        return {}
    real, *controls = (fold_concordance(risk, outcome, audited.fold) for risk in risks)
    control = Statistic.mean(controls)
    return named("erased", real.estimate(outcome, 0, 1)) | named("erased_copy", control.estimate(outcome, 0, 1))


def by_levels_alone(embedding: Matrix, level: Indices, outcome: Outcome, penalty: float, seed: int) -> Statistic:
    """A ridge head's concordance in random folds, once the rows of each level have swapped embeddings: what it
    gains by telling the levels apart, since nothing else is left to learn."""
    rng, found, order = np.random.default_rng(seed), [], np.argsort(level, kind="stable")
    for draw in range(int(np.clip(SWAPPED_ROWS // len(level), 1, MOST_SWAPS))):
        fold = outcome_folds(FOLDS, outcome, seed=seed + draw)
        swapped, risk = np.empty_like(embedding), np.zeros(len(level))
        swapped[order] = embedding[np.lexsort((rng.random(len(level)), level))]
        for own in (fold == number for number in np.unique(fold)):
            risk[own] = fit_ridge(swapped, outcome, np.flatnonzero(~own), fold[~own], penalty).log_risk(swapped[own])
        found.append(fold_concordance(risk, outcome, fold))
    return Statistic.mean(found)


def _offered(audited: Audited, level: Indices, overall: float) -> dict[str, object]:
    """Holding the levels out hides a shortcut that the embedding still offers to every other analysis."""
    heads = [fit.model for fit in audited.fits if isinstance(fit.model, RidgeHead)]
    if len(heads) < 2 or not share_axes(audited.fits) or pd.Series(audited.fold).groupby(level).nunique().max() > 1:
        return {}
    embedding, penalty = audited.fits[0].outputs.embedding[audited.rows], min(head.ridge.penalty for head in heads)
    found = by_levels_alone(embedding, level, audited.outcome, penalty, audited.seed)
    value, low, _ = estimate = found.estimate(audited.outcome, 0, 1)
    is_offered = beats_chance(value, low, is_resampled=True) and value - 0.5 >= (overall - 0.5) / 2
    return {**named("swapped", estimate), "offered": is_offered}


def _lines(audited: Audited, risk: Vector, role: str, columns: Sequence[Column]) -> Iterator[dict[str, object]]:
    outcome, fold = audited.outcome, outcome_folds(FOLDS, audited.outcome, seed=audited.seed)
    overall, in_folds = fold_concordance(risk, outcome, audited.fold), within_folds(outcome, fold)
    for column in columns:
        within = supported_concordance(risk, audited.within(level := levels_of(column)))
        # Each fold's scores come from the others' outcomes, which doubles the variance for a column of noise.
        alone = supported_concordance(level_risks(level, outcome, fold), in_folds).inflated(2)
        line: dict[str, object] = {"column": column.name, "role": role, "levels": len(np.unique(level))}
        for name, found in {"concordance": overall, "within": within, "alone": alone}.items():
            line |= named(name, found.estimate(outcome, 0, 1))
        line |= named("lost", (overall - within).estimate(outcome))
        line["verdict"] = verdict(overall, within, outcome, MUCH[role], len(columns))
        line |= {"leans": line["verdict"] == "shortcut", "offered": False}
        # A model that was handed the stage is meant to use it. Only the user knows if the same holds of a hospital.
        if line["leans"] and role == FEATURE and any(column.name in fit.model.taken() for fit in audited.fits[:1]):
            line["verdict"] = "unclear"
        if role == NUISANCE:
            line |= _erased(audited, level) | ({} if line["leans"] else _offered(audited, level, overall.value))
        yield line


def shortcuts(audited: Audited) -> Found:
    """For each nuisance and categorical feature: the concordance overall, within its levels, and of it alone."""
    if (risk := audited.risk) is None:
        return Found()
    categories = [own for each in audited.features if (own := as_categories(each)) and np.ptp(levels_of(own))]
    roles = {NUISANCE: audited.nuisance, FEATURE: nearest_to_risk(categories, risk, MOST_FEATURES)}
    lines = [line for role, columns in roles.items() for line in _lines(audited, risk, role, columns)]
    return Found({Tables.SHORTCUTS: pd.DataFrame(lines)} if lines else {})
