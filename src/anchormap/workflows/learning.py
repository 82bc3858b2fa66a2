"""From evidence to a mapper: the judgement, the nets, the map, and what held-out cards say of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from anchormap.arrays import Matrix, Vector, correlations, sample
from anchormap.geometry.filling import tree_fill
from anchormap.geometry.whitening import AXES, fit_chart
from anchormap.models.weights import Net
from anchormap.ratings.evidence import Evidence, on_cards
from anchormap.ratings.judgement import Design, fit_judgement, held_out_ratings, holdouts, make_design, membership
from anchormap.ratings.preparation import weights
from anchormap.runtime import Runtime
from anchormap.workflows.deck import Deck, Study
from anchormap.workflows.mapper import Mapper, Reader, Scorer

META_AXES = 96
NET_FOLDS = 8
POPULATION_ROWS = 5_000


@dataclass(frozen=True)
class Setting:
    """The rows that a judgement is fitted among: a sample of the table, filled, and the design."""

    population: Matrix
    design: Design


def make_setting(study: Study, *, seed: int) -> Setting:
    scored = np.flatnonzero(~np.isnan(study.z).all(axis=1))
    rows = sample(scored[np.argsort(study.rows.ids[scored], kind="stable")], POPULATION_ROWS, seed=seed)
    population = study.gaussian.fill(study.z[rows])[0]
    reported = (~np.isnan(study.z[study.core])).mean(axis=0)
    return Setting(population, make_design(study.layout.measures, np.cov(population.T), reported))


def card_terms(study: Study, setting: Setting, evidence: Evidence) -> Matrix:
    rows = np.unique(np.concatenate([card.members for card in evidence.cards]))
    averaging = membership(evidence.cards, len(study.z))[:, rows]
    return setting.design.of_cards(averaging, study.gaussian.fill(study.z[rows])[0])


def fit_scorer(study: Study, setting: Setting, evidence: Evidence, *, seed: int) -> Scorer:
    judgement = fit_judgement(setting.design, card_terms(study, setting, evidence), evidence, seed=seed)
    low, high = evidence.scale
    margin = min(0.1 * (high - low), 0.25 * float(evidence.values[:, 0].std()))
    return Scorer(study.layout.measures, study.gaussian, judgement, (low, high, margin))


@dataclass(frozen=True)
class Learned:
    """The mapper, with what the diagnostics need of the core rows."""

    mapper: Mapper
    validation: pd.DataFrame
    inputs: Matrix
    first_rating: Vector
    meta: Matrix
    untaught: Reader
    halves: Matrix
    meta_variance: float


def _reader(nets: Sequence[Net], inputs: Matrix, low: Vector, span: Vector, device: str) -> tuple[Reader, float]:
    """The nets with the leading axes of their meta-features, and the share of variance that those keep."""
    from anchormap.nets.rating_nets import run_rating_nets

    meta = np.vstack([part.astype(np.float32) for part, _ in run_rating_nets(nets, inputs, device)])
    center = meta.mean(axis=0)
    meta -= center
    _, spread, axes = randomized_svd(meta, META_AXES, n_iter=3, random_state=0)
    return Reader(tuple(nets), center, axes.T, low, span), float((spread**2).sum() / np.square(meta).sum(dtype=float))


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


def learn(deck: Deck, evidence: Evidence, setting: Setting, *, is_paper: bool, seed: int, runtime: Runtime) -> Learned:
    from anchormap.nets.rating_nets import RatingLoss, pretrain, teach

    study, device = deck._study, runtime.device
    size, z = len(study.z), study.z[study.core]
    with runtime.stage("judgement"):
        scorer = fit_scorer(study, setting, evidence, seed=seed)
        assessment = scorer.assess(z)
    by_card = evidence
    if evidence.kind != "ratings" and (is_paper or evidence.others):
        by_card = on_cards(evidence, [card for card in deck._cards if card.round == 1], size)
    first = by_card.of_rows(size)[study.core]
    targets = first.copy() if is_paper else np.column_stack([scorer.bounded(assessment.score), first[:, 1:]])
    low = np.nanmin(targets, axis=0)
    span = np.maximum(np.nanmax(targets, axis=0) - low, 1e-12)
    wanted = (targets - low) / span
    if not is_paper:
        # Taught the score alone, which is smooth and noiseless, the nets forget all else and the map thins to
        # a curve. Each group's part of the score keeps rows apart that reach one score in different ways.
        parts = assessment.contributions - assessment.contributions.mean(axis=0)
        wanted = np.column_stack([wanted, 0.5 + 0.45 * parts / max(np.abs(parts).max(), 1e-12)])
    inputs = (tree_fill(z, study.measure_tree)[0] if is_paper else assessment.filled) * weights(scorer.measures)
    with runtime.stage("nets"):
        untaught = pretrain(inputs, seed=seed, runtime=runtime)
        litters = teach(untaught, inputs, [RatingLoss(wanted)] * len(untaught), runtime)
        nets = [net for litter in litters for net in litter.nets]
    with runtime.stage("validation"):
        judged = by_card if is_paper else evidence
        averaging = membership(judged.cards, size)
        if is_paper:
            averaging = averaging[:, study.core]
            folds = min(NET_FOLDS, len(judged.cards))
            fold, _ = holdouts(averaging, folds, seed=seed)
            own = (np.arange(len(untaught[0].nets)) % folds)[:, None] == fold
            loss = RatingLoss(wanted, averaging.T @ own.T.astype(float) > 0)
            outputs = _net_outputs(teach(untaught[:1], inputs, [loss], runtime)[0].nets, inputs, device)
            predicted = low[0] + span[0] * ((averaging @ outputs.T) * own.T).sum(axis=1) / own.sum(axis=0)
        else:
            terms = card_terms(study, setting, evidence)
            predicted = np.clip(
                held_out_ratings(setting.design, terms, averaging, evidence, seed=seed), *evidence.scale
            )
        names = {"card" if judged.cards[0].round else "id": [card.name for card in judged.cards]}
        validation = pd.DataFrame(names | {"rating": judged.values[:, 0], "predicted": predicted})
    with runtime.stage("map"):
        reader, kept = _reader(nets, inputs, low, span, device)
        meta, outputs = reader.read(inputs, device)
        chart = fit_chart(meta)
        score, slopes = outputs[:, 0] if is_paper else targets[:, 0], None
        if is_paper:
            line = np.column_stack([inputs, np.ones(len(inputs))])
            slopes = np.linalg.solve(line.T @ line + np.diag([1.0] * inputs.shape[1] + [0]), line.T @ score)
        turn, tree = _turn(chart.place(meta)[0], score), study.measure_tree if is_paper else None
        mapper = Mapper(scorer, reader, chart, turn, evidence.others, evidence.classes, tree, slopes)
        each = low[0] + span[0] * _net_outputs(nets, inputs, device).reshape(len(litters), -1, len(inputs)).mean(axis=1)
        halves = np.column_stack([each[[0, 3]].mean(axis=0), each[[1, 2]].mean(axis=0)])
        plain, _ = _reader([net for litter in untaught for net in litter.nets], inputs, low[:1], span[:1], device)
    return Learned(mapper, validation, inputs, first[:, 0], meta, plain, halves, kept)
