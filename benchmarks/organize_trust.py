"""Chosen cards against the paper's and against random ones, and the coverage of the rank intervals.

All raters are simulated. Scores come from the default method's own scorer, without drawing its map.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

import anchormap as am
from anchormap.organizing.asking.cards import add_round, group_scores
from anchormap.organizing.asking.expert import deck_ratings
from anchormap.organizing.deck import card_tables
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.measures import CARD_ROWS, standardise
from anchormap.organizing.scoring.population import make_population
from anchormap.settings import Reading
from benchmarks.shared import DATA, hospitals, line, rank_intervals, spearman

SEEDS = range(5)


def rated(deck, truth, noise, seed):
    return am.datasets.simulate_ratings(deck, truth, noise=noise, seed=seed)


def scorer_of(deck, ratings):
    return fit_panel(make_population(deck.prepared, 0), deck_ratings(deck, ratings, Reading()), "fill").scorer


def with_chosen_cards(deck, truth, noise, seed):
    for _ in range(2):
        deck = am.more_cards(deck, rated(deck, truth, noise, seed), seed=seed)
    return deck


def with_random_cards(deck, seed):
    rng = np.random.default_rng(seed)
    cards = add_round(
        deck.card_list,
        [rng.choice(deck.prepared.core, CARD_ROWS, replace=False) for _ in range(32)],
        deck.prepared.rows,
    )
    return replace(deck, card_list=cards, tables=deck.tables | card_tables(deck.prepared, cards))


def agreement(deck, truth, noise, seed):
    scores = scorer_of(deck, rated(deck, truth, noise, seed)).assess(deck.prepared.z).score
    return spearman(pd.Series(scores, deck.prepared.rows.ids), truth)


def compare_decks(name, deck, truth, noise):
    decks = (
        lambda seed: deck,
        lambda seed: with_random_cards(deck, seed),
        lambda seed: with_chosen_cards(deck, truth, noise, seed),
    )
    line(
        name,
        noise,
        *(float(np.median([agreement(make(seed), truth, noise, seed) for seed in SEEDS])) for make in decks),
    )


def other_raters(deck):
    groups = pd.DataFrame(group_scores(deck.prepared.z, deck.prepared.layout.measures), deck.prepared.rows.ids)
    groups = (groups - groups.mean()) / groups.std()
    return {
        "Mortality and safety only": groups["mortality"] + groups["safety"],
        "The worst group": groups.dropna(thresh=5).min(axis=1),
    }


def colleges():
    path = DATA / "tables/college_scorecard.csv"
    earnings = pd.read_csv(path, index_col="instnm", na_values="PrivacySuppressed")["md_earn_wne_p10"]
    return am.make_cards(path, id="instnm", drop="md_earn_wne_p10", quiet=True), np.log(earnings)


def coverage(scorer, z, true_score):
    """For each row: whether its interval holds its true rank, and the interval's width as a share of the rows."""
    low, high = rank_intervals(scorer, z)
    rank = pd.Series(true_score).rank(ascending=False).to_numpy()
    return pd.DataFrame(
        {
            "covered": (low <= rank) & (rank <= high),
            "width": (high - low) / len(z),
            "observed": (~np.isnan(z)).sum(axis=1),
        }
    )


def known_truth(seed, concentration):
    """Simulated hospitals, rated with noise on 64 cards. The true score weighs whole groups or, with a
    `concentration`, single measures by a Dirichlet draw. The gaps hide values that count in it."""
    table, dictionary, quality = am.datasets.simulate_hospitals(1_500, seed=200 + seed)
    deck, rng = am.make_cards(table, id="id", dictionary=dictionary, quiet=True), np.random.default_rng(seed)
    if concentration:
        complete = am.datasets.simulate_hospitals(1_500, seed=200 + seed, gaps=False)[0].iloc[:, 3:].to_numpy()
        weights = rng.dirichlet(np.full(20, concentration))
        quality = pd.Series(standardise(complete, deck.prepared.layout.measures) @ weights, quality.index)
    deck = with_chosen_cards(deck, quality, 1, seed)
    return coverage(scorer_of(deck, rated(deck, quality, 1, seed)), deck.prepared.z, quality.to_numpy())


def masked(deck, stars, kept, seed):
    """A tenth of the core hospitals keep `kept` random measures; the truth is their rank with all of them."""
    scorer, z = scorer_of(deck, rated(deck, stars, 0, seed)), deck.prepared.z[deck.prepared.core]
    order = np.where(np.isnan(z), 2, np.random.default_rng(seed).random(z.shape)).argsort(axis=1).argsort(axis=1)
    is_masked = np.arange(len(z)) % 10 == seed
    return coverage(scorer, np.where((order < kept) | ~is_masked[:, None], z, np.nan), scorer.assess(z).score)[
        is_masked
    ]


def report_coverage(name, runs):
    line(
        name,
        float(np.mean([run["covered"].mean() for run in runs])),
        float(np.mean([run["width"].median() for run in runs])),
    )


if __name__ == "__main__":
    deck, stars = hospitals()
    line("Rows", "Coverage", "Median width")
    kinds = {"whole groups": None, "every measure differently": 1.0, "a few measures": 0.2}
    runs = {name: [known_truth(seed, concentration) for seed in range(6)] for name, concentration in kinds.items()}
    for name, own in runs.items():
        report_coverage(f"Known truth, a rater who weighs {name}", own)
    every = [run for own in runs.values() for run in own]
    report_coverage("All three, all rows", every)
    report_coverage("All three, rows with at most 10 of 20 measures", [run.query("observed <= 10") for run in every])
    chosen = with_chosen_cards(deck, stars, 0, 0)
    for kept in (5, 15, 30):
        report_coverage(
            f"Core hospitals masked to {kept} measures", [masked(chosen, stars, kept, seed) for seed in range(3)]
        )
    line("Simulated rater", "Noise", "The paper's 32 cards", "And 32 random", "And 32 chosen")
    for noise in (0, 1):
        compare_decks("Stars", deck, stars, noise)
    for name, truth in other_raters(deck).items():
        compare_decks(name, deck, truth, 0.5)
    compare_decks("College earnings", *colleges(), 0.5)
