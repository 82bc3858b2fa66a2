"""The model itself: its concordance beside a linear Cox model's, its Brier score and its calibration."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Indices, Mask, Vector, sample
from anchormap.messages import Notice
from anchormap.models.model import Outputs
from anchormap.survival.accuracy import jackknife
from anchormap.survival.antolini import antolini
from anchormap.survival.concordance import harrell, pair_counts
from anchormap.survival.cox import fit_linear_cox
from anchormap.tables.encoding import encode, learn_coding
from anchormap.tables.outcome import Outcome
from anchormap.tables.split import Role
from anchormap.workflows.cohort import LEAST, Cohort
from anchormap.workflows.fitting import Fit
from anchormap.workflows.prognosis import ClassView, Prognosis

LINEAR_FOLDS = 5
LINEAR_ROWS = 200_000


def _linear_risk(cohort: Cohort, outcome: Outcome, fit: Fit, tested: Indices, seed: int) -> Vector:
    """A linear Cox model's log risk for every tested row, from the net's own training rows.

    Without training rows, it is cross-validated on the tested ones. The ridge is slight unless there are
    many inputs for each event.
    """
    training, columns = fit.part.training, cohort.features.columns
    splits = [(training, tested)]
    if outcome.event[training].sum() < LEAST[Role.TRAIN][1]:
        fold = np.random.default_rng(seed).permutation(len(tested)) % LINEAR_FOLDS
        splits = [(tested[fold != number], tested[fold == number]) for number in range(LINEAR_FOLDS)]
    probe = fit.outputs.probe if fit.codings else None
    inputs = probe.inputs if probe else encode([learn_coding(column, splits[0][0]) for column in columns], columns)
    risk = np.zeros(len(inputs))
    for taught, held in splits:
        taught = sample(taught, LINEAR_ROWS, seed=seed)
        ridge = 1 + inputs.shape[1] ** 2 / max(outcome.event[taught].sum(), 1)
        beta = fit_linear_cox(inputs[taught], outcome.time[taught], outcome.event[taught], ridge=ridge)
        risk[held] = (inputs[held] - inputs[taught].mean(axis=0)) @ beta.astype(inputs.dtype)
    return risk


def _by_risk(risk: Vector, outcome: Outcome, rows: Indices) -> float:
    return float(harrell(risk[None, rows], outcome.time[rows], outcome.event[rows])[0])


def _by_curves(outputs: Outputs, outcome: Outcome, rows: Indices) -> float:
    curves = outputs.curves
    assert curves is not None
    return antolini(
        lambda own, at: curves.survival(rows[own], np.array([at]))[:, 0],
        curves.times,
        outcome.time[rows],
        outcome.event[rows],
    )


def _by_classes(view: ClassView, rows: Indices) -> float:
    """The mean over classes of the area under the ROC curve, for that class against the rest."""
    assert view.probabilities is not None
    areas = []
    for at, chances in enumerate(view.probabilities[rows].T):
        own = view.classes.values[rows] == at
        higher, tied, pairs = pair_counts(chances[None], (~own).astype(int), own)
        areas += [(higher[0] + tied[0] / 2) / pairs] if pairs else []
    return float(np.mean(areas or [0.5]))


def _measure(outputs: Outputs, view: Prognosis | ClassView) -> tuple[str, Callable[[Indices], float]] | None:
    if isinstance(view, ClassView):
        return None if view.probabilities is None else ("auc", partial(_by_classes, view))
    if outputs.log_risk is not None:
        return "harrell", partial(_by_risk, outputs.log_risk, view.outcome)
    return None if outputs.curves is None else ("antolini", partial(_by_curves, outputs, view.outcome))


def concordance(cohort: Cohort, fits: Sequence[Fit], view: Prognosis | ClassView, *, seed: int) -> dict[str, Any]:
    """On the test rows, with 95% intervals. With folds it is the folds' mean: two nets' risks don't compare."""
    if not (measures := [measure for fit in fits if (measure := _measure(fit.outputs, view))]):
        return {"test": None, "kind": None}
    tested = cohort.rows(Role.ANCHOR, Role.VIEW)
    tested = tested[cohort.target.known[tested]]
    owns = [np.ones(len(tested), bool)] if len(fits) == 1 else [np.isin(tested, fit.part.view_rows) for fit in fits]
    rivals = []
    if (outcome := cohort.outcome) and cohort.features.columns and cohort.images is None:
        rivals = [
            partial(_by_risk, _linear_risk(cohort, outcome, fit, tested[own], seed), outcome)
            for fit, own in zip(fits, owns, strict=True)
        ]

    def statistics(kept: Mask) -> Vector:
        ours = np.mean([measure(tested[own & kept]) for (_, measure), own in zip(measures, owns, strict=True)])
        theirs = [rival(tested[own & kept]) for rival, own in zip(rivals, owns, strict=False)]
        return np.array([ours, np.mean(theirs), ours - np.mean(theirs)] if theirs else [ours])

    kind = measures[0][0]
    groups = 50 if kind != "antolini" and len(tested) <= 20_000 else 10
    people = pd.factorize(cohort.ids[tested], sort=len(tested) <= 20_000)[0]
    figures = jackknife(statistics, np.random.default_rng(seed).permutation(people.max() + 1)[people] % groups)
    summary = {"kind": kind, "rows": len(tested)}
    for name, (value, low, high) in zip(("test", "linear", "gain"), figures.T.tolist(), strict=False):
        summary |= {name: value, f"{name}_interval": [max(low, -1.0 * (name == "gain")), min(high, 1.0)]}
    return summary


def model_notices(figures: dict[str, Any], verdicts: Sequence[str]) -> list[Notice]:
    """Without predictions, the anchors alone must show that something was learned."""
    ending = "The anchors below describe the net's accidents, not the outcome."
    if figures["test"] is None:
        message = f"The outcome changes along none of the anchors: the embedding shows no sign of knowing it. {ending}"
        return [Notice("no_signal", message)] if set(verdicts) == {"no_signal"} else []
    low, high = figures["test_interval"]
    if low <= 0.5:
        hint = " It is below chance: is the sign of the risk the wrong way round?" * (high < 0.5)
        return [
            Notice(
                "no_signal", f"The net has learned nothing: it orders test rows no better than chance.{hint} {ending}"
            )
        ]
    if "gain" in figures and figures["gain_interval"][0] <= 0:
        message = (
            f"The net is not clearly better than a linear Cox model on the same rows ({figures['test']:.3f} against "
            f"{figures['linear']:.3f}). The simpler model may say as much."
        )
        return [Notice("no_gain", message)]
    return []
