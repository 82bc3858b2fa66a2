"""A ranking that can be published: exact weights, rules, sensitivity and withholding, each against plain pandas."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am

WEIGHTS = pd.Series({"mortality": 5.0, "readmission": 3, "experience": 2, "waiting": 0})


@pytest.fixture(scope="module")
def dictionary(hospitals):
    return hospitals[1].assign(weight=np.tile([1, 2, 1, 4, 0.5], 4)).set_index("column", drop=False)


@pytest.fixture(scope="module")
def weighed(hospitals, dictionary):
    return am.make_cards(hospitals[0], id="id", dictionary=dictionary, peers="size", cards=12, quiet=True)


def exact(deck, weights=WEIGHTS, **options):
    return am.organize(deck, group_weights=weights, map=False, quiet=True, **options)


@pytest.fixture(scope="module")
def stated(weighed):
    return exact(weighed, min_groups=1)


def weighted_mean(values, weights):
    return (values * weights).sum(axis=1) / (values.notna() * weights).sum(axis=1).replace(0, np.nan)


def by_hand(table, dictionary, weights):
    values = table[dictionary.index]
    sign = np.where(dictionary["higher_is_better"].astype(str).str.lower().isin(["true", "yes", "1"]), 1, -1)
    z = ((values - values.mean()) / values.std(ddof=0) * sign).clip(-4, 4)
    groups = {name: weighted_mean(z[own.index], own["weight"]) for name, own in dictionary.groupby("group")}
    return weighted_mean(pd.DataFrame(groups), weights)


def test_stated_weights_give_a_spreadsheets_weighted_mean(stated, hospitals, dictionary):
    expected = by_hand(hospitals[0], dictionary, WEIGHTS)
    assert stated.scores["score"].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9, nan_ok=True)
    shares = stated.tables["group_weights"].set_index("group")["weight"]
    assert shares[WEIGHTS.index].to_numpy() == pytest.approx(WEIGHTS.to_numpy() / 10)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("gaps", ["reweight", "fill"])
def test_a_group_of_no_weight_moves_nobody(weighed, hospitals, gaps, rng):
    atlas, table = exact(weighed, gaps=gaps), hospitals[0].copy()
    for name in table.filter(like="waiting"):
        table[name] = rng.permutation(table[name])
    assert atlas.apply(table)["score"].to_numpy() == pytest.approx(atlas.scores["score"].to_numpy(), nan_ok=True)


def test_reporting_rules_count_groups_with_enough_measures_and_any_of_the_required(weighed, hospitals, dictionary):
    rules = {"min_groups": 3, "min_measures": 4, "require_group": ["mortality,readmission", "experience"]}
    scores = exact(weighed, **rules).scores
    has = hospitals[0][dictionary.index].notna().T.groupby(dictionary["group"]).sum().T >= 4
    expected = (has.sum(axis=1) >= 3) & (has["mortality"] | has["readmission"]) & has["experience"]
    assert 50 < expected.sum() < 650
    assert ((scores["band"] != "not rated") == expected).all()
    assert ((scores["not_rated_because"] == "") == expected).all()
    assert (scores["rank_high"].notna() == expected).all()


def test_by_default_no_band_is_a_guess_and_the_findings_say_how_many_are_left_out(atlas):
    scores = atlas.scores
    reasons = scores["not_rated_because"][scores["band"] == "not rated"].value_counts()
    assert scores["band_probability"].min() >= 0.3
    assert len(reasons)
    assert all(f"{number} that" in "".join(atlas.findings[:5]) for number in reasons)


def test_a_sure_band_holds_its_whole_rank_interval(atlas):
    scores, cuts = (
        atlas.scores.query("band != 'not rated'"),
        np.array([np.inf, *atlas.summary["bands"]["cuts"][::-1], -np.inf]),
    )
    last_ranks = (scores["score"].to_numpy()[:, None].round(9) >= cuts).sum(axis=0)
    sure = scores[scores["band_probability"] >= 0.95]
    place = 5 - sure["band"].astype(int)
    assert len(sure) > 30
    assert (sure["rank_low"] > last_ranks[place]).all()
    assert (sure["rank_high"] <= last_ranks[place + 1]).all()
    assert set(scores["id"][scores["surely"] == "top"]) == set(sure["id"][sure["band"] == "5"])
    assert scores.set_index("id")["name"][sure.nlargest(1, "score")["id"].item()] in atlas.findings[0]


def test_fixed_cuts_and_peer_bands(weighed):
    scores = exact(weighed, cuts="-0.5,0,0.7", min_groups=1).scores.dropna(subset="score")
    assert (scores["band"].astype(int) == 1 + pd.cut(scores["score"], [-9, -0.5, 0, 0.7, 9], labels=False)).all()
    within = scores.groupby("size")["score"].transform(lambda own: 1 + pd.qcut(own, 4, labels=False))
    assert (scores["peer_band"] != within).sum() <= 3 * scores["size"].nunique()


@pytest.mark.parametrize(("cuts", "said"), [("1,0", "rising"), ("a,b", "rising"), ([40, 60], "among the scores")])
def test_cuts_that_make_no_sense_are_refused(weighed, cuts, said):
    with pytest.raises(am.InputError, match=said):
        exact(weighed, cuts=cuts)


def test_sensitivity_is_what_running_each_choice_gives(stated, weighed):
    tried = [
        WEIGHTS.mask(WEIGHTS.index == name, WEIGHTS * times) for name in WEIGHTS.index[:3] for times in (1.25, 0.75, 0)
    ]
    runs = [exact(weighed, each, min_groups=1) for each in (WEIGHTS, *tried, WEIGHTS * 0 + 1)]
    runs.append(exact(weighed, gaps="fill", min_groups=1))
    is_scored, found = stated.scores["score"].notna(), stated.tables["sensitivity"]
    ranks = pd.DataFrame(
        [run.scores["score"].where(is_scored).round(9).rank(method="min", ascending=False) for run in runs]
    )
    assert found["rank_low"].astype(float).equals(ranks.min())
    assert found["rank_high"].astype(float).equals(ranks.max())
    kept = [(run.scores["band"] == stated.scores["band"])[is_scored].mean() for run in runs[1:]]
    assert stated.tables["sensitivity_choices"]["kept"].to_numpy() == pytest.approx(kept, abs=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("which", ["atlas", "stated"])
def test_hiding_its_worst_measures_gains_a_row_nothing(which, request, hospitals):
    atlas, table = request.getfixturevalue(which), hospitals[0].copy()
    names = [measure.name for measure in atlas.deck.prepared.layout.measures]
    table[names] = table[names].mask(pd.DataFrame(atlas.deck.prepared.z, columns=names).rank(axis=1) <= 3)
    hidden, strangers = atlas.apply(table), atlas.apply(table.assign(id="x" + table["id"]))
    assert (strangers["score"] > atlas.scores["score"]).mean() > 0.8
    assert not (hidden["score"] > atlas.scores["score"] + 1e-9).any()
    gains = (strangers["score"] > atlas.scores["score"] + 1e-9)[strangers["score"].notna()]
    assert gains.equals((hidden["flag"] == "measures withheld")[gains.index])
    changes = atlas.compare(table).changes
    assert changes["band"].equals(hidden["band"])
    assert changes["band_before"].equals(atlas.scores["band"])
    sheet = atlas.why(table, row=table["id"][row := hidden["flag"].eq("measures withheld").idxmax()])
    assert sheet.tables["scores"]["score"].item() == pytest.approx(hidden["score"][row])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_same_ids_for_other_rows_are_refused(atlas, hospitals):
    others = am.datasets.simulate_hospitals(700, seed=5)[0].assign(id=hospitals[0]["id"])
    with pytest.raises(am.InputError, match="ids of their own"):
        atlas.apply(others)


def test_raters_who_disagree_leave_no_impossible_band_and_no_rosy_forecast(deck):
    shown = deck.tables["card_groups"].pivot(index="card", columns="group", values="percentile")
    ratings = pd.concat(
        pd.DataFrame({"card": shown.index, "rater": name, "rating": (1 + 0.09 * shown[name]).round().to_numpy()})
        for name in ("mortality", "waiting")
    )
    atlas = am.organize(deck, ratings, min_groups=1, map=False, quiet=True)
    assert atlas.summary["evidence"]["raters_disagree"]
    assert atlas.scores["band_probability"].min() > 0.02
    forecast = am.more_cards(deck, ratings, cards=4).summary
    assert forecast["expected_doubt"] > max(0.7 * forecast["doubt"], 0.05)


def test_neighbours_on_the_map_share_their_groups_and_their_score(atlas):
    checks = atlas.summary["diagnostics"]
    # Three axes have no room for four groups, so it is the lightest that gives way.
    lightest = atlas.tables["group_weights"].set_index("group")["weight"][list(checks["groups_r_squared"])].idxmin()
    assert min(own for name, own in checks["groups_r_squared"].items() if name != lightest) > 0.8
    assert checks["neighbours_r_squared"]["map"] > 0.9


def test_look_alikes_are_well_reported(atlas):
    observed = atlas.scores.set_index("id")["observed"]
    assert observed[atlas.tables["nearest"].iloc[:, 1:].to_numpy().ravel()].min() >= 14
