"""From evidence to a mapper: the judgement, the nets, the map, and what held-out cards say of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from anchormap.arrays import Matrix, Vector, correlations, sample
from anchormap.geometry.filling import tree_fill
from anchormap.geometry.whitening import AXES, fit_chart
from anchormap.models.weights import Net
from anchormap.ratings.cards import standard_groups
from anchormap.ratings.evidence import Evidence, on_cards
from anchormap.ratings.judgement import Design, fit_judgement, held_out_ratings, holdouts, make_design, membership
from anchormap.ratings.preparation import weights
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import Deck, PreparedTable
from anchormap.workflows.organizing.fitted_map import FittedMap, MetaFeatures, Scorer

META_AXES = 96
NET_FOLDS = 8
POPULATION_ROWS = 5_000


@dataclass(frozen=True)
class Population:
    """The rows that a judgement is fitted among: a sample of the table, filled, and the design."""

    population: Matrix
    design: Design


def make_population(study: PreparedTable, *, seed: int) -> Population:
    scored = np.flatnonzero(~np.isnan(study.z).all(axis=1))
    rows = sample(scored[np.argsort(study.rows.ids[scored], kind="stable")], POPULATION_ROWS, seed=seed)
    population = study.gaussian.fill(study.z[rows])[0]
    reported = (~np.isnan(study.z[study.core])).mean(axis=0)
    return Population(population, make_design(study.layout.measures, np.cov(population.T), reported))


def card_terms(study: PreparedTable, setting: Population, evidence: Evidence) -> Matrix:
    rows = np.unique(np.concatenate([card.members for card in evidence.cards]))
    averaging = membership(evidence.cards, len(study.z))[:, rows]
    shown = standard_groups(study.z, study.layout.measures)[rows] if evidence.kind == "ratings" else None
    return setting.design.of_cards(averaging, study.gaussian.fill(study.z[rows])[0], shown)


def fit_scorer(study: PreparedTable, setting: Population, evidence: Evidence, *, seed: int) -> Scorer:
    judgement = fit_judgement(setting.design, card_terms(study, setting, evidence), evidence, seed=seed)
    low, high = evidence.scale
    margin = min(0.1 * (high - low), 0.25 * float(evidence.values[:, 0].std()))
    return Scorer(study.layout.measures, study.gaussian, judgement, (low, high, margin))


@dataclass(frozen=True)
class Learned:
    """The mapper, with what the diagnostics need of the core rows."""

    mapper: FittedMap
    validation: pd.DataFrame
    inputs: Matrix
    first_rating: Vector
    meta: Matrix
    untaught: MetaFeatures
    halves: Matrix
    meta_variance: float


def _reader(
    groups: Sequence[Any], inputs: Matrix, low: Vector, span: Vector, device: str
) -> tuple[MetaFeatures, float]:
    """The nets with the leading axes of their meta-features, and the share of variance that those keep."""
    from anchormap.nets.rating_nets import run_rating_nets

    nets = [net for group in groups for net in group.nets]
    meta = np.vstack([part.astype(np.float32) for part, _ in run_rating_nets(nets, inputs, device)])
    center = meta.mean(axis=0)
    meta -= center
    _, spread, axes = randomized_svd(meta, META_AXES, n_iter=3, random_state=0)
    return MetaFeatures(tuple(nets), center, axes.T, low, span), float(
        (spread**2).sum() / np.square(meta).sum(dtype=float)
    )


def _turn(coordinates: Matrix, score: Vector) -> Matrix:
    """The signs and order of the axes under which the score rises along the first."""
    along = np.zeros(AXES)
    along[: coordinates.shape[1]] = correlations(coordinates, score[:, None])[:, 0]
    first = int(np.abs(along).argmax())
    return np.diag(np.where(along < 0, -1.0, 1.0))[:, [first, *(axis for axis in range(AXES) if axis != first)]]


def _net_outputs(nets: Sequence[Net], inputs: Matrix, device: str) -> Matrix:
    """Each net's first output, as (nets, rows)."""
    from anchormap.nets.rating_nets import run_rating_nets

    return np.hstack([outputs[:, 0] for _, outputs in run_rating_nets(nets, inputs, device)])


@dataclass(frozen=True)
class NetTargets:
    """What the nets are taught on the core rows. `wanted` is `targets` on [0, 1], and perhaps more outputs."""

    inputs: Matrix
    targets: Matrix
    low: Vector
    span: Vector
    wanted: Matrix


