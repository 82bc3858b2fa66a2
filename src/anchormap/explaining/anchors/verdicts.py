"""How far to trust each anchor.

Small p-values of features prove nothing here, since a projection is a function of the features even in an
untrained net. A verdict rests on observed outcomes, and on finding the anchor again, under resampling and in other
nets. Embeddings of different nets share no axes, so anchors are only ever compared through their projections.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import scipy
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector, correlations, sample
from anchormap.explaining.anchors.matching import reliability_apart, spearman_brown
from anchormap.explaining.anchors.mixture import WIDE, principal_components, quick_labels, why_no_clusters
from anchormap.explaining.anchors.projection import AnchorSet, project
from anchormap.explaining.anchors.subtypes import MOST_AXES, TIED, subtype_members
from anchormap.explaining.settings import ClusterSettings
from anchormap.models.resampling import Fit, share_axes
from anchormap.runtime import Runtime
from anchormap.survival.estimates import LEVEL, holm
from anchormap.tables.columns import Column

RESAMPLED = 0.9
# The second ensemble saw the same batches and stopped on the same rows, so it agrees more readily than
# a fresh run would. Its bar is halfway from 0.9 to 1.
SECOND = 0.95
SAME = 0.95
ONE_FINDING = 0.9
# The square of that, rounded: the share of an anchor's variance above which it only repeats the risk score.
JUST_RISK = 0.8
# Users try their groups one run after another, so even a lone group is judged as one of this many.
LEAST_TRIED = 5
REPLICATE_ROWS = 2_000
# A correlation over fewer rows is mostly chance.
LEAST_COMPARED = 20


class Doubt(StrEnum):
    """Why an anchor that has a signal is not supported."""

    HAND_PICKED = "hand_picked"
    UNCHECKED = "unchecked"
    NO_TREND = "no_trend"
    NOT_REPEATED = "not_repeated"
    SHORT = "short"
    WITHHELD = "withheld"


def _twins(names: Sequence[str], table: Matrix, sign: int) -> list[str | None]:
    """For each anchor, the first earlier one whose projections are nearly the same, or nearly opposite."""
    earlier = np.tril(sign * table >= SAME, -1)
    return [names[row.argmax()] if row.any() else None for row in earlier]


def _adjusted(p_values: pd.Series, adjust: Callable[[Vector], Vector]) -> pd.Series:
    known = p_values.dropna()
    return pd.Series(adjust(known.to_numpy(float)) if len(known) else [], known.index, float).reindex(p_values.index)


def _doubts(anchors: pd.DataFrame) -> Array:
    """The first check that each anchor fails. One that could not be resampled fails that."""
    has_trend = anchors["trend_p"] <= LEVEL
    if "own_hazard_ratio" in anchors:
        # Members whose hazard is raised early and lowered late have no one side for the trend to agree with.
        ends = anchors.reindex(columns=["own_hazard_ratio_low", "own_hazard_ratio_high"]).to_numpy(float)
        is_either = (ends[:, 0] < 1) & (ends[:, 1] > 1)
        has_trend &= is_either | ~((anchors["hazard_ratio"] - 1) * (anchors["own_hazard_ratio"] - 1) < 0)
    fails = {
        # No test allows for a search by eye.
        Doubt.HAND_PICKED: anchors.reindex(columns=["is_hand_picked"])["is_hand_picked"].eq(1),
        Doubt.UNCHECKED: anchors["resampled"].isna(),
        Doubt.NO_TREND: ~has_trend,
        Doubt.NOT_REPEATED: (anchors["resampled"] < RESAMPLED) | (anchors["second_ensemble"] < SECOND),
        # Resampling keeps the accidents of a random set of rows, and only its short length gives it away.
        Doubt.SHORT: _adjusted(anchors["length_p"], scipy.stats.false_discovery_control) > LEVEL,
    }
    return np.select(list(fails.values()), [doubt.value for doubt in fails], "").astype(object)


def verdict_table(anchors: pd.DataFrame, viewed: Matrix, found: Matrix) -> pd.DataFrame:
    """The anchors with their verdicts. A signal rests on the members' `own_p` where there is one, else on `trend_p`.

    Supported anchors along one axis, either way, share the number of their `finding`. So do all that only repeat the
    risk, whose opposite ends need not lie along one axis.
    """
    anchors = anchors.assign(
        trend_p=_adjusted(anchors["trend_p"], holm),
        own_p=_adjusted(anchors["own_p"], partial(holm, tried=LEAST_TRIED)),
        resampled=found[0],
        second_ensemble=found[1],
    )
    has_signal, doubts = (anchors["own_p"].fillna(anchors["trend_p"]) <= LEVEL).to_numpy(), _doubts(anchors)
    verdict = np.select([~has_signal, doubts != ""], ["no_signal", "unstable"], "supported").astype(object)
    table, supported = correlations(np.nan_to_num(viewed), np.nan_to_num(viewed)), verdict == "supported"
    # A coin flip's anchor lies along the axis of risk too, but the two say nothing of each other.
    is_idle = ~has_signal & anchors["own_p"].notna().to_numpy()
    table[is_idle] = table[:, is_idle] = 0
    is_risk = anchors["risk_share"].to_numpy(float) >= JUST_RISK
    are_one = (np.abs(table) >= ONE_FINDING) | np.outer(is_risk, is_risk)
    axes = connected_components(are_one[np.ix_(supported, supported)])[1]
    return anchors.drop(columns="is_hand_picked", errors="ignore").assign(
        verdict=verdict,
        same_as=np.array(_twins(list(anchors["anchor"]), table, 1), object),
        opposite_of=np.array(_twins(list(anchors["anchor"]), table, -1), object),
        finding=pd.Series(axes + 1, np.flatnonzero(supported), "Int64"),
        doubt=np.where(verdict == "unstable", doubts, np.array(None)),
    )


def withhold(anchors: pd.DataFrame) -> pd.DataFrame:
    """The table with nothing supported, for a run whose warnings undo its findings."""
    anchors, is_supported = anchors.copy(), anchors["verdict"] == "supported"
    anchors.loc[is_supported, ["verdict", "doubt", "finding"]] = ["unstable", Doubt.WITHHELD.value, pd.NA]
    return anchors


def match(projections: Matrix, others: Matrix) -> tuple[Indices, Vector]:
    """Each anchor's partner among the others, one to one, and their correlation; -1 and 0 without one."""
    table = correlations(np.nan_to_num(projections), np.nan_to_num(others))
    own, theirs = linear_sum_assignment(table, maximize=True)
    partner, correlation = np.full(len(table), -1), np.zeros(len(table))
    partner[own], correlation[own] = theirs, table[own, theirs]
    return partner, correlation


