"""Each rater's own judgement, and that of a panel whose members disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix, Vector
from anchormap.catalogue.tables import Tables
from anchormap.organizing import tuning
from anchormap.organizing.scoring.bands import ranked
from anchormap.organizing.scoring.evidence import Evidence
from anchormap.organizing.scoring.fitting import Fit, as_scorer, exact_judgement, fit_judgement
from anchormap.organizing.scoring.judgement import DRAWS, Judgement, stated_table, weight_tables
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scorer

LEAST_CARDS, MOST_RATERS = 12, 20


@dataclass(frozen=True)
class Panel:
    """The panel's scorer, the fit to all answers `pooled`, and each rater's own scorer if there are several."""

    scorer: Scorer
    pooled: Fit | None
    raters: dict[str, Scorer]
    is_divided: bool

    def tables(self, population: Population, stated: Vector | None) -> dict[str, pd.DataFrame]:
        judgement, measures = self.scorer.judgement, population.measures
        tables = weight_tables(judgement, measures, population.filled) | rater_tables(population, self.raters)
        return tables if stated is None else tables | {Tables.STATED_WEIGHTS: stated_table(measures, stated, judgement)}

    @property
    def raters_disagree(self) -> bool | None:
        return self.is_divided if self.raters else None


def _each_rater(evidence: Evidence) -> Iterator[tuple[str, Evidence, int]]:
    """The evidence of each who answered enough, with the number of their answers."""
    cards, choices = {card.name: card for card in evidence.cards}, evidence.choices
    ratings = evidence.tables.get(Tables.RATINGS, pd.DataFrame(columns=Tables.RATINGS.columns))
    for name in sorted({*ratings["rater"], *(choices.raters if choices else ())}):
        own, chosen = ratings[ratings["rater"] == name], choices and choices.take(choices.raters == name)
        own = own if len(own) >= LEAST_CARDS and own["rating"].nunique() > 1 else own[:0]
        if (size := len(own) + (len(chosen.signs) if chosen else 0)) >= LEAST_CARDS:
            rated, values = tuple(cards[card] for card in own["card"]), own[["rating"]].to_numpy(float)
            yield (
                name,
                replace(
                    evidence, kind=evidence.kind if rated else "choices", cards=rated, values=values, choices=chosen
                ),
                size,
            )


def rater_scorers(population: Population, evidence: Evidence, gaps: str) -> dict[str, Scorer]:
    """One for each of several raters, with the busiest first if there are too many."""
    able = sorted(_each_rater(evidence), key=lambda each: -each[2])
    return {
        name: as_scorer(population, alone, fit_judgement(population, alone).judgement, gaps)
        for name, alone, _ in able[: MOST_RATERS if len(able) > 1 else 0]
    }


def disagree(judgements: Sequence[Judgement], filled: Matrix) -> bool:
    """Whether two raters differ on a veto, or their standardised scores by more than the doubt in each explains."""
    drawn = [each.draws(filled[:: 1 + len(filled) // 1_000]) for each in judgements]
    drawn = [(own - own.mean(axis=0)) / np.maximum(own.std(axis=0), 1e-12) for own in drawn]
    return len({tuple(veto.group for veto in each.vetoes) for each in judgements}) > 1 or any(
        np.mean((one.mean(axis=1) - other.mean(axis=1)) ** 2)
        > tuning.APART * (one.var(axis=1) + other.var(axis=1)).mean()
        for one, other in combinations(drawn, 2)
    )


def panel_judgement(judgements: Sequence[Judgement], filled: Matrix) -> Judgement:
    """Each draw is a blend of the raters, most often near one of them, with harsh and kind raters levelled.

    Its mean is theirs, and its doubt spans them. Without the blends between, no draw would be near the published score.
    """
    levels, size = np.array([each.mean_score(filled).mean() for each in judgements]), len(judgements)
    moved = list(zip(judgements, levels.mean() - levels, strict=True))
    blends = np.random.default_rng(0).dirichlet(np.full(size, 1 / size), DRAWS)

    def blended(draws: Sequence[Array]) -> Array:
        mixed = np.einsum("dr,rd...->d...", blends, np.array(draws))
        return mixed + np.mean(draws, axis=(0, 1)) - mixed.mean(axis=0)

    return Judgement(
        blended([each.intercept + shift for each, shift in moved]),
        blended([each.weights for each in judgements]),
        blended([each.weakest for each in judgements]),
        judgements[0].groups,
        float(np.sqrt(np.mean([each.noise**2 for each in judgements]))),
        tuple(
            replace(veto, level=veto.level + (1 - veto.keep) * shift, share=1 / size)
            for each, shift in moved
            for veto in each.vetoes
        ),
        float(np.mean([each.misfit for each in judgements])),
    ).levelled(filled)


def fit_panel(population: Population, evidence: Evidence, gaps: str, pooled: Fit | None = None) -> Panel:
    """Stated weights are exact if there is no other evidence. Raters who agree are one rater with less noise."""
    if evidence.is_exact and evidence.stated is not None:
        return Panel(
            as_scorer(population, evidence, exact_judgement(population, evidence.stated), gaps), None, {}, False
        )
    pooled, raters = pooled or fit_judgement(population, evidence), rater_scorers(population, evidence, gaps)
    judgements = [each.judgement for each in raters.values()]
    is_divided = disagree(judgements, population.filled)
    judgement = panel_judgement(judgements, population.filled) if is_divided else pooled.judgement
    return Panel(as_scorer(population, evidence, judgement, gaps), pooled, raters, is_divided)


def rater_tables(population: Population, raters: dict[str, Scorer]) -> dict[str, pd.DataFrame]:
    weights, ranks, rows = [], [], population.table.rows
    for name, scorer in raters.items():
        own = scorer.group_weights(population.filled)
        weights.append(pd.DataFrame({"rater": name} | dict(own.items())))
        score = scorer.published(scorer.reported(rows), rows.noise)
        rank = pd.Series(ranked(score), dtype="Int64")
        ranks.append(pd.DataFrame({"rater": name, "id": rows.ids, "score": score, "rank": rank}))
    tables = {Tables.RATER_WEIGHTS: weights, Tables.RATER_RANKS: ranks}
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts}
