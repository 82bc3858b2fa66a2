"""From evidence to a fitted map: the judgement, the nets, the map, and what held-out cards say of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix, Vector, correlations
from anchormap.forks import beside
from anchormap.geometry.whitening import AXES, fit_chart
from anchormap.messages import InputError
from anchormap.models.weights import Net
from anchormap.ratings.evidence import Evidence, on_cards
from anchormap.ratings.panel import Panel, fit_panel
from anchormap.ratings.scorer import Population, held_out_by_fit
from anchormap.runtime import Runtime
from anchormap.workflows.organizing.deck import Deck
from anchormap.workflows.organizing.fitted_map import FittedMap, MetaFeatures
from anchormap.workflows.organizing.paper_method import PaperMethod, held_out_by_nets
from anchormap.workflows.organizing.settings import Learning
from anchormap.workflows.organizing.targets import NetTargets, first_outputs, score_targets

if TYPE_CHECKING:
    from anchormap.nets.rating_nets import NetGroup


@dataclass(frozen=True)
class Learned:
    """The fitted map, with what the diagnostics need of the core rows."""

    fitted: FittedMap
    validation: pd.DataFrame
    inputs: Matrix
    first_rating: Vector
    meta: Matrix
    untaught: tuple[Net, ...]
    untaught_layers: Matrix
    halves: Matrix
    meta_variance: float
    panel: Panel


def _first_layers(nets: Sequence[Net], inputs: Matrix, device: str) -> Matrix:
    from anchormap.nets.rating_nets import run_rating_nets

    return np.vstack([part.astype(np.float32) for part, _ in run_rating_nets(nets, inputs, device)])


def _turn(coordinates: Matrix, score: Vector) -> Matrix:
    """The signs and order of the axes under which the score rises along the first."""
    along = np.zeros(AXES)
    along[: coordinates.shape[1]] = correlations(coordinates, score[:, None])[:, 0]
    first = int(np.abs(along).argmax())
    return np.diag(np.where(along < 0, -1.0, 1.0))[:, [first, *(axis for axis in range(AXES) if axis != first)]]


def _halves(groups: Sequence["NetGroup"], targets: NetTargets, device: str) -> Matrix:
    """The mean outputs of two independent halves of the nets, as (rows, 2)."""
    means = [first_outputs(group.nets, targets.inputs, device).mean(axis=0) for group in groups]
    return targets.low[0] + targets.span[0] * np.column_stack([means[0] + means[3], means[1] + means[2]]) / 2


def _validation(judged: Evidence, predicted: Vector) -> pd.DataFrame:
    names = {
        "card" if all(card.round for card in judged.cards) else "id": np.array(
            [card.name for card in judged.cards], object
        )
    }
    return pd.DataFrame(names | {"rating": judged.values[:, 0], "predicted": predicted})


def _judge(population: Population, evidence: Evidence, holds_out: bool, seed: int) -> tuple[Panel, Vector]:
    """The panel, and what it predicts for each card when that is held out."""
    panel = fit_panel(population, evidence, seed=seed)
    if not (holds_out and evidence.cards):
        return panel, np.empty(0)
    return panel, held_out_by_fit(population, evidence, seed=seed, vetoes=panel.scorer.judgement.vetoes)


def learn(deck: Deck, evidence: Evidence, population: Population, settings: Learning, runtime: Runtime) -> Learned:
    prepared, seed, device, by_card = deck.prepared, settings.seed, runtime.device, evidence
    paper = PaperMethod(prepared.measure_tree) if settings.method == "paper" else None
    if paper and evidence.outcome is not None and not evidence.outcome.is_plain:
        raise InputError(
            "--method paper averages rows on cards, which can't allow for --entry, --weights or --strata. "
            "Leave --method out."
        )
    if paper and not evidence.cards:
        raise InputError("--method paper learns from ratings, and --group-weights alone has none. Leave --method out.")
    if evidence.kind != "ratings" and (paper or evidence.others):
        by_card = on_cards(evidence, [card for card in deck.card_list if card.round == 1], len(prepared.z))
    with runtime.stage("judgement"):
        judged = beside(lambda: _judge(population, evidence, paper is None, seed))
        # Loading torch and scikit-learn takes about as long as judging does.
        from anchormap.geometry.axes import leading_axes
        from anchormap.nets.rating_nets import RatingLoss, pretrain, teach

        panel, predicted = judged()
        scorer, first = panel.scorer, by_card.of_rows(len(prepared.z))[prepared.core]
        targets = (paper.targets if paper else score_targets)(prepared.z[prepared.core], scorer, first)
        inputs = targets.inputs
    with runtime.stage("nets"):
        untaught = pretrain(inputs, seed=seed, runtime=runtime)
        groups = teach(untaught, inputs, [RatingLoss(targets.wanted)] * len(untaught), runtime)
    with runtime.stage("validation"):
        if paper:
            validation = _validation(by_card, held_out_by_nets(prepared, by_card, targets, untaught[0], seed, runtime))
        else:
            validation = _validation(evidence, predicted)
    with runtime.stage("map"):
        nets, plain = (tuple(net for group in each for net in group.nets) for each in (groups, untaught))
        center, axes, kept = leading_axes(_first_layers(nets, inputs, device))
        meta_features = MetaFeatures(nets, center, axes, targets.low, targets.span)
        meta, outputs = meta_features.read(inputs, device)
        chart, score = fit_chart(meta), (outputs if paper else targets.values)[:, 0]
        turn, paper = _turn(chart.place(meta)[0], score), paper.fitted_to(inputs, score) if paper else None
        fitted = FittedMap(scorer, meta_features, chart, turn, evidence.others, evidence.classes, paper)
        layers, halves = _first_layers(plain, inputs, device), _halves(groups, targets, device)
    return Learned(fitted, validation, inputs, first[:, 0], meta, plain, layers, halves, kept, panel)
