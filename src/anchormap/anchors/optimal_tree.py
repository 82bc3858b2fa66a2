"""The regression tree of least squared error over a grid of questions, up to depth 3 (Chen 2023, App. D).

The best tree of depth 2 follows from the counts and sums of all pairs of questions, which are two matrix
products. Depth 3 tries each question at the root. No solver is needed.
"""

from collections.abc import Sequence

import numpy as np

from anchormap.anchors.rules import Leaf
from anchormap.arrays import Array, Indices, Mask, Matrix, Vector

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
