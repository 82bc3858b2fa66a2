"""The simple models that learn from the same rows as the net, and are judged on the same others."""

from dataclasses import dataclass, replace

import numpy as np

from anchormap.arrays import Indices, sample
from anchormap.evaluation.resampling import Folds, Part, Resampled
from anchormap.models.predictions import Predictions, log_risk_of, pool_predictions
from anchormap.regression.selection import TAUGHT_ROWS, Regression, agreed, regress, suggested
from anchormap.survival.outcome import Outcome
from anchormap.tables.ids import id_ranks
from anchormap.tables.split import Role, draw_folds
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.parts import LEAST

CONFIRMING_ROWS, OWN_FOLDS = 60_000, 5
SIMPLE = ("linear", "additive", "formula")


@dataclass(frozen=True)
class Ladder:
    """`final` is the regression to print. `rivals` are the simple models' predictions, each row's from a fit that
    didn't see it. `suggesting` has the terms to test on the `confirming` rows."""

    final: Regression
    rivals: dict[str, Predictions]
    suggesting: Regression
    confirming: Indices
    is_cross_fitted: bool = False


def _folds(cohort: Cohort, outcome: Outcome, known: Indices, seed: int) -> Folds:
    """The nets' own, with the rows that stopped them. Without training rows, the tested ones are cross-validated."""
    folds = cohort.folds
    if len(folds.parts) > 1 or outcome.event[cohort.rows(Role.TRAIN, Role.VALIDATION)].sum() >= LEAST[Role.TRAIN][1]:
        taught = [known[np.isin(known, np.r_[part.training, part.validating])] for part in folds.parts]
    else:
        # More folds would teach no more rows, once half of them fill the sample.
        count = 2 if len(known) >= 2 * TAUGHT_ROWS else OWN_FOLDS
        folds = replace(folds, fold=draw_folds(count, person=id_ranks(cohort.ids), stratum=outcome.event, seed=seed))
        taught = [known[folds.fold[known] != at] for at in range(count)]
    none = known[:0]
    return Folds(
        [Part(sample(rows, TAUGHT_ROWS, seed=seed), none, none, none, at) for at, rows in enumerate(taught)], folds.fold
    )


def make_ladder(cohort: Cohort, nets: Resampled, *, seed: int) -> Ladder | None:
    """Images and classes have none."""
    if (outcome := cohort.outcome) is None or not (columns := cohort.features.columns) or cohort.images is not None:
        return None
    known = cohort.order[outcome.known[cohort.order]]
    risks, folds = (
        [log_risk_of(fit.outputs, np.arange(len(outcome))) for fit in nets.fits],
        _folds(cohort, outcome, known, seed),
    )
    if min(outcome.event[part.training].sum() for part in folds.parts) < 2:
        return None
    parts = [regress(columns, outcome, part.training, risks[part.number % len(risks)]) for part in folds.parts]
    rivals = {name: folds.held_out([part.rival(name) for part in parts], cohort.patients) for name in SIMPLE}
    if len(parts) == 1:
        tested = known[np.isin(known, cohort.tested)]
        return Ladder(parts[0], rivals, parts[0], sample(tested, CONFIRMING_ROWS, seed=seed))
    taught, is_brought = sample(known, TAUGHT_ROWS, seed=seed), len(risks) == 1 and risks[0] is not None
    final = regress(
        columns,
        outcome,
        taught,
        log_risk_of(pool_predictions([fit.outputs for fit in nets.fits], None), np.arange(len(outcome))),
    )
    suggesting = suggested(columns, outcome, taught, risks[0], is_blind=True) if is_brought else agreed(final, parts)
    return Ladder(final, rivals, suggesting, sample(known, CONFIRMING_ROWS, seed=seed), not is_brought)
