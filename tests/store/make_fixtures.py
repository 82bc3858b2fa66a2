"""`python -m tests.store.make_fixtures`: one small saved folder of each kind, in the current format version."""

import warnings
from pathlib import Path

import numpy as np

import anchormap as am
from anchormap.store.legacy.upgrade import FORMAT_VERSION
from anchormap.store.saved import write_model
from benchmarks.sampling_error import Registry
from benchmarks.simulated import simulate_design, simulate_terms
from tests.support import TASTE, chosen, effort, explain_ready, profile_worth, rated_with_veto, with_embedding

HOME = Path(__file__).parent / "saved" / f"format-{FORMAT_VERSION}"
SMALL = {"search": "quick", "ensemble": 2, "clusters": 2, "bins": 3, "quiet": True}


def keep(name, result, new=None, columns=slice(None), **more):
    (folder := HOME / name).mkdir(parents=True)
    write_model(result, folder)
    if new is not None:
        new.to_csv(folder / "new.csv", index=False)
        result.apply(new, **more).loc[:, columns].to_csv(folder / "placed.csv", index=False)
    return folder


def explanations():
    cohort = am.datasets.simulate_cohort(150)[["id", "age", "cancer", "albumin", "creatinine", "time", "event"]]
    outcome = {"id": "id", "time": "time", "event": "event"}
    keep("deepsurv", plain := am.explain(cohort, net="deepsurv", folds=2, **outcome, **SMALL), cohort.head(8))
    keep("two-models", am.compare(plain, am.explain(cohort, net="deepsurv", folds=2, seed=1, **outcome, **SMALL)))
    keep("validation", plain.validate(other := am.datasets.simulate_cohort(130, seed=1)))
    keep("updated", plain.validate(other, update=True), cohort.head(8))
    fading = simulate_terms(900, "fading").filter(["x4", "x5", "time", "event"]).round(2)
    keep("periods", am.explain(fading, time="time", event="event", term="time(x5)", folds=1, **SMALL), fading.head(8))
    table, visits, _ = am.datasets.simulate_histories(130)
    visits, given = (
        visits[["id", "month", "marker", "mood"]],
        {"history_time": "month", "landmark": [8, 12], "folds": 2},
    )
    followed = am.explain(table, id="id", time="months", event="event", history=visits, **given, **SMALL)
    visits = visits[visits["id"].isin(table["id"].head(8))]
    visits.to_csv(keep("history", followed, table.head(8), history=visits) / "history.csv", index=False)
    keep("sheets", plain.why(row="sim00001", set="age=80"))
    scored = cohort.assign(score=np.log(cohort["creatinine"]) + (cohort["cancer"] == "metastatic"))
    keep("imitated", am.explain(scored, model=am.from_arrays(log_risk="score"), **outcome, **SMALL), scored.head(8))
    function = am.from_predictor(lambda rows: rows["age"] / 30 + (rows["cancer"] == "metastatic"))
    # A saved result holds no function, so it places rows without giving their risks.
    keep("predictor", am.explain(cohort, model=function, **outcome, **SMALL), cohort.head(8), slice("cluster 2"))
    design = {name: name for name in ("entry", "weights", "strata")}
    sampled = simulate_design(1_200, [*design, "competing"]).drop(columns=["truth", "x3", "x4"])
    keep(
        "designs",
        am.explain(sampled, time="time", event="event", event_value=1, folds=1, **design, **SMALL),
        sampled.head(8),
    )
    keep("deephit-folds", am.explain(cohort, net="deephit", folds=2, **outcome, **SMALL), cohort.head(8))
    keep("ready", explain_ready(with_embedding(cohort), **SMALL), with_embedding(cohort).head(8))
    keep("erased", explain_ready(with_embedding(cohort), nuisance="cancer", **SMALL), with_embedding(cohort).head(8))
    frozen = with_embedding(cohort).drop(columns="log_risk")
    keep("head", am.explain(frozen, model=am.from_arrays("emb_*"), **outcome, **SMALL), frozen.head(8))
    table, images = (each[:130] for each in am.datasets.survival_digits())
    result = am.explain(table.assign(odd=table["digit"] % 2)[["odd"]], class_column="odd", images=images, **SMALL)
    np.save(keep("images-classes", result, table.head(8), images=images[:8]) / "images.npy", images[:8])


