"""The regression tree of least squared error, over the questions that it may ask of the features.

The best tree of depth 2 follows from the counts and sums of all pairs of questions, which are two matrix
products. Depth 3 tries each question at the root. No solver is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.tables.columns import Column
from anchormap.tables.encoding import commonest_first
from anchormap.tables.printing import print_cut

MOST_QUESTIONS = 90
Leaf = tuple[tuple[int, bool], ...]
"""The questions on the way to a leaf, each with its answer."""


@dataclass(frozen=True)
class Question:
    """Whether a column is missing, is the `level`, or is at least the `threshold`."""

    column: Column
    level: int | None = None
    threshold: str | None = None

    def answers(self, rows: Indices) -> Mask:
        values = self.column.values[rows]
        if self.threshold is not None:
            return values >= float(self.threshold)
        return np.isnan(values) if self.level is None else values == self.level


def _either(options: Sequence[str]) -> str:
    return " or ".join(options) if len(options) < 3 else f"{', '.join(options[:-1])} or {options[-1]}"


def _condition(asked: Sequence[tuple[Question, bool]], values: Vector) -> str:
    """All that a leaf asks of one column. `values` are those of the rows that give these answers."""
    column, has_gaps = asked[0][0].column, bool(np.isnan(values).any())
    name, left = column.label, np.unique(values[~np.isnan(values)])
    if not len(left):
        return f"{name} is missing"
    ruled_out = [(column.levels or ())[each.level] for each, answer in asked if each.level is not None and not answer]
    lows = [each.threshold for each, answer in asked if each.threshold and answer]
    highs = [each.threshold for each, answer in asked if each.threshold and not answer]
    if column.levels is not None and len(left) <= max(2, len(ruled_out)):
        text = f"{name} = {_either([column.levels[int(at)] for at in left])}"
    elif ruled_out:
        return f"{name} is not {ruled_out[0]}" if len(ruled_out) < 2 else f"({name} is none of {', '.join(ruled_out)})"
    elif not lows and not highs:
        return f"{name} is known"
    elif len(left) == 1 and left[0] == round(left[0]):
        text = f"{name} = {left[0]:.0f}"
    elif lows and highs:
        text = f"{max(lows, key=float)} ≤ {name} < {min(highs, key=float)}"
    else:
        text = f"{name} ≥ {max(lows, key=float)}" if lows else f"{name} < {min(highs, key=float)}"
    text += " or missing" * has_gaps
    return f"({text})" if " or " in text else text


@dataclass(frozen=True)
class Questions:
    """`answers` is (`rows`, questions)."""

    answers: Mask
    asked: Sequence[Question]
    rows: Indices

    def rule(self, leaf: Leaf) -> str:
        """One condition for each feature, in brackets if it has an "or" and others stand beside it."""
        by_column: dict[str, list[tuple[int, bool]]] = {}
        for at, answer in leaf:
            by_column.setdefault(self.asked[at].column.name, []).append((at, bool(answer)))
        conditions = []
        for own in by_column.values():
            meets = np.all([self.answers[:, at] == answer for at, answer in own], axis=0)
            values = self.asked[own[0][0]].column.values[self.rows[meets]]
            conditions.append(_condition([(self.asked[at], answer) for at, answer in own], values))
        if len(conditions) == 1 and conditions[0][0] + conditions[0][-1] == "()":
            return conditions[0][1:-1]
        return " and ".join(conditions) or "all rows"


def _questions_on(column: Column, rows: Indices, most: int) -> list[Question]:
    values = column.values[rows]
    gaps = np.isnan(values)
    asked = [Question(column)] if 0 < gaps.sum() < len(gaps) else []
    distinct = np.unique(values[~gaps])
    if column.levels is not None:
        commonest = commonest_first(values)[: 1 if len(distinct) == 2 and not asked else most]
        return asked + [Question(column, int(level)) for level in commonest]
    if len(distinct) > most + 1:
        cuts = np.quantile(values[~gaps], np.arange(1, most + 1) / (most + 1), method="higher")
        distinct = np.unique([distinct[0], *cuts])
    # The printed threshold is the one that is used, so that a reader can apply the rule.
    return asked + [Question(column, threshold=print_cut(cut, values, side=-1)) for cut in distinct[1:]]


def make_questions(columns: Sequence[Column], rows: Indices) -> Questions:
    """Of two questions that part some rows alike, a tree asks the earlier, so the strongest column should lead."""
    most = int(np.clip(MOST_QUESTIONS // len(columns), 3, 9))
    asked = [question for column in columns for question in _questions_on(column, rows, most)]
    return Questions(np.array([each.answers(rows) for each in asked]).reshape(len(asked), len(rows)).T, asked, rows)


FOLDS = 3


def _fit(totals: Array, least: int) -> Array:
    """What a leaf takes off the sum of squares. One that is too small is out of the question."""
    counts, sums = totals
    return np.where(counts >= least, sums**2 / np.maximum(counts, 1), -np.inf)


def _pair_totals(design: Matrix, y: Vector) -> Array:
    """Counts and sums of the rows that answer yes to each pair of questions. The last question is always yes."""
    return np.stack([design.T @ design, design.T @ (design * y[:, None])])


def _best_split(totals: Array, least: int) -> tuple[Vector, Indices]:
    """For each set of rows, given (counts and sums, sets, questions): its best fit, and the question or -1."""
    whole = totals[..., -1:]
    fits = _fit(totals, least) + _fit((whole - totals), least)
    fits[:, -1] = _fit(whole[..., 0], least) + 1e-12
    best = fits.argmax(axis=1)
    return fits[np.arange(len(fits)), best], np.where(best == fits.shape[1] - 1, -1, best)


def _split(path: Leaf, question: int) -> list[Leaf]:
    return [path] if question < 0 else [(*path, (int(question), answer)) for answer in (False, True)]


def _depth_two(totals: Array, least: int, path: Leaf = ()) -> tuple[float, list[Leaf]]:
    (yes, after_yes), (no, after_no) = _best_split(totals, least), _best_split(totals[:, -1:] - totals, least)
    root = int((yes + no).argmax())
    if not yes[root] + no[root] > yes[-1] + 1e-9:
        return float(yes[-1]), _split(path, after_yes[-1])
    leaves = _split((*path, (root, False)), after_no[root]) + _split((*path, (root, True)), after_yes[root])
    return float(yes[root] + no[root]), leaves


def optimal_trees(answers: Mask, y: Vector, *, least: int) -> list[list[Leaf]]:
    """The best trees of depth at most 1, 2 and 3 whose leaves hold at least `least` rows, as lists of leaves."""
    design, y = np.column_stack([answers, np.ones(len(y))]), y - y.mean()
    totals = _pair_totals(design, y)
    best, deep = fit, shallow = _depth_two(totals, least)
    for root, said in enumerate(answers.T):
        answer = bool(2 * said.sum() <= len(y))
        rows = said == answer
        if rows.sum() >= least:
            part = _pair_totals(design[rows], y[rows])
            sides = {
                answer: _depth_two(part, least, ((root, answer),)),
                not answer: _depth_two(totals - part, least, ((root, not answer),)),
            }
            if (fit := sides[False][0] + sides[True][0]) > best + 1e-9:
                best, deep = fit, sides[False][1] + sides[True][1]
    return [_split((), _best_split(totals[:, -1:], least)[1][0]), shallow, deep]


def leaf_of(answers: Mask, leaves: Sequence[Leaf]) -> Indices:
    numbers = np.zeros(len(answers), int)
    for number, leaf in enumerate(leaves):
        numbers[np.all([answers[:, question] == answer for question, answer in leaf], axis=0)] = number
    return numbers


def cross_validated_tree(answers: Mask, y: Vector, *, seed: int) -> tuple[list[Leaf], float]:
    """The tree of the depth that predicts held-out rows best, and the share of their variance it explains."""
    least, fold = max(5, len(y) // 100), np.random.default_rng(seed).permutation(len(y)) % FOLDS
    errors = np.zeros(3)
    for held in (fold == number for number in range(FOLDS)):
        for depth, leaves in enumerate(optimal_trees(answers[~held], y[~held], least=least)):
            leaf = leaf_of(answers, leaves)
            means = np.bincount(leaf[~held], y[~held]) / np.bincount(leaf[~held])
            errors[depth] += ((y[held] - means[leaf[held]]) ** 2).sum()
    explained = 1 - errors.min() / max(y.var() * len(y), 1e-300)
    return optimal_trees(answers, y, least=least)[int(errors.argmin())], float(explained)
