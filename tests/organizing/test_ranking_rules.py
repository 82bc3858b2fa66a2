"""The five rules for input, in a ranking."""

import numpy as np
import pandas as pd
import pytest

import anchormap as am
from tests.support import codes, rated_with_veto

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WEIGHTS = {"outcome": 5, "experience": 3, "access": 2}
SIGNS = pd.Series({"deaths": -1, "returns": -1, "praise": 1, "wait": -1})
GROUPS = pd.Series(["outcome", "outcome", "experience", "access"], SIGNS.index)
DICTIONARY = pd.DataFrame({"column": SIGNS.index, "group": GROUPS.array, "higher_is_better": SIGNS.array})
AMONG_NEW = ["rank", "rank_low", "rank_high", "peer_rank", "peer_rows"]


def clinics(deaths=(), seed=0):
    """The first clinics have these `deaths`, and are a little better than usual in all else."""
    rng, size = np.random.default_rng(seed), 120
    values = rng.normal([1, 15, 70, 150], [0.2, 1.5, 6, 20], (size, 4)).round(2)
    values[: len(deaths)] = np.reshape([[own, 14, 73, 140] for own in deaths], (-1, 4))
    table = pd.DataFrame(values, columns=SIGNS.index)
    return table.assign(clinic=[f"C{at:03}" for at in range(size)], kind=rng.choice(["town", "city"], size))


def dealt(table, dictionary=DICTIONARY, **options):
    return am.make_cards(table, **{"id": "clinic", "dictionary": dictionary, "cards": 8, "quiet": True} | options)


def exact(deck, **options):
    return am.organize(deck, group_weights=WEIGHTS, map=False, quiet=True, **options)


def by_formula(table):
    values = table[SIGNS.index]
    z = ((values - values.mean()) / values.std(ddof=0) * SIGNS).clip(-4, 4)
    return z.T.groupby(GROUPS).mean().T @ pd.Series(WEIGHTS) / sum(WEIGHTS.values())


@pytest.fixture(scope="module")
def plain():
    return exact(dealt(clinics(), peers="kind"))


@pytest.fixture(scope="module")
def counted():
    """With few cases, and one death rate so far out that a fit's scale damps it."""
    table = clinics([40]).assign(error=np.random.default_rng(1).uniform(0.02, 0.2, 120))
    return table, exact(dealt(table, DICTIONARY.assign(standard_error=["error", None, None, None])), gaps="fill")


@pytest.fixture(scope="module")
def vetoing(deck, hospitals):
    found = am.organize(*rated_with_veto(deck, hospitals[0], hospitals[2], "waiting_2"), map=False, quiet=True)
    assert found.fitted.judgement.vetoes
    return found


@pytest.fixture(scope="module")
def weighed(deck):
    return am.organize(deck, group_weights={"mortality": 3, "waiting": 1, "experience": 2}, map=False, quiet=True)


@pytest.mark.parametrize("deaths", [(9.5, 9.8, 10.3), (500,), (60, 61, 300)])
def test_exact_scores_have_every_value_in_the_mean_and_the_deviation(deaths, tmp_path):
    table = clinics(deaths)
    atlas = exact(dealt(table))
    assert atlas.scores["score"].to_numpy() == pytest.approx(by_formula(table).to_numpy(), abs=1e-9)
    assert atlas.scores["band"][len(deaths) - 1] == "1"
    assert atlas.apply(table)["score"].to_numpy() == pytest.approx(atlas.scores["score"].to_numpy())


def test_one_slipped_decimal_point_hides_no_measure_from_a_fit():
    table = clinics([1_000])
    deck, labels = dealt(table), table[["clinic"]].assign(worth=-table["deaths"])[1:]
    scores = am.organize(deck, labels=labels, map=False, quiet=True).scores["score"]
    assert scores.corr(-table["deaths"], method="spearman") > 0.99
    assert scores.idxmin() == 0
    assert "far_values" in codes(exact(deck))


