"""The cards whose ratings would teach the most.

A card's worth is how much its rating would shrink the doubt in all rows' scores. The best cards average
the core rows that lie furthest along a direction of doubt. Each choice is counted as if already rated,
so that the next one asks something else.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, repeat, zip_longest

import numpy as np
from scipy.special import ndtr

from anchormap import limits
from anchormap.arrays import Indices, Matrix, Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.options import several, takes
from anchormap.organizing import tuning
from anchormap.organizing.asking.cards import Card, add_round
from anchormap.organizing.asking.expert import as_deck, deck_ratings, with_stated
from anchormap.organizing.cautions import ENOUGH_CARDS
from anchormap.organizing.deck import Deck, card_tables
from anchormap.organizing.findings import round_findings
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.fitting import Suspect, fit_judgement
from anchormap.organizing.scoring.judgement import Judgement
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.measures import CARD_ROWS, group_columns
from anchormap.organizing.scoring.population import Population, make_population
from anchormap.organizing.settings import MoreCardsSettings
from anchormap.runtime import Runtime

PRICES = np.geomspace(0.02, 30, 120).tolist()
"""What a probe may give up, in standard deviations of its score, for one of depth. It pays the least that will do."""


@dataclass
class Prober:
    """`pool` has the z-scores of the rows of `z` to make cards from, and `score` what they are thought to be worth.

    Each probe leans along one of the `tilts`, ways in which that score may be wrong, so as to teach the weights too.
    """

    z: Matrix
    pool: Matrix
    score: Vector
    uses: Vector
    tilts: Iterator[Vector]
    rows: int

    def _members(self, standing: Vector, depth: float, tilt: Vector) -> Indices:
        """The best rows whose mean `standing` is down at the `depth`, or as near as the pool allows."""
        score, lean = (own / max(own.std(), 1e-12) for own in (self.score, tilt))
        worth = score + tuning.TILT * lean - tuning.REUSE_PENALTY * self.uses
        # A row far beyond the depth adds nothing, or a few outliers would carry an otherwise ordinary card.
        shortfall = np.nan_to_num(np.maximum(standing, depth - 1), nan=np.inf)

        def best(price: float) -> Indices:
            return np.argpartition(price * shortfall - worth, self.rows - 1)[: self.rows]

        enough = bisect_left(PRICES, True, hi=len(PRICES) - 1, key=lambda price: standing[best(price)].mean() <= depth)
        return np.sort(best(PRICES[enough]))

    def _best(self, standings: Matrix, depth: float) -> Iterator[Indices]:
        """The card for whichever column gives the best one at that depth, if any is reported often enough."""
        tilt = next(self.tilts)
        cards = [
            (own, self._members(own, depth, tilt)) for own in standings.T if (~np.isnan(own)).sum() >= 2 * self.rows
        ]
        if cards:
            _, members = max(cards, key=lambda each: (-max(each[0][each[1]].mean(), depth), self.score[each[1]].mean()))
            self.uses[members] += 1
            yield members

    def _group(self, columns: Indices) -> Matrix:
        every, own = (known_mean(rows[:, columns], axis=1) for rows in (self.z, self.pool))
        return (own[:, None] - np.nanmean(every)) / max(np.nanstd(every), 1e-12)

    def by_measure(self, columns: Indices, depth: float, bar: float = np.inf) -> Iterator[Indices]:
        """Only of rows whose mean over the `columns` is under the `bar`."""
        return self._best(np.where(self._group(columns) < bar, self.pool[:, columns], np.nan), depth)

    def by_group(self, columns: Indices, depth: float) -> Iterator[Indices]:
        return self._best(self._group(columns), depth)


def _steps(prober: Prober, columns: Indices) -> Iterator[Indices]:
    for at, (depth, mean) in enumerate(zip(tuning.MEASURE_STEPS, tuning.GROUP_STEPS, strict=True)):
        # Half of the measures at a time, to tell a veto on any of them from a veto on one.
        yield from prober.by_measure(columns[at % min(len(columns), 2) :: 2], depth)
        yield from prober.by_group(columns, mean)


def _chased(suspects: Sequence[Suspect]) -> list[str]:
    least = max([tuning.SUSPICION, *(best.fit - tuning.RIVAL_LOG_ODDS for best in suspects[:1])])
    return list(dict.fromkeys(each.veto.group for each in suspects if each.fit > least))[:2]


def probe_cards(
    prober: Prober, groups: dict[str, Indices], suspects: Sequence[Suspect], shown: Matrix, dealt: int
) -> Iterator[Indices]:
    """Probes as places in the pool, after `dealt` chosen cards. `shown` is what the rater has seen.

    Each group first gets a card that is bad on it and very bad on one of its measures, and where groups are few,
    another for the measure alone. One or two suspects then get steps toward their thresholds.
    """
    # Few groups have few weights to learn, so their probes need serve no second purpose.
    are_few = 2 * len(groups) <= tuning.OPENING
    chased = _chased(suspects) if dealt else []
    if are_few or chased:
        prober = replace(prober, tilts=repeat(np.zeros(len(prober.pool))))
    if chased:
        # The measure on which the stopped cards were worst is tried again, alone.
        columns = suspects[0].veto.columns
        worst = np.nan_to_num(shown[suspects[0].stops][:, columns]).mean(axis=0).argmin()
        for depth in tuning.SUSPECT_STEPS:
            yield from prober.by_measure(columns[[worst]], depth)
    for cards in zip_longest(*(_steps(prober, groups[group]) for group in chased)):
        yield from (card for card in cards if card is not None)
    opening = [(columns, tuning.GROUP_BAR) for columns in groups.values()]
    opening += [(columns, np.inf) for columns in groups.values() if len(columns) > 1 and are_few]
    for columns, bar in opening[int(dealt * tuning.PROBE_SHARE) : 2 * tuning.OPENING]:
        yield from prober.by_measure(columns, tuning.MEASURE_DEPTH, bar)


CANDIDATES, CLIMBS = 48, 4


@dataclass(frozen=True)
class Choice:
    """Each new card's members; and the doubt before and after, as shares of the scores' variance."""

    members: list[Indices]
    doubt: float
    doubt_after: float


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
            reach = directions.T @ self.pool.T
            behind = tuning.REUSE_PENALTY * self.uses - reach / np.maximum(reach.std(axis=1, keepdims=True), 1e-300)
            members = np.argpartition(behind, self.rows)[:, : self.rows]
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
    fit = fit_judgement(population, evidence, open_mind=tuning.ASKING_OPEN_MIND)
    judgement, z, core = fit.judgement, population.z, population.table.core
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
    probes = list(islice(found, int(number * tuning.PROBE_SHARE)))
    draws = np.column_stack([judgement.weights, judgement.weakest, judgement.intercept])
    spread, terms = np.cov(judgement.terms(population.filled).T), judgement.terms(pool)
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


@takes(MoreCardsSettings)
def more_cards(settings: MoreCardsSettings) -> Deck:
    """The deck with further cards: those whose ratings would teach the most.

    Each is the average of 11 real rows, or fewer in a small table. If more ratings would hardly change the
    scores, the result has the warning `enough_cards`.
    """
    deck, runtime, cards = as_deck(settings.deck), Runtime(), settings.cards
    limits.enforce("The deck", len(deck.card_list) + cards, limits.CARDS, "cards")
    prepared, population = deck.prepared, make_population(deck.prepared, settings.seed)
    evidence = deck_ratings(deck, settings.ratings, settings, several(settings.withdraw), population)
    evidence = with_stated(evidence, deck, settings)
    with runtime.stage("choose"):
        choice = next_round(population, deck.card_list, evidence, cards)
    every = add_round(deck.card_list, choice.members, prepared.rows)
    notices = [*evidence.notices, *deck.prepared.notices]
    if choice.doubt - choice.doubt_after < tuning.LEAST_GAIN:
        notices.insert(0, ENOUGH_CARDS)
    summary = deck.summary | {"seconds": runtime.seconds, "doubt": choice.doubt, "expected_doubt": choice.doubt_after}
    findings = round_findings(summary, every[-cards:])
    tables = (
        card_tables(prepared, every)
        | evidence.tables
        | {name: deck.tables[name] for name in (Tables.PROFILES, Tables.INPUTS)}
    )
    deck = deck.storing(evidence.answers, evidence.chosen)
    return replace(deck, findings=findings, warnings=tuple(notices), summary=summary, tables=tables, card_list=every)
