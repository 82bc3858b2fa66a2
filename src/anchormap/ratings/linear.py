"""The default method: the linear fit is the score."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.catalogue.tables import Tables
from anchormap.ratings.baselines import baseline_table, row_accuracy
from anchormap.ratings.cards import Card
from anchormap.ratings.evidence import Evidence, on_cards
from anchormap.ratings.fitting import descriptor_scorer, held_out_by_fit
from anchormap.ratings.method import Learned
from anchormap.ratings.panel import fit_panel
from anchormap.ratings.population import Population
from anchormap.ratings.reading import LEAST_RATED
from anchormap.ratings.vetoes import veto_table
from anchormap.runtime import Runtime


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
