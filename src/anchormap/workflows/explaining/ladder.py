"""The net beside simple models that learned from the same rows, all judged on the same others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Matrix, Vector, sample
from anchormap.models.evaluation import mean_concordance
from anchormap.models.predictions import Predictions, cox_curves, log_risk_of, pool_predictions
from anchormap.regression.evidence import model_evidence
from anchormap.regression.formula import Formula
from anchormap.regression.pieces import Term, feature_values, make_features
from anchormap.regression.simple_models import MOST_FEATURES, screened, simple_models
from anchormap.regression.terms import Catalogue, Suggestion, make_catalogue, suggest
from anchormap.survival.at_horizon import AtHorizon
from anchormap.survival.cox import baselines, fit_linear_cox
from anchormap.survival.estimates import NO_ESTIMATE, named
from anchormap.survival.outcome import Outcome
from anchormap.tables.columns import Column
from anchormap.tables.encoding import Coding, encode, learn_coding
from anchormap.tables.ids import id_ranks
from anchormap.tables.split import Role, draw_folds
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.parts import LEAST
from anchormap.workflows.explaining.training import Fit

TAUGHT_ROWS, CONFIRMING_ROWS, OWN_FOLDS = 30_000, 60_000, 5
SIMPLE = ("linear", "additive", "formula")


@dataclass(frozen=True)
class Regression:
    """The screened features of every row, and the terms and models that the `taught` rows give."""

    columns: Sequence[Column]
    codings: Sequence[Coding]
    values: Matrix
    catalogue: Catalogue
    taught: Indices
    suggestions: Sequence[Suggestion]
    models: dict[str, Formula]

    @cached_property
    def typical(self) -> Matrix:
        """One row."""
        return np.array([[feature.typical for feature in self.catalogue.features]], float)


def regress(
    cohort: Cohort, taught: Indices, log_risk: Vector | None, seed: int, *, is_blind: bool = False
) -> Regression:
    """If it `is_blind`, the rows' outcomes stay unseen: only the model suggests, and nothing is fitted."""
    outcome, taught = cohort.outcome, sample(taught, TAUGHT_ROWS, seed=seed)
    assert outcome is not None
    own, columns = (
        outcome.take(taught),
        screened(cohort.features.columns, taught, outcome, log_risk if is_blind else None),
    )
    codings = [learn_coding(column, taught) for column in columns]
    values = feature_values(codings, columns)
    catalogue, model = make_catalogue(make_features(codings, values[taught])), None
    if log_risk is not None:
        model = model_evidence(
            [*catalogue.additive, *catalogue.interactions], values[taught], log_risk[taught], own.event.sum()
        )
    suggestions = suggest(catalogue, None if is_blind else (values[taught], own), model)
    models = {} if is_blind else simple_models(codings, catalogue, suggestions, values[taught], own, outcome.strata)
    return Regression(columns, codings, values, catalogue, taught, suggestions, models)


@dataclass(frozen=True)
class Ladder:
    """`final` is the regression to print. `rivals` are the simple models' predictions, each row's from a fit that
    didn't see it. `suggesting` has the terms to test on the `confirming` rows."""

    final: Regression
    rivals: dict[str, Predictions]
    suggesting: Regression
    confirming: Indices
    is_cross_fitted: bool = False


def _agreed(final: Regression, parts: Sequence[Regression]) -> Regression:
    """With folds no row is left over. So a term must be suggested in most folds, and is then tested in any shape
    and as one of all that could have been."""

    def named(regression: Regression, term: Term) -> tuple[str, frozenset[str]]:
        return term.kind, frozenset(regression.codings[at].name for at in term.features)

    votes = Counter(named(part, each.term) for part in parts for each in part.suggestions)
    kept = [
        replace(each, direction=None) for each in final.suggestions if 2 * votes[named(final, each.term)] > len(parts)
    ]
    return replace(final, suggestions=kept)


