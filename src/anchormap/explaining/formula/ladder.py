"""The simple models, which learn from the same rows as the net and are judged on the same others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anchormap.arrays import Indices, sample
from anchormap.explaining.cohort import Cohort
from anchormap.explaining.formula.plan import Plan, Planned
from anchormap.explaining.formula.selection import TAUGHT_ROWS, Regression, regress
from anchormap.models.model import FORMULA, Patients
from anchormap.models.predictions import Predictions, pool_predictions
from anchormap.models.resampling import Learner, Part
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Outcome, Target
from anchormap.tables.columns import Column

SIMPLE = ("linear", "additive", FORMULA)


@dataclass(frozen=True)
class Ladder:
    """`final` is the regression to deliver. `rivals` are the simple models' predictions, each row's from a fit that
    didn't see it, and `without` the formula's with no markers. Terms are tested on the `confirming` rows. The
    `learner` fits the same recipe to other rows, and the `members` are its folds' predictions of every row."""

    final: Regression
    rivals: dict[str, Predictions]
    without: Predictions | None
    confirming: Indices
    folds: int
    learner: Learner[Regression]
    members: list[Predictions]

    @property
    def is_resampled(self) -> bool:
        return self.folds > 1


def learn_formula(
    patients: Patients, outcome: Target, part: Part, runtime: Runtime, *, plan: Plan, imputations: int
) -> Regression:
    assert isinstance(outcome, Outcome)
    return regress(
        list(patients.columns.values()), outcome, sample(part.training, TAUGHT_ROWS, seed=0), plan, imputations
    )


def make_ladder(cohort: Cohort, planned: Planned, runtime: Runtime) -> Ladder | None:
    """Images and classes have none."""
    if (outcome := cohort.outcome) is None or not cohort.features.columns or not cohort.input.is_tabular:
        return None
    known, patients, plan = cohort.order[outcome.known[cohort.order]], cohort.patients, planned.plan
    folds = cohort.folds.for_regression(outcome, cohort.ids, cohort.order, effort := runtime.effort)
    if len(folds.parts) == 1 and len(training := cohort.folds.parts[0].training) >= TAUGHT_ROWS:
        # The other rows fill its sample, and a formula that never saw the validation rows is judged there as it is.
        folds = replace(folds, parts=[replace(folds.parts[0], training=training)])
    if min(outcome.event[part.training].sum() for part in folds.parts) < 2:
        return None
    is_resampled = len(folds.parts) > 1
    learner = partial(
        learn_formula, plan=plan, imputations=effort.fold_imputations if is_resampled else effort.imputations
    )
    fitted = folds.fit(learner, patients, outcome, runtime, share="threads")
    regressions = [fit.model for fit in fitted.fits if isinstance(fit.model, Regression)]
    rivals = {
        name: pool_predictions([each.models[name].predict(patients) for each in regressions], folds.fold)
        for name in SIMPLE[:2]
    }

    def of_some(is_kept: Callable[[Column], bool]) -> Predictions:
        kept = {name: own for name, own in patients.columns.items() if is_kept(own)}
        smaller = replace(plan, terms=tuple(term for term in plan.terms if term[1] <= set(kept)))
        others = replace(patients, columns=kept)
        return folds.fit(partial(learner, plan=smaller), others, outcome, runtime, share="threads").predictions

    without = of_some(lambda column: column.name not in planned.markers) if planned.markers else None
    parts = {name: kept for name, kept in cohort.input.smaller.items() if any(map(kept, cohort.features.columns))}
    rivals = {name: of_some(is_kept) for name, is_kept in parts.items()} | rivals
    whole, rows = (
        replace(folds.parts[0], training=known),
        known if is_resampled else known[np.isin(known, cohort.tested)],
    )
    final = (
        learner(patients, outcome, whole, runtime, imputations=effort.imputations) if is_resampled else regressions[0]
    )
    return Ladder(
        final,
        rivals | {FORMULA: fitted.predictions},
        without,
        sample(rows, TAUGHT_ROWS, seed=0),
        len(folds.parts),
        partial(learner, imputations=effort.fold_imputations),
        [fit.outputs for fit in fitted.fits],
    )