def in_order(projections: Matrix, partner: Indices) -> Matrix:
    """The partners' columns, with zeros for -1."""
    return np.pad(projections, ((0, 0), (0, 1)))[:, partner]


def agreement(projections: Matrix, others: Matrix) -> Vector:
    """The correlation of each column with its own among the others."""
    return correlations(np.nan_to_num(projections), np.nan_to_num(others)).diagonal()


def reliability(projections: Sequence[Matrix]) -> Vector:
    """How each anchor's mean projection over several embeddings would correlate with that over as many others, by
    Spearman and Brown's formula."""
    alike = np.mean([agreement(*pair) for pair in combinations(projections, 2)], axis=0)
    return spearman_brown(alike, len(projections))


def memberships(labels: Indices) -> Mask:
    """(clusters, rows); a row labelled -1 is in none."""
    return np.arange(labels.max() + 1)[:, None] == labels


@dataclass(frozen=True)
class Labeller:
    """Finds k clusters afresh, in the way that the first were found."""

    clusterer: object
    mixture: str
    k: int
    seed: int

    def reduced(self, embedding: Matrix) -> Matrix:
        """All that a Gaussian mixture reads of a wide embedding, so that resamples need not reduce it again."""
        is_reduced = self.k and self.mixture in ("gaussian", TIED) and embedding.shape[1] > WIDE
        return (
            principal_components(embedding, MOST_AXES) if is_reduced and not why_no_clusters(embedding) else embedding
        )

    def members(self, points: Matrix) -> Mask:
        if self.mixture == TIED and not why_no_clusters(points):
            return subtype_members(points, k=self.k, seed=self.seed)
        labels = quick_labels(points, clusterer=self.clusterer, mixture=self.mixture, k=self.k, seed=self.seed)
        return memberships(labels)


@dataclass(frozen=True)
class Replicate:
    """One embedding of the anchor rows, and of the rows on which projections are compared. Clusters are sought in the
    `reduced` anchor rows, if those are given."""

    anchors: Matrix
    compared: Matrix
    reduced: Matrix | None = None

    def projections(self, members: Mask) -> Matrix:
        """Along the anchors of these (anchors, anchor rows) memberships."""
        center = self.anchors.mean(axis=0)
        directions = members @ (self.anchors - center) / np.maximum(members.sum(axis=1), 1)[:, None]
        return project(self.compared, directions, center=center)

    def recurrence(self, projections: Matrix, is_cluster: Mask, concepts: Mask, labeller: Labeller) -> Vector:
        """How well each anchor's projections correlate with its like here. Clusters are found afresh, and
        `concepts` has the other anchors' memberships."""
        found = np.zeros(len(is_cluster))
        if is_cluster.any():
            afresh = self.projections(labeller.members(self.anchors if self.reduced is None else self.reduced))
            found[is_cluster] = match(projections[:, is_cluster], afresh)[1]
        found[~is_cluster] = agreement(projections[:, ~is_cluster], self.projections(concepts))
        return found


