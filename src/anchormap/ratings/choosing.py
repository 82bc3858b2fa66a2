"""The cards whose ratings would teach the most.

A card's worth is how much its rating would shrink the doubt in all rows' scores. The best cards average
the core rows that lie furthest along a direction of doubt. Each choice is counted as if already rated,
so that the next one asks something else.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from scipy.special import ndtr

from anchormap.arrays import Indices, Matrix, Vector
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.fitting import fit_judgement
from anchormap.ratings.judgement import Judgement
from anchormap.ratings.panel import fit_panel
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import CARD_ROWS, group_columns
from anchormap.ratings.probes import PROBE_SHARE, Prober, probe_cards

CANDIDATES, CLIMBS = 48, 4
# In standard deviations along the direction. Without it a few extreme rows would be on every card, and
# their own oddities would pass for the rater's taste.
REUSE_PENALTY = 0.3


@dataclass(frozen=True)
class Choice:
    """Each new card's members; and the doubt before and after, as shares of the scores' variance."""

    members: list[Indices]
    doubt: float
    doubt_after: float


def _terms(filled: Matrix, judgement: Judgement) -> Matrix:
    return np.column_stack([filled, judgement.least(filled), np.ones(len(filled))])


@dataclass
class _Search:
    """`pool` has the core rows' terms, and `uses` counts each one's earlier chosen cards."""

    pool: Matrix
    population: Matrix
    mean: Vector
    doubt: Matrix
    noise: float
    ends: tuple[float, float]
    uses: Vector
    rows: int
    asked: frozenset[frozenset[int]] = frozenset()

    def best_card(self, rng: np.random.Generator) -> Indices:
        """Start from random directions of doubt, and climb: take the furthest rows, and turn toward more gain."""
        teaching = self.doubt @ self.population @ self.doubt
        directions = teaching @ rng.standard_normal((len(self.mean), CANDIDATES))
        best = (-1.0, np.arange(self.rows))
        for _ in range(CLIMBS):
            reach = self.pool @ directions
            reach = reach / np.maximum(reach.std(axis=0), 1e-300) - REUSE_PENALTY * self.uses[:, None]
            members = np.argpartition(-reach, self.rows, axis=0)[: self.rows].T
            cards = self.pool[members].mean(axis=1)
            variance = ((cards @ self.doubt) * cards).sum(axis=1) + self.noise**2
            gain = ((cards @ teaching) * cards).sum(axis=1) / variance
            # A card that is sure to get the top or the bottom rating teaches little.
            low, high = (ndtr((end - cards @ self.mean) / np.sqrt(variance)) for end in self.ends)
            is_new = np.array([frozenset(own) not in self.asked for own in members.tolist()])
            if (useful := gain * (high - low) * is_new).max() > best[0]:
                best = (useful.max(), np.sort(members[useful.argmax()]))
            directions = (cards @ teaching - gain[:, None] * (cards @ self.doubt)).T
        return best[1]

    def learn(self, members: Indices) -> None:
        card = self.pool[members].mean(axis=0)
        pull = self.doubt @ card
        self.doubt = self.doubt - np.outer(pull, pull) / (card @ pull + self.noise**2)
        self.uses[members] += 1
        self.asked |= {frozenset(members.tolist())}


def _shares_in_doubt(judgement: Judgement, filled: Matrix) -> tuple[float, float]:
    """The share of the scores' variance that the intervals leave in doubt, and that which no weights could settle."""
    doubt = judgement.deviations(filled, judgement.least(filled)).var(axis=1).mean() + judgement.misfit**2
    total = judgement.mean_score(filled).var() + doubt
    return float(doubt / total), float(judgement.misfit**2 / total)


def next_round(population: Population, dealt: Sequence[Card], evidence: Evidence, number: int) -> Choice:
    """Some cards probe for a veto, and the rest settle the weights."""
    # Cards chosen under a simple account of the rater would never show that it is too simple.
    fit, z, core = fit_judgement(population, evidence, open_mind=0.6), population.z, population.table.core
    judgement = fit.judgement
    later, pool = [card for card in dealt if card.round > 1], population.table.filled(core)
    uses = sum((np.isin(core, card.members) for card in later), np.zeros(len(core)))
    # As small as a small table's first cards, but for single rows, which have all been shown.
    rows = int(np.clip(min(len(card.members) for card in dealt), 2, CARD_ROWS))
    mean, shuffled = (
        judgement.weights.mean(axis=0),
        np.random.default_rng(population.seed).permutation(judgement.weights),
    )
    prober = Prober(z, z[core], pool @ mean, uses.copy(), (pool @ (draw - mean) for draw in cycle(shuffled)), rows)
    found = probe_cards(prober, group_columns(population.measures), fit.suspects, fit.observed.items.shown, len(later))
    probes = list(islice(found, int(number * PROBE_SHARE)))
    draws = np.column_stack([judgement.weights, judgement.weakest, judgement.intercept])
    spread, terms = np.cov(_terms(population.filled, judgement).T), _terms(pool, judgement)
    search = _Search(terms, spread, draws.mean(axis=0), np.cov(draws.T), judgement.noise, evidence.scale, uses, rows)
    before, rng, members = (search.doubt * spread).sum(), np.random.default_rng(population.seed), []
    for at in range(number):
        is_probe = at < len(probes) and frozenset(probes[at].tolist()) not in search.asked
        members.append(probes[at] if is_probe else search.best_card(rng))
        search.learn(members[-1])
    # More cards settle only the doubt about what raters think. Where they differ, that stays.
    panel = fit_panel(population, evidence, "fill", fit if evidence.stated is None else None)
    settled = 1 - (search.doubt * spread).sum() / before
    doubt, lasting = _shares_in_doubt(panel.scorer.judgement, population.filled)
    reducible = doubt - lasting
    if panel.is_divided:
        each = [np.subtract(*_shares_in_doubt(own.judgement, population.filled)) for own in panel.raters.values()]
        reducible = min(reducible, float(np.mean(each)))
    return Choice([core[own] for own in members], doubt, doubt - float(settled) * reducible)
