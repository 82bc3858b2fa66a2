"""Stated weights, vetoes, rank intervals and the stated accuracy, on the 2016-10 hospitals with 64 cards.

All raters are simulated. But for the stars, each applies one rule to what a card shows, and the truth is the same
rule applied to what a row reports. No map is drawn. Arguments: the first seed, the number of runs, and the parts.
The part `fewer` deals 16 cards and chooses 48, for raters who use the scale just as they do with 32.
"""

import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

from anchormap.organizing.asking.cards import add_round, centroids, group_scores, shown_measures
from anchormap.organizing.asking.choosing import next_round
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.linear import fit_panel, row_accuracy
from anchormap.organizing.scoring.measures import group_columns
from anchormap.organizing.scoring.population import make_population
from benchmarks.shared import hospitals, rank_intervals


class Study:
    def __init__(self, deck, dealt=None):
        self.dealt = dealt or deck.card_list
        self.deck, self.z, measures = deck, deck.prepared.z, deck.prepared.layout.measures
        self.population, self.columns = make_population(deck.prepared, 0), group_columns(measures)
        self.names = list(self.columns)
        self.groups = np.column_stack(list(group_scores(self.z, measures).values()))
        self.spread, self.scored = np.nanstd(self.groups, axis=0), np.flatnonzero(~np.isnan(self.z).all(axis=1))

    def shown(self, cards):
        return shown_measures(self.z, cards), centroids(self.groups, cards)

    def view(self, rule, veto=None):
        """The rating of anything that is shown, before noise. The first round of cards spans 1 to 10."""
        first = rule(*self.shown(self.deck.card_list))

        def view(z, groups):
            rating = 1 + 9 * (rule(z, groups) - first.min()) / np.ptp(first)
            return rating if veto is None else np.where(veto(z, groups), np.minimum(rating, 2), rating)

        return view

    def rater(self, rule, veto=None):
        """The ratings of cards, and the truth of rows."""
        view = self.view(rule, veto)
        return lambda cards: view(*self.shown(cards)), view(self.z, self.groups)

    def vetoes(self, at):
        tenth = np.nanquantile(self.groups[:, at], 0.1)
        return {
            "veto: a measure under -2": lambda z, groups: (z[:, self.columns[self.names[at]]] < -2).any(axis=1),
            "veto: the group's last tenth": lambda z, groups: groups[:, at] < tenth,
        }

    def by_members(self, truth):
        first = centroids(truth[:, None], self.deck.card_list)
        return lambda cards: 1 + 9 * (centroids(truth[:, None], cards)[:, 0] - first.min()) / np.ptp(first), truth

    def evidence(self, rate, cards, noise, seed, stated=None):
        ratings = rate(cards) + noise * np.random.default_rng(seed).standard_normal(len(cards))
        return Evidence("ratings", cards, ratings.round().clip(1, 10)[:, None], stated=stated)

    def fit(self, rate, noise, seed, stated=None):
        cards, population = self.dealt, replace(self.population, seed=seed)
        number = 16 + (len(self.deck.card_list) - len(cards)) // 2
        for _ in range(2):
            choice = next_round(population, cards, self.evidence(rate, cards, noise, seed, stated), number)
            cards = add_round(cards, choice.members, self.deck.prepared.rows)
        return fit_panel(population, self.evidence(rate, cards, noise, seed, stated), "fill").scorer

    def judge(self, scorer, truth):
        known = self.scored[~np.isnan(truth[self.scored])]
        score, (low, high) = scorer.assess(self.z[known]).score, rank_intervals(scorer, self.z[known])
        rank = pd.Series(truth[known]).rank(ascending=False).to_numpy()
        return {
            "spearman": pd.Series(score).corr(pd.Series(truth[known]), method="spearman"),
            "said": row_accuracy(self.population, scorer)["spearman"],
            "coverage": np.mean((low <= rank) & (rank <= high)),
            "veto": len(scorer.judgement.vetoes),
        }

    def shares(self, rng):
        return rng.dirichlet(np.full(len(self.names), 3.0))

    def rules(self, rng):
        shares, few = (
            self.shares(rng),
            rng.choice(np.flatnonzero(np.isnan(self.z).mean(axis=0) < 0.4), 4, replace=False),
        )
        return {
            "groups": lambda z, groups: np.nan_to_num(groups) @ shares,
            "percentiles": lambda z, groups: ndtr(np.nan_to_num(groups / self.spread)) @ shares,
            "worst group": lambda z, groups: np.nan_to_num(groups / self.spread).min(axis=1),
            "four measures": lambda z, groups: np.nan_to_num(z[:, few]).sum(axis=1),
            "losses double": lambda z, groups: np.nan_to_num(np.minimum(groups, 2 * groups)) @ shares,
        }


