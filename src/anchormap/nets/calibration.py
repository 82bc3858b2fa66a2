"""Cox nets' heads rescaled by rows that they didn't learn from, and their baselines.

A net that is stopped early has its rows in a good order long before their risks are far enough apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Matrix, Vector, sample
from anchormap.models.model import Patients
from anchormap.models.resampling import Part
from anchormap.models.weights import Ensemble
from anchormap.nets.embed import log_risks
from anchormap.nets.model import Nets
from anchormap.survival.cox import Block, Design, Efron, baselines, efron
from anchormap.survival.horizons import episodes
from anchormap.survival.outcome import Outcome

# Slopes are thought to lie about this far from 1 beforehand, so that a few events move them little.
SLOPE_SPREAD = 0.5
# A slope of 0 or less would lose or reverse the rows' order. The departures of the periods may vanish.
BOUNDS = np.array([(0.1, 5.0), (0.0, 5.0)])
# This many rows give a slope to about a hundredth.
MOST_ROWS = 20_000


def with_baselines(ensemble: Ensemble, risks: Matrix, outcome: Outcome, strata: int) -> Ensemble:
    """Efron's, from some rows' log `risks` as (rows, periods)."""
    hazards = baselines(risks, outcome, strata, efron, ensemble.periods)
    return replace(ensemble, baseline=hazards[0]) if outcome.stratum is None else replace(ensemble, strata=hazards)


def _block(ensemble: Ensemble, risks: Matrix, outcome: Outcome) -> Block:
    """Episodes' one log risk and their period's departure from it. The offset makes a coefficient its slope less 1."""
    rows, period, own = episodes(outcome, ensemble.periods)
    mean, log_risk = (risks @ ensemble.weights)[rows], risks[rows, period]
    own = own if own.weight is None else replace(own, weight=own.weight / own.weight.mean())
    return Block(np.column_stack([mean, log_risk - mean]), own, offset=log_risk)


def _slopes(held: Sequence[Block], outcome: Outcome) -> Vector:
    """The two that are likeliest. Rows are compared only with those that the same nets answered for."""
    blocks = [each for each in held if each.outcome.event.any()]
    return 1 + Design(blocks, outcome, Efron).lbfgs(SLOPE_SPREAD**-2, BOUNDS - 1) if blocks else np.ones(2)


def _calibrated(
    ensembles: Sequence[Ensemble], risks: Sequence[Matrix], parts: Sequence[Part], outcome: Outcome
) -> list[Ensemble]:
    """A fold is judged by its own rows, so its slopes come from the others'. A split has only its validation rows."""
    held, found = [], []
    for ensemble, own, part in zip(ensembles, risks, parts, strict=True):
        rows = part.view_rows[outcome.known[part.view_rows]] if len(parts) > 1 else part.validating
        rows = sample(rows, MOST_ROWS, seed=0)
        held.append(_block(ensemble, own[rows], outcome.take(rows)))
    for at, (ensemble, own, part) in enumerate(zip(ensembles, risks, parts, strict=True)):
        overall, departures = _slopes([*held[:at], *held[at + 1 :]] or held, outcome)
        mixing = departures * np.eye(len(ensemble.weights)) + (overall - departures) * ensemble.weights
        scaled = replace(
            ensemble, nets=tuple(replace(net, head=(mixing @ net.head).astype(net.head.dtype)) for net in ensemble.nets)
        )
        found.append(with_baselines(scaled, own[part.taught] @ mixing.T, outcome.take(part.taught), outcome.strata))
    return found


def calibrated(models: Sequence[Nets], parts: Sequence[Part], patients: Patients, outcome: Outcome) -> list[Nets]:
    """Each part's model, ready to predict. Its embedding is unchanged, and so are DeepHit's own nets."""

    def of_cause(ensembles: Sequence[Ensemble], cause: Outcome) -> list[Ensemble]:
        risks = [
            log_risks(ensemble, model.inputs(patients), patients.device, np.arange(patients.size))
            for model, ensemble in zip(models, ensembles, strict=True)
        ]
        return _calibrated(ensembles, risks, parts, cause)

    ensembles = [model.ensemble for model in models]
    if ensembles[0].is_cox:
        ensembles = of_cause(ensembles, outcome)
    if others := [each.competing for each in ensembles if each.competing is not None]:
        pairs = zip(ensembles, of_cause(others, outcome.other_causes), strict=True)
        ensembles = [replace(each, competing=competing) for each, competing in pairs]
    return [replace(model, ensemble=ensemble) for model, ensemble in zip(models, ensembles, strict=True)]
