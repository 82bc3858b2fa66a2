"""The score and the rule that decide between the formula and the net, and what is said of them."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from anchormap.arrays import thinned
from anchormap.evaluation.judge import Judge, mean_brier, scored_times
from anchormap.explaining.anchors.outcomes import POOLED_VARIANCE
from anchormap.messages import count
from anchormap.models.model import FORMULA, NET
from anchormap.models.predictions import Predictions

# A journal's table of a page holds about so many.
MOST_COEFFICIENTS = 60
# This many rows give the ambiguity to a few hundredths of itself.
AMBIGUITY_ROWS = 5_000


class Choice(TypedDict):
    """The `model` that won by the `score`, which is "brier" or "concordance". The net's includes what `averaging` its
    folds gains beyond the formula's refit. Its `lead` has a standard `error`, and had to exceed what was `needed`.
    The formula has so many `coefficients`, and of the `inputs` it kept the first number of the second."""

    model: str
    score: str
    net: float
    formula: float
    averaging: float
    lead: float
    error: float
    needed: float
    coefficients: int
    inputs: list[int]
    is_validation: bool


def ambiguity(judge: Judge, members: Sequence[Predictions]) -> float:
    """The variance of the members' risks. It is exactly how far the Brier score of their mean lies below the mean of
    their scores (Krogh and Vedelsby 1995), and takes no outcome. So an ensemble can be judged though every row taught
    some of its members."""
    curves = [each.curves for each in members if each.curves is not None]
    if len(curves) < 2 or not judge.own.event.any():
        return 0.0
    rows, times = thinned(judge.rows, AMBIGUITY_ROWS), scored_times(judge.own)
    variances = np.var([each.survival(rows, times) for each in curves], axis=0).mean(axis=1)
    return float(np.average(variances, weights=judge.outcome.weights[rows]))


def choose(
    judge: Judge,
    net: Predictions,
    formula: Predictions,
    *,
    averaging: float,
    coefficients: int,
    inputs: tuple[int, int],
    is_validation: bool,
) -> Choice:
    """The better score wins, where the net's Brier score is less what `averaging` its folds gains.

    A short formula that keeps half its `inputs` (kept, offered) may be a standard error behind, as in Breiman's rule.
    On validation rows it may be two: one refit stands in for each model there, and the error leaves out their noise.
    """
    own, is_plain = judge.own, coefficients <= MOST_COEFFICIENTS and 2 * inputs[0] >= inputs[1]
    if own.entry is None and net.curves is not None and formula.curves is not None:
        ours, theirs = mean_brier(judge, net.curves), mean_brier(judge, formula.curves)
        score, of_net, lead = "brier", ours.value - averaging, theirs.value - ours.value + averaging
    else:
        ours, theirs = judge.harrell(net), judge.harrell(formula)
        score, of_net, lead, averaging = "concordance", ours.value, ours.value - theirs.value, 0.0
    error = (ours - theirs).inflated(1 if is_validation else POOLED_VARIANCE).error(own)
    needed = is_plain * (1 + is_validation) * error
    return {
        "model": NET if lead > needed else FORMULA,
        "score": score,
        "net": of_net,
        "formula": theirs.value,
        "averaging": averaging,
        "lead": lead,
        "error": error,
        "needed": needed,
        "coefficients": coefficients,
        "inputs": list(inputs),
        "is_validation": is_validation,
    }


def choice_sentence(choice: Choice, formula: str) -> str:
    """One piece of advice, and the figures that gave it. `formula` says what that is."""
    score = "Brier score over the follow-up" if choice["score"] == "brier" else "concordance"
    score += " in the validation rows" * choice["is_validation"]
    better = "lower" if choice["score"] == "brier" else "higher"
    ours, theirs = (f"{value:.4f}" for value in (choice["net"], choice["formula"]))
    margin = f"{better} is better; the difference has a standard error of {choice['error']:.4f}"
    if choice["model"] == FORMULA:
        standing = "about as good as the net" if choice["lead"] > -choice["error"] else "better than the net"
        return f"Use the formula, {formula}. It is {standing}: its {score} is {theirs} against {ours} ({margin})."
    (kept, offered), said = choice["inputs"], f"Use the net. Its {score} is {ours}, against the formula's {theirs}"
    faults = {
        f"has {count(choice['coefficients'], 'coefficient')}": choice["coefficients"] > MOST_COEFFICIENTS,
        f"keeps only {kept:,} of {offered:,} inputs": 2 * kept < offered,
    }
    why = " and ".join(fault for fault, holds in faults.items() if holds)
    return f"{said} ({margin})." + f" The formula {why}, so it is not preferred for being simple." * bool(why)


def choice_method(choice: Choice) -> str:
    score = "Brier score at five quantiles of the event times" if choice["score"] == "brier" else "concordance"
    margin = f" by more than {count(1 + choice['is_validation'], 'standard error')}" * (choice["needed"] > 0)
    where = (
        "on the validation rows, with both refitted without them" if choice["is_validation"] else "in cross-validation"
    )
    averaged = (
        f" The folds' nets are averaged for new rows, so their score was lowered by {choice['averaging']:.4f}: the "
        "variance of their risks (the ambiguity decomposition), less any like gain of the formula's refit on all rows."
    )
    said = f"The net was to be preferred if its {score} was better{margin} {where}."
    if margin and not choice["is_validation"]:
        said += " The variance of that difference was doubled, since the folds share their training rows."
    return said + averaged * (choice["averaging"] > 0)