def _lesson(study: PreparedTable, scorer: Scorer, first: Matrix, is_paper: bool) -> NetTargets:
    """The paper's nets learn the rows' `first` ratings, and ours the linear fit's scores."""
    z = study.z[study.core]
    assessment = scorer.assess(z)
    targets = first if is_paper else np.column_stack([scorer.bounded(assessment.score), first[:, 1:]])
    low = np.nanmin(targets, axis=0)
    span = np.maximum(np.nanmax(targets, axis=0) - low, 1e-12)
    wanted = (targets - low) / span
    if not is_paper:
        # Taught the score alone, which is smooth and noiseless, the nets forget all else and the map thins to
        # a curve. Each group's part of the score keeps rows apart that reach one score in different ways.
        parts = assessment.contributions - assessment.contributions.mean(axis=0)
        wanted = np.column_stack([wanted, 0.5 + 0.45 * parts / max(np.abs(parts).max(), 1e-12)])
    filled = tree_fill(z, study.measure_tree)[0] if is_paper else assessment.filled
    return NetTargets(filled * weights(scorer.measures), targets, low, span, wanted)


def _held_out_by_nets(
    study: PreparedTable, evidence: Evidence, lesson: NetTargets, group: Any, seed: int, runtime: Runtime
) -> Vector:
    """Each card's mean output from the nets of one group that never learned from its rows."""
    from anchormap.nets.rating_nets import RatingLoss, teach

    averaging, folds = membership(evidence.cards, len(study.z))[:, study.core], min(NET_FOLDS, len(evidence.cards))
    is_held = holdouts(averaging, folds, seed=seed)[0][:, None] == np.arange(len(group.nets)) % folds
    loss = RatingLoss(lesson.wanted, averaging.T @ is_held.astype(float) > 0)
    outputs = _net_outputs(teach([group], lesson.inputs, [loss], runtime)[0].nets, lesson.inputs, runtime.device)
    return lesson.low[0] + lesson.span[0] * ((averaging @ outputs.T) * is_held).sum(axis=1) / is_held.sum(axis=1)


def _held_out_by_fit(study: PreparedTable, setting: Population, evidence: Evidence, seed: int) -> Vector:
    terms, averaging = card_terms(study, setting, evidence), membership(evidence.cards, len(study.z))
    return np.clip(held_out_ratings(setting.design, terms, averaging, evidence, seed=seed), *evidence.scale)


def _nearest_line(inputs: Matrix, score: Vector) -> Vector:
    line = np.column_stack([inputs, np.ones(len(inputs))])
    return np.linalg.solve(line.T @ line + np.diag([1.0] * inputs.shape[1] + [0]), line.T @ score)


def _halves(groups: Sequence[Any], lesson: NetTargets, device: str) -> Matrix:
    """The mean outputs of two independent halves of the nets, as (rows, 2)."""
    means = [_net_outputs(group.nets, lesson.inputs, device).mean(axis=0) for group in groups]
    return lesson.low[0] + lesson.span[0] * np.column_stack([means[0] + means[3], means[1] + means[2]]) / 2


def learn(
    deck: Deck, evidence: Evidence, setting: Population, *, is_paper: bool, seed: int, runtime: Runtime
) -> Learned:
    from anchormap.nets.rating_nets import RatingLoss, pretrain, teach

    study, device, by_card = deck.prepared, runtime.device, evidence
    if evidence.kind != "ratings" and (is_paper or evidence.others):
        by_card = on_cards(evidence, [card for card in deck.card_list if card.round == 1], len(study.z))
    with runtime.stage("judgement"):
        scorer, first = fit_scorer(study, setting, evidence, seed=seed), by_card.of_rows(len(study.z))[study.core]
        lesson = _lesson(study, scorer, first, is_paper)
    with runtime.stage("nets"):
        untaught = pretrain(lesson.inputs, seed=seed, runtime=runtime)
        groups = teach(untaught, lesson.inputs, [RatingLoss(lesson.wanted)] * len(untaught), runtime)
    with runtime.stage("validation"):
        if is_paper:
            judged, predicted = by_card, _held_out_by_nets(study, by_card, lesson, untaught[0], seed, runtime)
        else:
            judged, predicted = evidence, _held_out_by_fit(study, setting, evidence, seed)
        names = {"card" if judged.cards[0].round else "id": [card.name for card in judged.cards]}
        validation = pd.DataFrame(names | {"rating": judged.values[:, 0], "predicted": predicted})
    with runtime.stage("map"):
        reader, kept = _reader(groups, lesson.inputs, lesson.low, lesson.span, device)
        meta, outputs = reader.read(lesson.inputs, device)
        chart, score = fit_chart(meta), (outputs if is_paper else lesson.targets)[:, 0]
        papers = (study.measure_tree, _nearest_line(lesson.inputs, score)) if is_paper else (None, None)
        mapper = FittedMap(
            scorer, reader, chart, _turn(chart.place(meta)[0], score), evidence.others, evidence.classes, *papers
        )
        plain, _ = _reader(untaught, lesson.inputs, lesson.low[:1], lesson.span[:1], device)
    return Learned(mapper, validation, lesson.inputs, first[:, 0], meta, plain, _halves(groups, lesson, device), kept)
