"""The one choice of the model that the page judges and later commands use, and what a result keeps of its models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anchormap.arrays import Indices, sample
from anchormap.evaluation.judge import Concordance, Judge, beats_chance
from anchormap.explaining.anchors.directions import RankedAnchors
from anchormap.explaining.choice import Choice, ambiguity, choose
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.explained import FittedAnchors, Space
from anchormap.explaining.formula.ladder import Ladder
from anchormap.explaining.study import Study
from anchormap.models.model import FORMULA, NET, NO_MODEL, Answer, FittedModel, mean_of
from anchormap.models.predictions import Predictions, log_risk_of, pool, pool_predictions
from anchormap.models.resampling import Resampled, Role
from anchormap.people import one_row_each
from anchormap.runtime import Runtime
from anchormap.tables.columns import typed_column
from anchormap.tables.encoding import learn_coding
from anchormap.tables.stand_ins import FeatureRows


@dataclass(frozen=True)
class Delivered:
    """The result's `models` by name, each as those of its folds. The page recommends the one to `use`, if any, and
    speaks of the one that is `judged`. Each row's `predictions` are from the whole recipe, the choice included, without
    that row. Later commands take the `default`: a model that the user brought stays theirs, whatever is recommended.
    A head that is judged, and doesn't beat chance, `is_weak`. The `choice` is between our own net and formula."""

    models: dict[str, tuple[FittedModel, ...]]
    use: str
    judged: str
    default: str
    predictions: Predictions
    ordering: Concordance
    is_weak: bool = False
    choice: Choice | None = None

    @property
    def model(self) -> FittedModel:
        return mean_of(self.models[self.judged])

    def has_say(self, *, is_net_withheld: bool) -> bool:
        """Where the net alone fails, the formula still has its say."""
        return self.use != NO_MODEL and not self.is_weak and not (is_net_withheld and self.judged == NET)


def _chosen(study: Study, ladder: Ladder, held_out: Mapping[str, Predictions]) -> tuple[Choice | None, Predictions]:
    """No row chooses the model that it judges. So each fold gets the predictions of the one that the others choose;
    and with a split, both recipes are repeated on the training rows, and judged on the validation rows. The nets that
    were stopped and picked on those rows would look about two standard errors too good there."""
    judge, fitted, cohort, final = study.judge, study.fitted, study.cohort, ladder.final.models[FORMULA]
    names, owners = [coding.name for coding in final.codings], cohort.input.owners
    used = {names[factor.feature] for piece in final.by_period[0] for factor in piece if factor.feature < len(names)}
    # A measure is one input, however many summaries it has.
    kept, offered = (
        len({owners.get(name, name) for name in own}) for own in (used, [each.name for each in cohort.features.columns])
    )
    # A refit on all rows is about the mean of the folds' formulas, unless each fold picks a few inputs of its own.
    refit = ambiguity(judge, ladder.members) if 2 * kept >= offered else 0.0
    on = partial(
        choose,
        averaging=max(0.0, ambiguity(judge, [fit.outputs for fit in fitted.fits]) - refit),
        coefficients=len(final.coefficients),
        inputs=(kept, offered),
        is_validation=not ladder.is_resampled,
    )
    if not ladder.is_resampled:
        judge = replace(judge, among=fitted.lead.part.validating)
    if not judge.own.event.any():
        return None, held_out[FORMULA]
    if not ladder.is_resampled:
        if (net := fitted.trial()) is None:
            return None, held_out[FORMULA]
        rival = held_out[FORMULA]
        if np.isin(judge.rows, ladder.final.taught).any():
            rival = ladder.learner(cohort.patients, cohort.target, fitted.lead.part, Runtime()).predict(cohort.patients)
        choice = on(judge, net, rival)
        return choice, held_out[choice["model"]]
    on, fold = partial(on, net=held_out[NET], formula=held_out[FORMULA]), fitted.fold
    others = (replace(judge, among=judge.among[fold[judge.among] != at]) for at in range(fold.max() + 1))
    picks = [on(each)["model"] if each.own.event.any() else FORMULA for each in others]
    parts = [held_out[name] for name in (picks if len(set(picks)) > 1 else picks[:1])]
    return on(judge), pool_predictions(parts, fold)


def _beats_chance(ordering: Concordance, *, is_resampled: bool) -> bool:
    return beats_chance(ordering["test"] or 0, ordering["test_interval"][0], is_resampled=is_resampled)


