"""Rank intervals for rows with few cases, and how often `compare` finds a change. All is simulated."""

import numpy as np
import pandas as pd

import anchormap as am
from benchmarks.shared import line

FEW_CASES = 40


class Registry:
    """Simulated hospitals whose measures are percentages of a known number of cases."""

    def __init__(self, rows, seed, typical=0.15):
        table, self.dictionary, self.quality = am.datasets.simulate_hospitals(rows, gaps=False, seed=seed)
        self.rng, self.names, self.ids = np.random.default_rng(seed), list(self.dictionary["column"]), table["id"]
        values = table[self.names].to_numpy()
        self.spread = typical / 4
        self.rates = typical + self.spread * (values - values.mean(axis=0)) / values.std(axis=0)
        self.size = np.exp(self.rng.uniform(np.log(12), np.log(1_500), rows))
        self.reported = self.rng.random(values.shape) > 0.15
        self.counted = self.dictionary.assign(cases=self.dictionary["column"] + "_n")

    def period(self, gain=0.0, *, with_cases=True):
        """Fresh cases and events. `gain` improves each row's true rates by so many standard deviations."""
        sign = 2 * self.dictionary["higher_is_better"].to_numpy() - 1
        rates = np.clip(self.rates + self.spread * np.reshape(gain, (-1, 1)) * sign, 0.001, 0.999)
        cases = 1 + self.rng.poisson(self.size[:, None], rates.shape)
        seen = np.where(self.reported, 100 * self.rng.binomial(cases, rates) / cases, np.nan)
        table = pd.DataFrame(seen, columns=self.names).assign(id=self.ids)
        return table.join(pd.DataFrame(cases, columns=self.counted["cases"])) if with_cases else table

    def deck(self, *, with_cases=True):
        dictionary = self.counted if with_cases else self.dictionary
        return am.make_cards(self.period(with_cases=with_cases), id="id", dictionary=dictionary, quiet=True)


def coverage(registry, scores):
    """The share of rows rated; and of true ranks inside their 90% intervals, for those with few cases and the rest."""
    rated = scores["rank"].notna().to_numpy()
    scores, truth = scores[rated], registry.quality[rated].rank(ascending=False).to_numpy()
    few = registry.size[rated] < FEW_CASES
    inside = ((scores["rank_low"] <= truth) & (truth <= scores["rank_high"])).to_numpy(bool)
    return rated.mean(), pd.Series(inside[few]).mean(), inside[~few].mean()


def run(typical, with_cases, seed):
    registry = Registry(1_500, seed, typical)
    deck = registry.deck(with_cases=with_cases)
    atlas = am.organize(
        deck, am.datasets.simulate_ratings(deck, registry.quality, noise=1, seed=seed), map=False, quiet=True
    )
    improved = registry.rng.random(1_500) < 0.1
    noise, real = (
        atlas.compare(registry.period(gain, with_cases=with_cases)).changes["verdict"].to_numpy()
        for gain in (0.0, 0.5 * improved)
    )
    false, found = noise != "unclear", real == "better"
    power = found[improved].mean(), found[improved & (registry.size > 300)].mean()
    return *coverage(registry, atlas.scores), false.mean(), found[~improved].sum() / max(found.sum(), 1), *power


def against_field(with_cases, seed):
    """The share of rows called unlike a field that all moved alike; then, where a tenth stand still, the share of
    false verdicts, and the share of that tenth which is found."""
    registry = Registry(1_500, seed)
    weights = dict.fromkeys(registry.dictionary["group"], 1)
    atlas = am.organize(registry.deck(with_cases=with_cases), group_weights=weights, map=False, quiet=True)
    still = registry.rng.random(1_500) < 0.1
    alike, unlike = (
        atlas.compare(registry.period(gain, with_cases=with_cases)).changes["against_field"].to_numpy()
        for gain in (0.5, 0.5 * ~still)
    )
    falsely, called = (np.isin(each, ["ahead", "behind"]) for each in (alike, unlike))
    is_right = still & (unlike == "behind")
    return falsely.mean(), (called & ~is_right).sum() / max(called.sum(), 1), is_right[still].mean()


def main():
    for with_cases in (True, False):
        runs = np.array([against_field(with_cases, seed) for seed in range(6)])
        line("against the field", "yes" if with_cases else "no", *map(float, [*runs.mean(axis=0), runs[:, 1].max()]))
    for typical in (0.15, 0.04):
        for with_cases in (True, False):
            figures = pd.DataFrame([run(typical, with_cases, seed) for seed in range(6)]).mean()
            line(f"{typical:.0%}", "yes" if with_cases else "no", *map(float, figures))


if __name__ == "__main__":
    main()
