"""How much of a net's concordance rests on each of its inputs, such as the slide and the omics."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.evaluation.judge import fold_concordance
from anchormap.explaining.findings import Place, Section, Sentences, Shown, Told, with_interval
from anchormap.explaining.study import Found, Study
from anchormap.explaining.summary import ExplainSummary, noun_of
from anchormap.messages import listing, plural
from anchormap.runtime import Runtime
from anchormap.survival.estimates import Statistic, named

# Each is a pass over every slide. Three leave a third of one shuffle's variance, which the interval includes.
SHUFFLES = 3


def shuffled_inputs(study: Study, runtime: Runtime) -> Found:
    """Harrell's C as it is, less its mean when the test rows of each fold swap one input among themselves.

    Both come from the same batches, so an input that the net ignores loses exactly nothing. The interval is paired.
    """
    judge, fitted = study.judge, study.fitted
    shufflers = [each for fit in fitted.fits if (each := fit.outputs.shuffler) is not None]
    if study.cohort.outcome is None or study.is_withheld or len(shufflers) < len(fitted.fits):
        return Found()
    fold, rng = fitted.fold[judge.rows], np.random.default_rng(study.seed)

    def concordance(group: str | None) -> Statistic:
        risk = np.zeros(len(fold))
        for number in np.unique(fold):
            rows = judge.rows[fold == number]
            donors = rows if group is None else rng.permutation(rows)
            risk[fold == number] = shufflers[number].risk(rows, group, donors, runtime.device)
        return fold_concordance(risk, judge.own, fold)

    groups = [name for name in shufflers[0].groups if all(name in each.groups for each in shufflers)]
    whole, lines = concordance(None), []
    for group in runtime.bar("Shuffling inputs", groups):
        lost = Statistic.mean([whole - concordance(group) for _ in range(SHUFFLES)])
        figures = {"concordance": whole.value, "shuffled": whole.value - lost.value}
        lines.append({"input": group} | figures | named("lost", lost.estimate(judge.own)))
    if not lines:
        return Found()
    return Found({Tables.SHUFFLED_INPUTS: pd.DataFrame(lines).sort_values("lost", ascending=False, ignore_index=True)})


def _findings(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    if (table := tables.get(Tables.SHUFFLED_INPUTS)) is None:
        return {}
    losses = (
        f"{with_interval(line['lost'], (line['lost_low'], line['lost_high']))} for '{line['input']}'"
        for line in table.to_dict("records")
    )
    said = (
        f"When one input is shuffled between {plural(noun_of(summary))}, your model's concordance of "
        f"{table['concordance'].iloc[0]:.3f} falls by {listing(losses, quote=False)}."
    )
    return {Place.BEYOND: [said]}


def _methods(summary: ExplainSummary, tables: Mapping[str, pd.DataFrame]) -> Sentences:
    said = (
        f"We permuted each of the model's inputs between held-out {plural(noun_of(summary))}, {SHUFFLES} times, and "
        "report the mean loss of Harrell's concordance, with a paired interval from the infinitesimal jackknife."
    )
    return {Place.BEYOND: [said] * (Tables.SHUFFLED_INPUTS in tables)}


TOLD = Told(_findings, lambda *_: {}, _methods)


def show(tables: Mapping[str, pd.DataFrame]) -> Shown:
    section = Section(Place.BEYOND, "shuffled", "Which inputs does it lean on?", "shuffling.html")
    return Shown(sections=[section] * (Tables.SHUFFLED_INPUTS in tables))