@pytest.mark.parametrize("deaths", [4, 10, 50])
@pytest.mark.parametrize("size", [20, 500])
@pytest.mark.parametrize("field", ["cases", "standard_error"])
def test_a_rate_far_beyond_its_sampling_error_is_not_shrunk_away(deaths, size, field):
    table, sizes = clinics([deaths]), np.r_[size, np.random.default_rng(1).integers(20, 500, 119)]
    table["n"] = sizes if field == "cases" else 0.5 / np.sqrt(sizes)
    atlas = exact(dealt(table, DICTIONARY.assign(**{field: ["n", None, None, None]})))
    assert atlas.contributions["outcome"].idxmin() == 0
    assert atlas.scores["score"][0] == pytest.approx(by_formula(table)[0], abs=0.01)


def test_a_fitted_row_further_out_never_ranks_better():
    labels = clinics()[["clinic"]].assign(worth=by_formula(clinics()))[1:]
    runs = (am.organize(dealt(clinics([own])), labels=labels, map=False, quiet=True) for own in (1.5, 2, 5, 12, 1e4))
    ranks = [run.scores["rank"][0] for run in runs]
    assert ranks == sorted(ranks)
    assert ranks[-1] == 120


def test_a_repeated_code_is_refused_until_the_user_says_what_it_is():
    table = clinics([999] * 4)
    with pytest.raises(am.InputError, match=r"--missing deaths=999.*--real deaths"):
        dealt(table)
    assert set(exact(dealt(table, missing={"deaths": 999})).scores["observed"][:4]) == {3}
    assert set(exact(dealt(table, real="deaths")).scores["band"][:4]) == {"1"}


@pytest.mark.parametrize("which", ["atlas", "weighed", "vetoing", "counted"])
def test_a_value_further_out_never_scores_as_milder(which, request, hospitals, rng):
    found = request.getfixturevalue(which)
    table, atlas = found if which == "counted" else (hospitals[0], found)
    steps, parts = np.array([0, 0.5, 2, 3.9, 4.1, 12, 150, 1e5]), []
    for measure in atlas.deck.prepared.layout.measures:
        rows = table.dropna(subset=measure.name).sample(3, random_state=rng)
        rows = rows.loc[rows.index.repeat(len(steps))]
        worse = -measure.direction * measure.coding.scale * np.tile(steps, 3)
        parts.append(rows.assign(**{measure.name: rows[measure.name] + worse}))
    moved = pd.concat(parts, ignore_index=True)
    moved[atlas.deck.prepared.layout.join.ids[0]] = "new " + moved.index.astype(str)
    falls = -np.diff(atlas.apply(moved, same_units=True)["score"].to_numpy().reshape(-1, len(steps)))
    assert falls.min() > -1e-9
    assert (falls.sum(axis=1) > 0).mean() > 0.7


@pytest.mark.parametrize("which", ["atlas", "paper", "weighed"])
def test_a_row_gets_the_same_alone_as_in_any_file(which, request, hospitals, rng):
    """Nobody reports one measure any more, and several rows share an extreme value of another."""
    atlas, table = request.getfixturevalue(which), hospitals[0].head(80).copy()
    table.loc[1:, "mortality_2"], table.loc[:5, "waiting_1"] = np.nan, 1234.5
    whole = atlas.apply(table, same_units=True).drop(columns=AMONG_NEW, errors="ignore")
    assert whole["notes"].str.contains("mortality_2 was carried forward").any()
    for rows in (rng.permutation(80), *([at] for at in (2, *whole.index[whole["flag"] == "measures withheld"][:3]))):
        own = atlas.apply(table.iloc[rows], same_units=True)[whole.columns]
        pd.testing.assert_frame_equal(own, whole.iloc[rows].reset_index(drop=True), check_dtype=False, atol=1e-5)


def test_in_a_long_file_too_only_the_user_withdraws_a_measure():
    lines = clinics([3]).melt(["clinic", "kind"], var_name="measure")
    atlas = exact(dealt(lines, long=("measure", "value"), peers="kind"))
    later, first = lines.query("measure != 'deaths'"), atlas.scores.iloc[0]
    for table in (later, later.query("clinic == 'C000'"), lines.drop(index=0)):
        line, change = (own.set_index("id").loc["C000"] for own in (atlas.apply(table), atlas.compare(table).changes))
        assert (line["score"], change["score"]) == pytest.approx((first["score"], first["score"]))
        assert line["peer_band"] == first["peer_band"]
        assert line["notes"] == change["notes"]
        assert "deaths was carried forward" in line["notes"]
    assert atlas.apply(later, without="deaths")["score"][0] > first["score"] + 0.5


