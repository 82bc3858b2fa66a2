"""One model against another, or against chance, on the same rows."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from scipy import special

from anchormap.evaluation.judge import Judge
from anchormap.models.predictions import Predictions
from anchormap.survival.at_horizon import AtHorizon
from anchormap.survival.curves import event_free
from anchormap.survival.estimates import Estimate, Statistic, named

# The times at which curves are scored, as shares of the events. The last tenth rests on few rows.
SCORED_AT = (0.1, 0.3, 0.5, 0.7, 0.9)


def beats_chance(concordance: float, low: float, *, is_resampled: bool) -> bool:
    """Each fold's model learned from the other folds' outcomes. Where there is nothing to learn, that doubles the
    variance of what they show together, and an interval doesn't know it."""
    return bool(concordance - (concordance - low) * (np.sqrt(2) if is_resampled else 1) > 0.5)


def lead(judge: Judge, ours: Predictions, theirs: Predictions) -> Estimate:
    """How much lower our Brier score is, over the follow-up. A concordance can't see effects that change with time,
    nor risks that are off, so it decides only where there is no such score."""
    own = judge.own
    if own.entry is not None or ours.curves is None or theirs.curves is None:
        return (judge.harrell(ours) - judge.harrell(theirs)).estimate(own)
    times, gains = np.quantile(own.time[own.event], SCORED_AT, method="lower"), []
    for time in times:
        at = AtHorizon(own, time)
        first, second = (
            at.brier(1 - each.survival(judge.rows, np.array([time]))[:, 0]) for each in (ours.curves, theirs.curves)
        )
        gains.append(second - first)
    return Statistic(fmean(each.value for each in gains), np.mean([each.influence for each in gains], axis=0)).estimate(
        own
    )


def is_clearly_better(judge: Judge, ours: Predictions, theirs: Predictions) -> bool:
    return bool(judge.own.event.any() and lead(judge, ours, theirs)[1] > 0)


def added_measures(
    judge: Judge, without: Predictions, found: Predictions, horizons: Sequence[float]
) -> Iterator[dict[str, object]]:
    """What a model gains over a smaller one. Net benefit is at the risk of the whole cohort, where a model can
    help most."""
    own = judge.own

    def line(measure: str, first: Statistic, second: Statistic, **more: float) -> dict[str, object]:
        gain = second - first
        p_value = 2 * special.ndtr(-abs(gain.value) / error) if (error := gain.error(own)) > 0 else 1.0
        figures = {"without": first.value, "with": second.value, **named("gain", gain.estimate(own))}
        return {"measure": measure, **more, **figures, "p_value": p_value}

    yield line("concordance", judge.harrell(without), judge.harrell(found))
    if own.entry is not None or without.curves is None or found.curves is None:
        return
    for horizon in sorted(horizons):
        at, risk = AtHorizon(own, horizon), 1 - float(event_free(own).at(horizon))
        risks = [1 - each.survival(judge.rows, np.array([horizon]))[:, 0] for each in (without.curves, found.curves)]
        null = at.brier(risk)
        yield line("scaled_brier", *((null - at.brier(each)) / null for each in risks), horizon=horizon)
        benefit = np.where(at.cases, 1, -risk / max(1 - risk, 1e-9))
        yield line(
            "net_benefit", *(at.mean(benefit * (each >= risk)) for each in risks), horizon=horizon, threshold=risk
        )
