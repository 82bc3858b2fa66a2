"""Each rater's own judgement, and that of a panel whose members disagree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables
from anchormap.ratings.evidence import Evidence
from anchormap.ratings.fitting import fit_scorer
from anchormap.ratings.intervals import ranked
from anchormap.ratings.judgement import Judgement, weight_tables
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import has_measures
from anchormap.ratings.scorer import Scorer

LEAST_CARDS, MOST_RATERS = 12, 20


@dataclass(frozen=True)
class Panel:
    """The pooled scorer, and each rater's own if there are several."""

    scorer: Scorer
    raters: dict[str, Scorer]
    is_divided: bool


def rater_scorers(population: Population, evidence: Evidence) -> dict[str, Scorer]:
    """One for each of several raters who rated enough cards, with the busiest first if there are too many."""
    if Tables.RATERS not in evidence.tables:
        return {}
    cards, lines = {card.name: card for card in evidence.cards}, evidence.tables[Tables.RATINGS].groupby("rater")
    able = [(str(name), own) for name, own in lines if len(own) >= LEAST_CARDS and own["rating"].nunique() > 1]
    scorers = {}
    for name, own in sorted(able, key=lambda each: -len(each[1]))[: MOST_RATERS if len(able) > 1 else 0]:
        alone = replace(
            evidence, cards=tuple(cards[card] for card in own["card"]), values=own[["rating"]].to_numpy(float)
        )
        scorers[name] = fit_scorer(population, alone)
    return scorers


def disagree(judgements: Sequence[Judgement], filled: Matrix) -> bool:
    """Whether two raters differ on a veto, or their standardised scores by more than the doubt in each explains."""
    drawn = [each.draws(filled[:: 1 + len(filled) // 1_000]) for each in judgements]
    drawn = [(own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-12) for own in drawn]
    return len({tuple(veto.group for veto in each.vetoes) for each in judgements}) > 1 or any(
        np.mean((one.mean(axis=1) - other.mean(axis=1)) ** 2) > one.var(axis=1).mean() + other.var(axis=1).mean()
        for one, other in combinations(drawn, 2)
    )


def panel_judgement(judgements: Sequence[Judgement], filled: Matrix) -> Judgement:
    """All raters' draws together, with harsh and kind raters levelled. Its mean is theirs, and its doubt spans them."""
    levels = np.array([each.draws(filled).mean() for each in judgements])
    moved = list(zip(judgements, levels.mean() - levels, strict=True))
    return Judgement(
        np.concatenate([each.intercept + shift for each, shift in moved]),
        np.vstack([each.weights for each in judgements]),
        np.concatenate([each.weakest for each in judgements]),
        judgements[0].groups,
        float(np.sqrt(np.mean([each.noise**2 for each in judgements]))),
        tuple(
            replace(veto, level=veto.level + (1 - veto.keep) * shift, share=1 / len(moved))
            for each, shift in moved
            for veto in each.vetoes
        ),
    )


def fit_panel(population: Population, evidence: Evidence) -> Panel:
    """Raters who agree are one rater with less noise."""
    scorer, raters = fit_scorer(population, evidence), rater_scorers(population, evidence)
    judgements = [each.judgement for each in raters.values()]
    if not disagree(judgements, population.filled):
        return Panel(scorer, raters, is_divided=False)
    return Panel(replace(scorer, judgement=panel_judgement(judgements, population.filled)), raters, is_divided=True)


def rater_tables(population: Population, raters: dict[str, Scorer]) -> dict[str, pd.DataFrame]:
    weights, ranks, is_scored = [], [], has_measures(population.z)
    for name, scorer in raters.items():
        own = weight_tables(scorer.judgement, population.measures, population.filled)[Tables.GROUP_WEIGHTS]
        weights.append(pd.DataFrame({"rater": name} | dict(own.items())))
        score = pd.Series(scorer.bounded(scorer.assess(population.z).score)).where(is_scored)
        ranks.append(
            pd.DataFrame({"rater": name, "id": population.table.rows.ids, "score": score, "rank": ranked(score)})
        )
    tables = {Tables.RATER_WEIGHTS: weights, Tables.RATER_RANKS: ranks}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}
