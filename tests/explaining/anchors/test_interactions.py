import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from anchormap.explaining.anchors.interactions import Hybrids, credit, islands, pair_strengths
from anchormap.explaining.anchors.trees import cross_validated_tree, leaf_of, make_questions, optimal_trees
from anchormap.tables.columns import Column


def error(answers, y, leaves):
    leaf = leaf_of(answers, leaves)
    return sum(y[leaf == each].var() * (leaf == each).sum() for each in range(len(leaves)))


def brute_force(answers, y, depth, least):
    splits = [said for said in answers.T if depth and least <= said.sum() <= len(y) - least]
    deeper = [sum(brute_force(answers[rows], y[rows], depth - 1, least) for rows in (said, ~said)) for said in splits]
    return min([y.var() * len(y), *deeper])


@pytest.mark.parametrize("seed", range(8))
def test_the_tree_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    answers, y, least = rng.random((50, 6)) < rng.random(6), rng.normal(size=50), 1 + 2 * seed
    for depth, leaves in enumerate(optimal_trees(answers, y, least=least), 1):
        assert error(answers, y, leaves) == pytest.approx(brute_force(answers, y, depth, least))
        assert np.bincount(leaf_of(answers, leaves)).min() >= least


def test_the_tree_is_never_worse_than_the_greedy_one_and_finds_what_that_misses(rng):
    answers = rng.random((600, 25)) < 0.5
    y = (answers[:, 3] ^ answers[:, 7]) + 0.2 * answers[:, 1] + rng.normal(0, 0.1, 600)
    errors = [error(answers, y, leaves) for leaves in optimal_trees(answers, y, least=5)]
    greedy = [DecisionTreeRegressor(max_depth=depth, min_samples_leaf=5).fit(answers, y) for depth in (1, 2, 3)]
    theirs = [((y - tree.predict(answers)) ** 2).sum() for tree in greedy]
    assert all(ours <= other + 1e-9 for ours, other in zip(errors, theirs, strict=True))
    assert errors[1] < theirs[1] / 3


def test_rules_name_the_planted_split(rng):
    age, kind = rng.integers(1, 6, 300).astype(float), rng.integers(0, 3, 300).astype(float)
    questions = make_questions(
        [Column("age", "Age", age), Column("kind", "Kind", kind, ("a", "b", "c"))], np.arange(300)
    )
    leaves, explained = cross_validated_tree(questions.answers, 1.0 * ((age >= 4) & (kind == 1)), seed=0)
    assert {"Age ≥ 4 and Kind = b", "Kind = b and Age ≥ 4"} & {questions.rule(leaf) for leaf in leaves}
    assert questions.rule(((0, True), (4, False), (2, True))).count("Age") == 1
    assert explained == pytest.approx(1)


def test_archipelago_finds_a_planted_interaction_and_none_in_a_sum(rng):
    def function(x):
        return np.column_stack([x[:, 1] * x[:, 3] + x[:, 0] ** 2, np.sin(x).sum(axis=1)])

    rows = rng.normal(size=(40, 5))
    hybrids = Hybrids(function, rows, np.zeros(5), [slice(at, at + 1) for at in range(5)])
    first, second, strengths = pair_strengths(hybrids)
    assert [list(each) for each in islands(5, first, second, strengths[:, 0], 1)] == [[1, 3]]
    assert strengths[:, 0].max() == pytest.approx(np.mean((rows[:, 1] * rows[:, 3]) ** 2))
    assert islands(5, first, second, strengths[:, 1], 1) == []
    assert credit(hybrids, [1, 3])[:, 0] == pytest.approx(rows[:, 1] * rows[:, 3])


def test_rules_are_written_as_a_person_would():
    cancer = Column("cancer", "cancer", np.resize([0.0, 0, 1, 2], 40), ("no", "metastatic", "yes"))
    age = Column("age", "age", np.resize([1.5, 2.5, np.nan, 3.5, 3.5], 40))
    questions = make_questions([cancer, age], np.arange(40))
    assert questions.rule(((0, False), (1, False))) == "cancer = yes"
    assert questions.rule(((0, False),)) == "cancer = metastatic or yes"
    assert questions.rule(((0, True), (5, False))) == "cancer = no and (age < 3.5 or missing)"
    assert questions.rule(((4, True), (5, False))) == "2.5 ≤ age < 3.5"
