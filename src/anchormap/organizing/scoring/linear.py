"""The default method: the linear fit is the score."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from threadpoolctl import threadpool_limits

from anchormap.arrays import Vector, known_mean
from anchormap.catalogue.tables import Tables
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.asking.raters import LEAST_RATED
from anchormap.organizing.scoring.evidence import Evidence, on_cards
from anchormap.organizing.scoring.fitting import Fit, descriptor_scorer, held_out_by_fit
from anchormap.organizing.scoring.measures import group_columns
from anchormap.organizing.scoring.method import Learned, score_rows
from anchormap.organizing.scoring.panel import fit_panel
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Scorer, veto_table
from anchormap.organizing.scoring.skill import spearman
from anchormap.runtime import Runtime

ACCURACY_ROWS, ACCURACY_DRAWS = 2_500, 100


def baseline_table(population: Population, evidence: Evidence, fit: Fit, learned: Vector) -> pd.DataFrame:
    """Mean absolute errors on the same held-out cards, and how much less the `learned` predictions err, with 90%
    intervals."""
    groups, ratings, known = len(group_columns(population.measures)), evidence.values[:, 0], ~np.isnan(learned)
    rivals = {"equal": np.ones(groups) / groups if groups else None}
    weights, own, lines = evidence.weights[known], np.abs(learned - ratings)[known], []
    for name, stated in (rivals | {"stated": evidence.stated}).items():
        if stated is not None:
            predicted = held_out_by_fit(population, evidence, fit, only=population.design.exactly(stated))
            errors = np.abs(predicted - ratings)[known]
            gain, freedom = np.average(errors - own, weights=weights), max(weights.sum() - 1, 1)
            reach = stdtrit(freedom, 0.95) * np.sqrt(np.average((errors - own - gain) ** 2, weights=weights) / freedom)
            lines.append((name, np.average(errors, weights=weights), gain, gain - reach, gain + reach))
    lines.append(("learned", np.average(own, weights=weights), np.nan, np.nan, np.nan))
    return pd.DataFrame(lines, columns=Tables.BASELINES.columns)


def row_accuracy(population: Population, scorer: Scorer) -> dict[str, float]:
    """The rank correlation to expect between rows' scores and the expert's own view of them, with a 90% interval.

    Each draw of the weights stands for one expert that this one might be. The expert sees only what a row
    reports, so that a gap counts as the rest of its group, or as average if the whole group is missing.
    """
    some, judgement = population.rows[:: 1 + len(population.rows) // ACCURACY_ROWS], scorer.judgement
    score = score_rows(scorer, population.table.rows.take(some), Runtime()).score
    z, rest, rng = population.z[some], np.zeros((len(some), len(scorer.measures))), np.random.default_rng(0)
    for own in group_columns(population.measures).values():
        rest[:, own] = np.nan_to_num(known_mean(z[:, own], axis=1))[:, None]
    seen = np.where(np.isnan(z), rest, z)
    drawn = judgement.mean_score(seen)[:, None] + judgement.deviations(seen, judgement.least(seen))
    views = drawn[:, np.linspace(0, drawn.shape[1] - 1, ACCURACY_DRAWS).astype(int)]
    views += judgement.misfit * rng.standard_normal(views.shape)
    for veto in judgement.vetoes:
        views -= (veto.chance(veto.standing(z))[:, None] > rng.random(ACCURACY_DRAWS)) * veto.loss(views)
    each = [spearman(score, view) for view in views.T]
    low, high = np.quantile(each, [0.05, 0.95])
    return {"spearman": float(np.mean(each)), "low": float(low), "high": float(high)}


def learn_linear(
    population: Population, evidence: Evidence, cards: Sequence[Card], gaps: str, runtime: Runtime
) -> Learned:
    size = len(population.z)
    first = (on_cards(evidence, cards, size) if evidence.classes else evidence).of_rows(size)[population.table.core]
    tables: dict[str, pd.DataFrame] = {}
    with runtime.stage("judgement"), threadpool_limits(1):
        panel, predicted = fit_panel(population, evidence, gaps), np.empty(0)
        scorer, fit = panel.scorer, panel.pooled
        if fit and evidence.cards:
            predicted = held_out_by_fit(population, evidence, fit)
            # Labels that came from a model would flatter whichever score is most like that model.
            if np.isfinite(predicted).sum() >= LEAST_RATED and not evidence.relabel:
                tables[Tables.BASELINES] = baseline_table(population, evidence, fit, predicted)
        if vetoes := scorer.judgement.vetoes:
            tables[Tables.VETOES] = veto_table(vetoes, population.measures, population.z, scorer.base)
        accuracy = row_accuracy(population, scorer) if fit else None
        columns = enumerate(evidence.descriptors, 1 + len(evidence.classes))
        descriptors = {name: descriptor_scorer(population, evidence, at) for at, name in columns}
    return Learned(scorer, panel, evidence, predicted, first[:, 0], tables, accuracy, descriptors)
