"""The default method: the linear fit is the score, and nets learn it only for the map."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.arrays import Matrix
from anchormap.catalogue.tables import Tables
from anchormap.ratings.baselines import baseline_table, row_accuracy
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, on_cards
from anchormap.ratings.fitting import held_out_by_fit
from anchormap.ratings.method import Learned
from anchormap.ratings.panel import fit_panel
from anchormap.ratings.population import Population
from anchormap.ratings.preparation import weights
from anchormap.ratings.reading import LEAST_RATED
from anchormap.ratings.scorer import Scorer
from anchormap.ratings.vetoes import veto_table
from anchormap.runtime import Runtime

if TYPE_CHECKING:
    from anchormap.geometry.teaching import Taught


def _teach(population: Population, scorer: Scorer, first: Matrix, runtime: Runtime) -> "Taught":
    """The linear fit's scores take the place of the first column of the core rows' `first` ratings."""
    from anchormap.geometry.teaching import teach_nets

    core = scorer.assess(population.z[population.table.core])
    values = np.column_stack([scorer.bounded(core.score), first[:, 1:]])
    # Taught the score alone, which is smooth and noiseless, the nets forget all else and the map thins to
    # a curve. Each group's part of the score keeps rows apart that reach one score in different ways.
    parts = core.contributions - core.contributions.mean(axis=0)
    aids = 0.5 + 0.45 * parts / max(np.abs(parts).max(), 1e-12)
    return teach_nets(core.filled * weights(scorer.measures), values, aids, seed=population.seed, runtime=runtime)


def learn_linear(population: Population, evidence: Evidence, cards: Sequence[Card], runtime: Runtime) -> Learned:
    size = len(population.z)
    first = (on_cards(evidence, cards, size) if evidence.classes else evidence).of_rows(size)[population.table.core]
    tables: dict[str, pd.DataFrame] = {}
    with runtime.stage("judgement"), threadpool_limits(1):
        panel = fit_panel(population, evidence)
        scorer, vetoes = panel.scorer, panel.scorer.judgement.vetoes
        predicted = held_out_by_fit(population, evidence, vetoes=vetoes) if evidence.cards else np.empty(0)
        if vetoes:
            tables[Tables.VETOES] = veto_table(vetoes, population.measures, population.z, scorer.base)
        # Labels that came from a model would flatter whichever score is most like that model.
        if np.isfinite(predicted).sum() >= LEAST_RATED and not evidence.relabel:
            tables[Tables.BASELINES] = baseline_table(population, evidence, predicted)
        accuracy = row_accuracy(population, scorer) if evidence.cards else None
    teach = partial(_teach, population, scorer, first, runtime)
    return Learned(scorer, panel, evidence, predicted, teach, first[:, 0], tables, accuracy)