def test_what_was_not_taken_as_given_is_noted_on_the_row_and_its_sheet(plain, counted):
    table = clinics().head(4).assign(clinic=["a", "b", "c", "d"])
    table.loc[0, "deaths"], table.loc[1, "wait"], table.loc[2, "kind"] = 7.5, np.nan, "village"
    notes = plain.apply(table)["notes"]
    assert "deaths was held at 4 standard deviations" in notes[0]
    assert list(notes[1:]) == ["wait was left out", "kind is an unseen category", ""]
    sheets = plain.why(table)
    assert list(sheets.tables["scores"]["notes"]) == list(notes)
    assert notes[0] in sheets.findings[0]
    assert counted[1].apply(counted[0][1:2].assign(error=np.nan))["notes"][0].startswith("deaths counts as")


def test_a_what_if_is_in_the_columns_own_unit():
    table = clinics().assign(deaths=lambda own: own["deaths"] / 2)
    atlas = exact(dealt(table))
    for value in (0.9, 1.1):
        sheets = atlas.why(row="C000", set={"DEATHS": value})
        assert sheets.summary["changes"] == {"deaths": str(value)}
        expected = atlas.apply(table.head(1).assign(deaths=value))["score"].item()
        assert sheets.tables["what_if"]["score"].item() == pytest.approx(expected)
    with pytest.raises(am.InputError, match="declares no unit"):
        atlas.why(row="C000", set="deaths=90%")


def test_labels_are_joined_by_id_under_any_name_and_in_any_order(plain, tmp_path):
    table = clinics()
    labels = table[["clinic"]].assign(worth=by_formula(table).round(1))[:60]
    shuffled = labels.sample(frac=1, random_state=0)
    series = shuffled.set_index("clinic")["worth"].rename_axis(None)
    series.to_csv(tmp_path / "labels.csv", index_label="unit")
    expected, *others = (
        am.organize(plain, labels=each, map=False, quiet=True).scores
        for each in (labels, shuffled.rename(columns={"clinic": "site"}).iloc[:, ::-1], series, tmp_path / "labels.csv")
    )
    for scores in others:
        pd.testing.assert_frame_equal(scores, expected)


def test_follow_up_counts_each_person_once_and_withholds_on_a_leak(cohort):
    table = cohort.head(300).select_dtypes("number").assign(id=cohort["id"], stay=lambda own: own["time"] * 30)
    lines = table.melt(["id", "time", "event"]).dropna().sample(frac=1, random_state=0)
    options = {"id": "id", "drop": ["time", "event"], "cards": 8, "quiet": True}
    with pytest.raises(am.InputError, match="repeats the id"):
        am.make_cards(pd.concat([table, table]), **options)
    deck = am.make_cards(pd.concat([lines, lines]), long=("variable", "value"), **options)
    leaky, vouched = (
        am.organize(deck, time="time", event="event", vouch=each, map=False, quiet=True) for each in ((), "stay")
    )
    assert leaky.summary["evidence"]["events"] == table["event"].sum()
    assert "leak" in codes(leaky)
    assert "leak" not in codes(vouched)
    assert len(leaky.findings) < len(vouched.findings)


def test_where_chooses_one_period_of_joined_files(plain):
    table = clinics()
    both = pd.concat([clinics(seed=1).assign(year=1), table[:100].assign(year=2)])
    files = [both.drop(columns="wait"), table[["clinic", "wait"]]]
    scores = exact(dealt(files, where="year == 2")).scores["score"]
    assert scores.to_numpy() == pytest.approx(by_formula(table[:100]).to_numpy())
    chosen = dealt([table.drop(columns="wait"), files[1]], where="wait < 170 and kind == town").prepared.rows.ids
    assert list(chosen) == list(table.query("wait < 170 and kind == 'town'")["clinic"])
