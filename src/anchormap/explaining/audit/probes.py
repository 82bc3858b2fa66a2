"""Three answers for each column: whether the embedding encodes it, the risk uses it, and the outcome follows it.

Each has a figure, a share from 0 to 1 that is corrected for chance. One Holm adjustment covers every "yes" of the
table, and a "no" takes an interval that rules out a share that would matter.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.mixture import principal_components
from anchormap.explaining.audit.audited import Audited
from anchormap.explaining.study import Found
from anchormap.models.resampling import share_axes
from anchormap.people import count_people, one_row_each
from anchormap.survival.cox import Likelihood
from anchormap.survival.estimates import LEVEL, around, holm
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import MAX_NUMERIC_LEVELS, Column

QUESTIONS = ("encoded", "used", "prognostic")
# A "no" rules out these shares. The last is that of a hazard ratio of 1.3 for each standard deviation.
RULED_OUT = {"encoded": 0.05, "used": 0.05, "prognostic": 1 - np.exp(-(np.log(1.3) ** 2))}
# A net's risk is an exact function of its inputs, so even the faintest trace of one passes a test.
LEAST_USED = 0.01
# With so many people a share is known to about 0.02.
MOST_PEOPLE = 5_000
# These bound the time. A probe reads a wider embedding's leading axes, and rarer levels are pooled.
MOST_AXES, MOST_LEVELS, MOST_COLUMNS, MOST_TERMS = 256, 200, 500, 2_000
# A level needs about so many people, or events, before a test's large-sample distribution holds.
PER_LEVEL = 5
# Fewer people, or spare degrees of freedom, give no error that can be trusted.
LEAST_PEOPLE = 20
PENALTIES = (1e-3, 1e-2, 0.1, 1.0, 10.0)


class Share(NamedTuple):
    """A figure with its 95% interval. `reach` is the most that it could be, for the purpose of a "no"."""

    share: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan
    reach: float = np.nan


def normal_scores(values: Vector) -> Vector:
    return special.ndtri(stats.rankdata(values) / (len(values) + 1))


def coded(column: Column, rows: Indices, *, most: int, degree: int) -> Matrix:
    """(rows, terms) for rows without gaps: indicators of the `most` commonest levels, with the rest pooled, or powers
    of a number's normal scores, so that neither its unit nor an outlier counts."""
    distinct, level, sizes = np.unique(column.values[rows], return_inverse=True, return_counts=True)
    if column.levels is None and len(distinct) > MAX_NUMERIC_LEVELS:
        return normal_scores(level)[:, None] ** np.arange(1, degree + 1)
    most = int(np.clip(most, 2, MOST_LEVELS))
    place = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.eye(min(most, len(distinct)))[np.minimum(place, most - 1)[level]]


def orthonormal(x: Matrix) -> Matrix:
    """A basis of the centred columns' span."""
    x = x - x.mean(axis=0)
    squares, axes = np.linalg.eigh(x.T @ x)
    return x @ (axes[:, squares > 1e-7] / np.sqrt(squares[squares > 1e-7]))


class Probe:
    """Ridge regressions on one embedding's standardised dimensions, each row predicted from all the others."""

    def __init__(self, embedding: Matrix) -> None:
        x = (embedding - embedding.mean(axis=0)) / np.maximum(embedding.std(axis=0), 1e-12)
        squares, axes = np.linalg.eigh(x.T @ x)
        self.scores = x @ axes
        self.shrinkage = 1 / (squares.clip(0) + len(x) * np.array(PENALTIES)[:, None])
        self.leverage = 1 / len(x) + self.shrinkage @ (self.scores**2).T

    def errors(self, y: Matrix) -> Matrix:
        """(2, rows): the leave-one-out squared errors of the mean, and of the best of the penalties."""
        y = y - y.mean(axis=0)
        along = self.scores.T @ y
        errors = np.array([((y - self.scores @ (each[:, None] * along)) ** 2).sum(axis=1) for each in self.shrinkage])
        errors /= (1 - self.leverage) ** 2
        return np.array([(y**2).sum(axis=1) / (1 - 1 / len(y)) ** 2, errors[errors.sum(axis=1).argmin()]])


def _held_out_share(errors: Matrix, terms: int) -> Share:
    """A probe's R². Any two rows help to predict each other, which under chance doubles its variance. A column of
    many levels spreads what is known of it over as many terms, and its "no" takes a narrower interval."""
    if errors.shape[1] < LEAST_PEOPLE or (total := errors[0].sum()) < 1e-9:
        return Share()
    left = errors[1].sum() / total
    error = max(np.sqrt(2) * np.linalg.norm(errors[1] - left * errors[0]) / total, 1e-12)
    share, low, high = np.clip(around(1 - left, error), 0, 1)
    return Share(share, low, high, special.ndtr((left - 1) / error), high * np.sqrt(max(terms - 1, 1)))