def _wide_line(cohort: Cohort, outcome: Outcome, taught: Indices) -> Predictions:
    """Past the screened features, a ridge on them all is the stronger line."""
    columns, own = cohort.features.columns, outcome.take(taught)
    inputs = encode([learn_coding(column, taught) for column in columns], columns)
    beta = fit_linear_cox(inputs[taught], own, ridge=1 + inputs.shape[1] ** 2 / own.event.sum()).astype(inputs.dtype)
    log_risk = (inputs @ beta).astype(float)
    log_risk -= log_risk[taught].mean()
    hazards = () if outcome.competing.any() else baselines(log_risk[taught], own, outcome.strata)
    return Predictions(log_risk=log_risk, curves=cox_curves(log_risk, hazards, outcome.stratum))


def _rivals(cohort: Cohort, outcome: Outcome, parts: Sequence[Regression], fold: Indices) -> dict[str, Predictions]:
    found = {name: [part.models[name].predict(part.values, outcome.stratum) for part in parts] for name in SIMPLE}
    if len(cohort.features.columns) > MOST_FEATURES:
        found["linear"] = [_wide_line(cohort, outcome, part.taught) for part in parts]
    return {name: pool_predictions(own, fold) for name, own in found.items()}


def make_ladder(cohort: Cohort, fits: Sequence[Fit], *, seed: int) -> Ladder | None:
    """Images and classes have none. Without training rows, the simple models are cross-validated on the tested."""
    if (outcome := cohort.outcome) is None or not cohort.features.columns or cohort.images is not None:
        return None
    known, everyone = cohort.order[outcome.known[cohort.order]], np.arange(len(outcome))
    risks, tested = [log_risk_of(fit.outputs, everyone) for fit in fits], known[np.isin(known, cohort.tested)]
    taught, fold = known[~np.isin(known, tested)], cohort.fold
    if len(fits) == 1 and outcome.event[taught].sum() >= LEAST[Role.TRAIN][1]:
        final = regress(cohort, taught, risks[0], seed)
        return Ladder(final, _rivals(cohort, outcome, [final], fold), final, sample(tested, CONFIRMING_ROWS, seed=seed))
    if len(fits) == 1:
        # More folds would teach no more rows, once half of them fill the sample.
        folds = 2 if len(known) >= 2 * TAUGHT_ROWS else OWN_FOLDS
        fold = draw_folds(folds, person=id_ranks(cohort.ids), stratum=outcome.event, seed=seed)
    if min(outcome.event[known[fold[known] != at]].sum() for at in range(fold.max() + 1)) < 2:
        return None
    parts = [regress(cohort, known[fold[known] != at], risks[at % len(fits)], seed) for at in range(fold.max() + 1)]
    is_brought = len(fits) == 1 and risks[0] is not None
    final = regress(cohort, known, risks[0] if len(fits) == 1 else np.array(risks).mean(axis=0), seed)
    suggesting = regress(cohort, known, risks[0], seed, is_blind=True) if is_brought else _agreed(final, parts)
    rivals = _rivals(cohort, outcome, parts, fold)
    return Ladder(final, rivals, suggesting, sample(known, CONFIRMING_ROWS, seed=seed), not is_brought)


def models_table(
    ladder: Ladder, net: Predictions, cohort: Cohort, horizon: float, *, is_absolute: bool
) -> pd.DataFrame:
    """Harrell's concordance, within folds, and the Brier score. `net_gain` is paired."""
    assert cohort.outcome is not None
    rows = cohort.tested[cohort.outcome.known[cohort.tested]]
    outcome, lines, statistics = cohort.outcome.take(rows), [], {}
    at = AtHorizon(outcome, horizon) if outcome.entry is None else None
    models = {
        name: own for name, own in (ladder.rivals | {"net": net}).items() if log_risk_of(own, rows[:1]) is not None
    }
    for name, own in models.items():
        statistics[name] = mean_concordance(np.asarray(log_risk_of(own, rows)), outcome, cohort.fold[rows])
    for name, own in models.items():
        brier = np.nan
        if at is not None and own.curves is not None and (is_absolute or name != "net"):
            brier = at.brier(1 - own.curves.survival(rows, np.array([horizon]))[:, 0]).value
        gain = (statistics["net"] - statistics[name]).estimate(outcome) if "net" in statistics else NO_ESTIMATE
        over = (statistics[name] - statistics["linear"]).estimate(outcome)
        figures = named("concordance", statistics[name].estimate(outcome, 0, 1)) | {"brier": brier}
        lines.append({"model": name} | figures | named("net_gain", gain) | named("over_linear", over))
    return pd.DataFrame(lines)
