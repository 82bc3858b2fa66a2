import numpy as np
import pandas as pd
import pytest

import anchormap as am
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.organizing.scoring.linear import fit_panel, rater_tables
from anchormap.organizing.scoring.measures import group_means
from anchormap.settings import Reading
from benchmarks.organize_raters import Study
from benchmarks.shared import rank_intervals
from tests.support import codes, rated_with_veto, save_undrawn

TRUE = {"mortality": 40, "readmission": 25, "experience": 25, "waiting": 10}


@pytest.fixture(scope="module")
def study(deck):
    return Study(deck)


def test_weights_alone_give_the_weighted_mean_of_group_means(deck, hospitals, command, tmp_path):
    save_undrawn(deck, tmp_path / "deck")
    (tmp_path / "weights.csv").write_text("Group;Weight\nMortality;4,5\nreadmission;2\nexperience;1\n")
    command("organize", tmp_path / "deck", "--group-weights", tmp_path / "weights.csv", "--no-map")
    atlas, table = am.load(tmp_path / "deck"), hospitals[0].iloc[:, 3:]
    z = ((table - table.mean()) / table.std()).clip(-4, 4).dropna()
    shares = {"mortality": -4.5, "readmission": -2, "experience": 1}
    by_hand = sum(share * z.filter(like=group).mean(axis=1) for group, share in shares.items())
    assert atlas.scores["score"].corr(by_hand, method="spearman") > 0.9999
    assert "unweighted" in codes(atlas)
    assert "no_signal" not in codes(atlas)
    assert "mortality (60%)" in " ".join(atlas.findings[:5])


@pytest.mark.parametrize(
    ("weights", "said"),
    [
        ({"deaths": 1}, "unknown group: 'deaths'"),
        (TRUE | {"waiting": -1}, "'waiting' a negative weight"),
        ({"waiting": "much"}, "the weight 'much'"),
        ({"waiting": 0}, "no weight above 0"),
        (pd.DataFrame({"group": ["waiting", "Waiting"], "weight": 1}), "more than once"),
    ],
)
def test_bad_weights_are_refused(deck, ratings, weights, said):
    for run in (am.organize, am.more_cards):
        with pytest.raises(am.InputError, match=said):
            run(deck, ratings, group_weights=weights)


def test_ratings_overrule_wrong_weights_and_say_where(deck, hospitals):
    wrong = {"mortality": 5, "readmission": 25, "experience": 25, "waiting": 45}
    atlas = am.organize(
        deck, am.datasets.simulate_ratings(deck, hospitals[2]), group_weights=wrong, map=False, quiet=True
    )
    stated, baselines = atlas.tables["stated_weights"].set_index("group"), atlas.tables["baselines"].set_index("score")
    assert stated.loc["mortality", "learned"] == pytest.approx(0.4, abs=0.1)
    assert baselines.loc["stated", "learned_gain_low"] > 0
    assert "beat stated weights" in " ".join(atlas.findings)
    assert "(stated 45%)" in " ".join(atlas.findings)
    actual = atlas.scores.set_index("id")["score"].corr(hospitals[2], method="spearman")
    assert atlas.summary["row_accuracy"]["spearman"] == pytest.approx(actual, abs=0.05)


def test_a_veto_is_found_and_no_improvement_lowers_a_score(study):
    def veto(z, groups):
        return (z[:, 15:] < -2).any(axis=1)

    def rule(z, groups):
        return np.nan_to_num(groups).sum(axis=1)

    assert not study.fit(study.rater(rule)[0], 0.5, 0).judgement.vetoes
    scorer = study.fit(study.rater(rule, veto)[0], 0.5, 0)
    rows = scorer.assess(study.z)
    assert [each.group for each in scorer.judgement.vetoes] == ["waiting"]
    assert np.mean(rows.score[veto(study.z, None)] > np.median(rows.score)) <= 0.1
    assert rows.score == pytest.approx(scorer.base + rows.contributions.sum(axis=1))
    for measure in (0, 15, 19):
        assert (scorer.assess(study.z + 0.3 * np.eye(20)[measure]).score >= rows.score - 1e-12).all()


def test_raters_who_disagree_get_their_own_ranks_and_wide_intervals(deck, study):
    ids = deck.prepared.rows.ids
    filled = deck.prepared.gaussian.fill(study.z) @ group_means(study.population.measures)
    views = {"a": pd.Series(filled @ [5, 1, 1, 1], ids), "b": pd.Series(filled @ [1, 1, 1, 5], ids)}

    def panel(views):
        lines = [
            am.datasets.simulate_ratings(deck, view, noise=0.5, seed=seed).assign(rater=name)
            for seed, (name, view) in enumerate(views.items())
        ]
        return fit_panel(study.population, deck_ratings(deck, pd.concat(lines), Reading()), "fill")

    assert not panel({"a": views["a"], "b": views["a"]}).is_divided
    divided = panel(views)
    weights = rater_tables(study.population, divided.raters)["rater_weights"]
    assert list(weights.groupby("rater")["group"].first()) == ["mortality", "waiting"]
    low, high = rank_intervals(divided.scorer, study.z)
    for view in views.values():
        assert view.rank(ascending=False).between(low, high).mean() > 0.85


def test_a_veto_reaches_the_saved_result_the_sheet_and_the_comparison(deck, hospitals, tmp_path):
    table, _, quality = hospitals
    save_undrawn(am.organize(*rated_with_veto(deck, table, quality, "waiting_2"), map=False), tmp_path)
    atlas, waiting = am.load(tmp_path), table.set_index("id")["waiting_2"]
    assert list(atlas.tables["vetoes"]["group"]) == ["waiting"]
    row = atlas.scores.set_index("id")["score"][waiting < waiting.mean()].idxmax()
    bad = round(waiting.mean() + 3 * waiting.std(), 1)
    later = table.assign(waiting_2=table["waiting_2"].mask(table["id"] == row, bad))
    what_if = atlas.why(row=row, set={"waiting_2": bad}).tables["what_if"]["score"].item()
    assert what_if < atlas.scores["score"].median()
    lines = atlas.why(later, row=row).tables["attributions"].set_index("feature")["contribution"]
    assert (lines.sum(), lines.idxmin()) == (pytest.approx(what_if), "waiting_2")
    changes = atlas.compare(later).changes.set_index("id")
    assert (changes.loc[row, "score"], changes["change"].idxmin()) == (pytest.approx(what_if), row)