Space = tuple[Indices, Matrix, Mask]
"""Some rows, their embedding in one set of axes, and which of them its model didn't learn from."""


def encoded(columns: Sequence[Column], spaces: Sequence[Space]) -> list[Share]:
    """A probe may learn from any row of a space, and is judged on the held-out ones."""
    errors, terms = [[np.empty((2, 0))] for _ in columns], np.ones(len(columns), int)
    by_gaps = sorted(range(len(columns)), key=lambda at: columns[at].known.tobytes())
    for rows, embedding, is_judged in spaces:
        embedding, probed = embedding.astype(float), np.zeros(len(rows), bool)
        if embedding.shape[1] > MOST_AXES and np.ptp(embedding, axis=0).any():
            embedding = principal_components(embedding, MOST_AXES)
        for at in by_gaps:
            if (known := columns[at].known[rows]).sum() < LEAST_PEOPLE:
                continue
            if not np.array_equal(known, probed):
                probe, probed = Probe(embedding[known]), known
            y = coded(columns[at], rows[known], most=known.sum() // PER_LEVEL, degree=1)
            errors[at].append(probe.errors(y)[:, is_judged[known]])
            terms[at] = max(terms[at], y.shape[1])
    return [_held_out_share(np.hstack(own), width) for own, width in zip(errors, terms, strict=True)]


def _terms(column: Column, rows: Indices) -> Matrix:
    """A gap is a level of its own, which a model may use."""
    if not (known := column.known[rows]).any():
        return np.empty((len(rows), 0))
    present = coded(column, rows[known], most=known.sum() // PER_LEVEL, degree=3)
    x = np.zeros((len(rows), present.shape[1] + 1))
    x[known, :-1], x[:, -1] = present, ~known
    return orthonormal(x)


def _unique_share(y: Vector, residual: Vector, own: Vector, terms: int, spare: int, tolerance: float) -> Share:
    """The share of y that is `own`, which only one column's terms fit. Its interval is taken on the scale of its
    root, where the error hardly depends on the share. Only the `tolerance` of a column is not told by the others."""
    total, noise = y @ y, max(residual @ residual / spare, 1e-12)
    raw, chance = max(own @ own / total, 1e-12), noise / total
    error = np.linalg.norm(own**2 + 2 * own * residual - raw * y**2) / total / (2 * np.sqrt(raw))
    ends = np.clip(around(np.sqrt(raw), max(error, np.sqrt(chance)))[1:], 0, None) ** 2 - (terms - 1) * chance
    share, low, high = np.clip([raw - terms * chance, *ends], 0, 1)
    return Share(share, low, high, special.fdtrc(terms, spare, raw / terms / chance), max(high, chance) / tolerance)


def used(columns: Sequence[Column], rows: Indices, risk: Vector, fold: Indices) -> list[Share]:
    """What each column adds to an additive regression of the risk on all the others and the fold, with its F-test.

    One that the others wholly tell, as sites tell the cancer, has no figure."""
    blocks, shares = [], [Share()] * len(columns)
    centred = risk[rows] - pd.Series(risk[rows]).groupby(fold[rows]).transform("mean").to_numpy()
    for column in (*columns, Column("fold", "fold", fold.astype(float), ())):
        blocks.append(_terms(column, rows))
        if sum(block.shape[1] for block in blocks) > min(len(rows) - LEAST_PEOPLE, MOST_TERMS):
            return shares
    if not centred.std() > 1e-9 or not (x := np.hstack(blocks)).size:
        return shares
    y = normal_scores(centred)
    y -= y.mean()
    y -= blocks[-1] @ (blocks[-1].T @ y)
    # The faint ridge lets columns repeat each other: what they share is then left to neither.
    inverse = linalg.inv((gram := x.T @ x) + 1e-8 * np.eye(x.shape[1]))
    beta, edges = inverse @ (x.T @ y), np.cumsum([0, *(block.shape[1] for block in blocks)])
    residual, spare = y - x @ beta, len(y) - 1 - np.linalg.matrix_rank(gram, 1e-7, hermitian=True)
    for at in range(len(columns)):
        place = slice(edges[at], edges[at + 1])
        inflation, axes = np.linalg.eigh(inverse[place, place])
        if (is_free := inflation < 1e4).any():
            free = axes[:, is_free]
            own = x @ (inverse[:, place] @ (free @ (free.T @ beta[place] / inflation[is_free])))
            shares[at] = _unique_share(y, residual, own, is_free.sum(), spare, (1 / inflation).mean())
    return shares


def prognostic(column: Column, outcome: Outcome) -> Share:
    """Cox's score test of the column alone, and 1 - exp(-λ / events) for its noncentrality λ.

    The likelihood's variance fails for weights and repeated people, and the robust one for small levels without
    events. So the smaller statistic counts."""
    outcome = outcome.take(rows := np.flatnonzero(column.known))
    if (events := outcome.events) < 2 * PER_LEVEL:
        return Share()
    x = orthonormal(coded(column, rows, most=min(events // PER_LEVEL, MOST_LEVELS // 4), degree=2))
    null = Likelihood(np.zeros(len(rows)), outcome)
    information, axes = np.linalg.eigh(null.information(x))
    scale = outcome.weights[outcome.event].mean()
    if not (is_compared := information > 1e-9 * scale).any():
        return Share()
    scores = null.scores(x @ axes[:, is_compared])
    score, terms = scores.sum(axis=0), is_compared.sum()
    robust = score @ np.linalg.pinv(scores.T @ scores, hermitian=True) @ score
    statistic = min((score**2 / information[is_compared]).sum() / scale, robust)
    # Where even λ = 0 makes so small a statistic unlikely, the interval would be empty; the median stands in for it.
    ends = [(statistic, 0.975), (max(statistic, special.chdtri(terms, 0.5)), 0.025)]
    bounds = [special.chndtrinc(at, terms, tail) if special.chdtr(terms, at) > tail else 0 for at, tail in ends]
    share, low, high = 1 - np.exp(-np.array([max(statistic - terms, 0), *bounds]) / events)
    return Share(share, low, high, special.chdtrc(terms, statistic), high)


def _spaces(audited: Audited, rows: Indices) -> Iterator[Space]:
    assert audited.rows is not None
    is_shared = share_axes(audited.fits)
    for number, fit in enumerate(audited.fits[:1] if is_shared else audited.fits):
        is_judged = (audited.fold[rows] == number) | is_shared
        taken = is_judged | (not fit.part.is_apart)
        yield rows[taken], fit.outputs.embedding[audited.rows[rows[taken]]], is_judged[taken]


def answers(shares: dict[str, list[Share]]) -> dict[str, Array]:
    """The table's columns for each question."""
    figures = np.array([shares[question] for question in QUESTIONS], float).transpose(2, 0, 1)
    share, low, high, p, reach = figures
    p[~np.isnan(p)] = holm(p[~np.isnan(p)])
    floor = np.array([LEAST_USED * (question == "used") for question in QUESTIONS])[:, None]
    bar = np.array([RULED_OUT[question] for question in QUESTIONS])[:, None]
    is_yes = (p <= LEVEL) & (share >= floor)
    is_no = ((low == 0) & (reach < bar)) | (reach < floor)
    # The risk comes from the embedding, so what it uses is there, whether or not a linear probe can read it.
    is_no[0] &= ~is_yes[1]
    said = np.select([is_yes, is_no], ["yes", "no"], "unclear").astype(object)
    ends = {"": said, "_share": share, "_share_low": low, "_share_high": high, "_p": p}
    return {question + end: own[at] for at, question in enumerate(QUESTIONS) for end, own in ends.items()}


def probe_columns(audited: Audited) -> Found:
    """The model is asked about one row of each person. The outcome is asked about all, as its design requires."""
    roles = {"nuisance": audited.nuisance, "group": audited.groups, "feature": audited.features}
    by_name: dict[str, tuple[str, Column]] = {}
    for role, own in roles.items():
        for column in own:
            by_name.setdefault(column.name, (role, column))
    if not (listed := list(by_name.values())[:MOST_COLUMNS]):
        return Found()
    columns, outcome = [column for _, column in listed], audited.outcome
    rows = sample(one_row_each(np.arange(len(outcome)), outcome.person), MOST_PEOPLE, seed=audited.seed)
    unknown = [Share()] * len(columns)
    shares = {
        "encoded": encoded(columns, list(_spaces(audited, rows))) if audited.fits else unknown,
        "used": unknown if audited.risk is None else used(columns, rows, audited.risk, audited.fold),
        "prognostic": [prognostic(column, outcome) for column in columns],
    }
    about = {
        "column": [column.name for column in columns],
        "role": [role for role, _ in listed],
        "rows": [count_people(column.known, outcome.person) for column in columns],
    }
    return Found({Tables.PROBES: pd.DataFrame(about | answers(shares))})