def stated(study, stars, seed):
    rng = np.random.default_rng(seed)
    shares = study.shares(rng)
    rate, truth = study.rater(lambda z, groups: np.nan_to_num(groups) @ shares)
    rough, wrong = (
        shares * np.exp(0.3 * rng.standard_normal(len(shares))),
        np.sort(shares)[::-1][shares.argsort().argsort()],
    )
    rough = rough / rough.sum()
    exact = fit_panel(study.population, Evidence("weights", stated=rough), "reweight")
    alone = study.judge(exact.scorer, truth) | {"said": np.nan, "coverage": np.nan}
    cards, both, misled = (study.judge(study.fit(rate, 1, seed, given), truth) for given in (None, rough, wrong))
    yield "30% off, alone", alone
    yield "cards alone", cards
    yield "30% off, with cards", both | {"gain": both["spearman"] - alone["spearman"]}
    yield "reversed, with cards", misled | {"gain": misled["spearman"] - cards["spearman"]}


def official(study, stars, seed):
    rate, truth = study.by_members(stars.reindex(study.deck.prepared.rows.ids).to_numpy(float))
    for noise in (0, 1):
        yield f"stars, noise {noise}", study.judge(study.fit(rate, noise, seed), truth) | {"coverage": np.nan}


def kinds(study, stars, seed):
    for name, rule in study.rules(np.random.default_rng(seed)).items():
        rate, truth = study.rater(rule)
        yield name, study.judge(study.fit(rate, 1, seed), truth)


@cache
def _with_fewer(study):
    return Study(study.deck, hospitals(cards=16)[0].card_list)


def fewer(study, stars, seed):
    for part in (official, kinds, vetoes):
        yield from part(_with_fewer(study), stars, seed)


def vetoes(study, stars, seed):
    rule, at = study.rules(np.random.default_rng(seed))["groups"], seed % len(study.names)
    for name, veto in study.vetoes(at).items():
        rate, truth = study.rater(rule, veto)
        scorer = study.fit(rate, 1, seed)
        score = scorer.assess(study.z).score
        top = np.mean(score[veto(study.z, study.groups)] > np.median(score[study.scored]))
        named = [each.group for each in scorer.judgement.vetoes] == [study.names[at]]
        yield name, study.judge(scorer, truth) | {"named": int(named), "top half": top}


def chance(study, stars, seed):
    for run in range(10):
        typed = np.random.default_rng([seed, run]).integers(1, 11, 64)
        yield (
            "typed at random",
            {"veto": len(study.fit(lambda cards, t=typed: t[: len(cards)], 0, seed).judgement.vetoes)},
        )


def run(deck, stars, first, runs, parts):
    study = Study(deck)
    for part in parts:
        lines = [
            {"rater": name} | found
            for seed in range(first, first + runs)
            for name, found in globals()[part](study, stars, seed)
        ]
        print(
            pd.DataFrame(lines)
            .groupby("rater", sort=False)
            .agg(["median", "mean", "min", "max"])
            .stack(future_stack=True)
            .round(3)
            .to_string(),
            flush=True,
        )


if __name__ == "__main__":
    first, runs, *parts = sys.argv[1:] or (200, 10)
    run(*hospitals(), int(first), int(runs), parts or ("stated", "official", "kinds", "vetoes", "chance", "fewer"))