def _recommended(judge: Judge, own: Predictions, ladder: Ladder | None, *, is_usable: bool) -> str:
    """A model that the user brought is the one to use only if it orders the rows at least as well as the formula."""
    if ladder is not None:
        formula = ladder.rivals[FORMULA]
        is_behind = not is_usable or judge.harrell(own).value < judge.harrell(formula).value
        if is_behind and _beats_chance(judge.concordance(formula), is_resampled=ladder.is_resampled):
            return FORMULA
    return NET if is_usable else NO_MODEL


def deliver(
    study: Study, of_net: Concordance, ladder: Ladder | None, *, is_brought: bool, is_withheld: bool
) -> Delivered:
    """A model that the user brought, or its head, is the one that is judged. Where there is none to use, it is
    otherwise the formula."""
    net, judge, models = study.fitted.predictions, study.judge, {NET: study.fitted.members}
    if ladder is not None:
        formula = ladder.final.models[FORMULA]
        # Baselines that no held-out row could check, as those of matched sets, give no risks.
        models[FORMULA] = (formula if ladder.rivals[FORMULA].curves else replace(formula, baselines=()),)
    if study.cohort.has_head:
        is_usable = _beats_chance(of_net, is_resampled=len(models[NET]) > 1)
        use = NO_MODEL if is_withheld else _recommended(judge, net, ladder, is_usable=is_usable)
        return Delivered(models, use, NET, NO_MODEL if use == NO_MODEL else NET, net, of_net, not is_usable)
    if ladder is None:
        return Delivered(models, NET, NET, NET, net, of_net)
    if is_brought and log_risk_of(net, np.arange(1)) is not None:
        is_usable = _beats_chance(of_net, is_resampled=False)
        use = NO_MODEL if is_withheld else _recommended(judge, net, ladder, is_usable=is_usable)
        return Delivered(models, use, NET, NET, net, of_net)
    held_out = {NET: net, FORMULA: ladder.rivals[FORMULA]}
    choice, predictions = (None, held_out[FORMULA]) if is_brought else _chosen(study, ladder, held_out)
    name = FORMULA if choice is None else choice["model"]
    ordering = of_net if predictions is net else judge.concordance(predictions, ladder.rivals["linear"])
    if not is_withheld and _beats_chance(ordering, is_resampled=ladder.is_resampled):
        return Delivered(models, name, name, name, predictions, ordering, choice=choice)
    if name != FORMULA:
        predictions, ordering = held_out[FORMULA], judge.concordance(held_out[FORMULA], ladder.rivals["linear"])
    return Delivered(models, NO_MODEL, FORMULA, NO_MODEL, predictions, ordering)


BACKGROUND_ROWS = 5_000


def _background(cohort: Cohort, seed: int) -> Indices:
    """With weights, rows are drawn by them."""
    rows = training if len(training := cohort.rows(Role.TRAIN)) else cohort.order
    rows = rows[cohort.target.known[rows] | (not len(training))]
    rows = one_row_each(rows, cohort.target.person)
    if (outcome := cohort.outcome) is None or outcome.weight is None:
        return sample(rows, BACKGROUND_ROWS, seed=seed)
    shares = np.cumsum(outcome.weight[rows]) / outcome.weight[rows].sum()
    return rows[np.searchsorted(shares, (np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS)]


def keep_fitted(
    cohort: Cohort, fitted: Resampled, ranked: RankedAnchors, delivered: Delivered, seed: int
) -> FittedAnchors:
    spaces, background = (
        tuple(Space(own.center, own.directions, own.eraser) for own in ranked.sets),
        _background(cohort, seed),
    )
    placed = map(Space.placed, spaces, (fit.outputs for fit in fitted.fits))
    columns = {column.name: column for column in (*cohort.features.columns, *filter(None, [cohort.strata]))}
    answers = [
        name
        for name, why in cohort.features.left_out.items()
        if why is Answer.PREDICTION and fitted.predictions.log_risk is not None
    ]
    names = [*answers, *(coding.name for coding in fitted.model.codings)]
    columns |= {name: typed_column(cohort.table, name) for name in names if name not in columns}
    return FittedAnchors(
        cohort.id_column,
        tuple(ranked.names),
        delivered.models,
        spaces,
        tuple(cohort.table.columns),
        None if cohort.strata is None else learn_coding(cohort.strata, cohort.order),
        FeatureRows.of(list(columns.values()), len(cohort.ids)),
        background,
        cohort.input.saved(background),
        times=None if cohort.outcome is None else cohort.outcome.time,
        use=delivered.default,
        item_column=cohort.table.item_column,
        placed=pool(list(placed), fitted.fold if fitted.lead.part.is_apart else None) if len(spaces) > 1 else None,
    )