def atlases():
    table, dictionary, quality = am.datasets.simulate_hospitals(150)
    dictionary = dictionary[::3]
    table = table[["id", "size", *dictionary["column"]]]
    deck = am.make_cards(table, id="id", dictionary=dictionary, cards=8, peers="size", quiet=True)
    ratings = am.datasets.simulate_ratings(deck, quality)
    ratings.to_csv(keep("deck", deck) / "ratings.csv", index=False)
    # Fewer and narrower nets keep the folders small, and are stored just like the real ones.
    with effort("quick"):
        keep("atlas", am.organize(deck, ratings, quiet=True), table.head(8))
        keep("atlas-paper", am.organize(deck, ratings, method="paper", quiet=True), table.head(8))
        with_veto()
        with_cases()


def with_veto():
    table, dictionary, quality = am.datasets.simulate_hospitals(400)
    dictionary = dictionary[dictionary["column"].str.endswith(("_1", "_2"))]
    table = table[["id", *dictionary["column"]]]
    deck = am.make_cards(table, id="id", dictionary=dictionary, quiet=True)
    atlas = am.organize(*rated_with_veto(deck, table, quality, "waiting_2"), quiet=True)
    keep("atlas-veto", atlas, table.nlargest(8, "waiting_2"))


def with_cases():
    registry = Registry(120, seed=0)
    dictionary = registry.counted[::3]
    first, later = (registry.period()[["id", *dictionary["column"], *dictionary["cases"]]] for _ in range(2))
    deck = am.make_cards(first, id="id", dictionary=dictionary, cards=8, quiet=True)
    weights = {group: 1 + at for at, group in enumerate(dictionary["group"].unique())}
    keep("atlas-weights", atlas := am.organize(deck, group_weights=weights, min_groups=2, quiet=True), later.head(8))
    keep("appeal", atlas.why(row=first["id"].iloc[0]))
    keep("comparison", atlas.compare(later))


def rankings():
    registry = Registry(120, seed=0)
    dictionary = registry.counted[::3]
    first, later = (registry.period()[["id", *dictionary["column"], *dictionary["cases"]]] for _ in range(2))
    deck = am.make_cards(first, id="id", dictionary=dictionary, cards=12, noun="hospital", quiet=True)
    weights, rules = dict.fromkeys(dictionary["group"], 1), {"require_group": "mortality,waiting", "cuts": [-0.2, 0.3]}
    keep("atlas-reweighted", am.organize(deck, group_weights=weights, quiet=True, **rules), later.head(8))
    ratings = am.datasets.simulate_ratings(deck, registry.quality).assign(speed=-deck.cards["waiting_1"])
    keep("atlas-descriptors", am.organize(deck, ratings, quiet=True), later.head(8))
    declared = {"id": "id", "dictionary": dictionary, "scale": "rank", "mean": "geometric", "quiet": True}
    keep("atlas-declared", am.organize(first, **declared), later.head(8))


def interviewed():
    table, dictionary, _ = am.datasets.simulate_hospitals(120)
    table = table[["id", *dictionary["column"][::3]]]
    deck = am.make_cards(table, id="id", dictionary=dictionary[::3], cards=8, quiet=True)
    answers = chosen(deck, profile_worth(deck, TASTE), "Simulated", 30)
    answers.to_csv(
        keep("atlas-choices", am.organize(deck, answers, quiet=True), table.head(8)) / "answers.csv", index=False
    )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        explanations()
        atlases()
        rankings()
        interviewed()