def resampled_recurrence(
    replicate: Replicate, projections: Matrix, is_cluster: Mask, concepts: Mask, labeller: Labeller, seed: list[int]
) -> Vector:
    """The same, for one bootstrap sample of the anchor rows."""
    rows = np.random.default_rng(seed).integers(len(replicate.anchors), size=len(replicate.anchors))
    assert replicate.reduced is not None
    resampled = Replicate(replicate.anchors[rows], replicate.compared, replicate.reduced[rows])
    return resampled.recurrence(projections, is_cluster, concepts[:, rows], labeller)


def compared_rows(fits: Sequence[Fit], *, seed: int) -> Indices:
    """The rows on which projections are set side by side. No outcome is read, so any fold's nets may place them."""
    return sample(np.concatenate([fit.part.view_rows for fit in fits]), REPLICATE_ROWS, seed=seed)


def replicate(fit: Fit, compared: Indices, *, seed: int) -> tuple[Indices, Replicate]:
    """The anchor rows used, with their places and the compared rows' in the explained embedding."""
    rows, embedding = sample(fit.part.anchor_rows, REPLICATE_ROWS, seed=seed), fit.outputs.embedding
    return rows, Replicate(embedding[rows].astype(float), embedding[compared].astype(float))


def resampled(
    first: Replicate,
    projections: Matrix,
    is_cluster: Mask,
    concepts: Mask,
    label: Labeller,
    runtime: Runtime,
    *,
    seed: int,
    share: slice = slice(None),
) -> list[Vector]:
    """Each anchor's correlation with itself in this `share` of the bootstrap samples of the anchor rows."""
    draws, first = range(runtime.effort.resamples)[share], replace(first, reduced=label.reduced(first.anchors))
    tasks = [(first, projections, is_cluster, concepts, label, [seed, number]) for number in draws]
    return runtime.map("Resampling", resampled_recurrence, tasks)


def recurrences(
    fits: Sequence[Fit],
    sets: Sequence[AnchorSet],
    mixture: str | None,
    settings: ClusterSettings,
    runtime: Runtime,
    *,
    held_out: Matrix,
    columns: Sequence[Column],
) -> Matrix:
    """(2, anchors): correlations under resampling and in other nets; NaN where that can't be tried.

    With one split, the other nets are the next best. Folds share the resamples, and are each other's other nets. Every
    figure of an anchor pools them, and new rows get their mean projection, so it is that mean which must come back.
    Folds that share no rows are compared by their `held_out` projections and the features' `columns`.
    """
    anchors, seed = sets[0].anchors, settings.seed
    found, is_cluster = np.full((2, len(anchors)), np.nan), np.array([each.kind == "cluster" for each in anchors], bool)
    if not anchors:
        return found
    label = Labeller(settings.clusterer, mixture or "auto", int(is_cluster.sum()), seed)
    compared, again, by_fold = compared_rows(fits, seed=seed), [], []
    for at, (fit, own) in enumerate(zip(fits, sets, strict=True)):
        # In many dimensions a row's own noise is much of its projection on a direction that it helped to make.
        is_own = fit.part.is_apart or (mixture == TIED and len(fit.part.view_rows) >= LEAST_COMPARED)
        rows, first = replicate(fit, compared_rows([fit], seed=seed) if is_own else compared, seed=seed)
        named = [np.isin(rows, anchor.members) for anchor in own.anchors if anchor.kind != "cluster"]
        projections = own.project(first.compared)
        question = (projections, is_cluster, np.array(named, bool).reshape(-1, len(rows)), label)
        again += resampled(first, *question, runtime, seed=seed, share=slice(at, None, len(fits)))
        by_fold.append(projections)
    found[0] = np.median(again, axis=0)
    if fit.part.is_apart:
        found[1] = reliability_apart(fits, sets, held_out, columns)
    elif not share_axes(fits):
        found[1] = reliability(by_fold)
    elif (second := fit.outputs.second) is not None:
        found[1] = Replicate(second(rows), second(compared)).recurrence(*question)
    # Outside examples aren't anchor rows, so they can't be resampled with them.
    found[:, [anchor.examples > 0 for anchor in anchors]] = np.nan
    return found
