"""`--method paper`: gaps are filled from the tree, the nets learn the first ratings, and theirs is the score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from anchormap.arrays import Array, Indices, Mask, Matrix, Vector
from anchormap.messages import InputError
from anchormap.organizing.asking.cards import Card
from anchormap.organizing.paper.fitted_map import MetaFeatures
from anchormap.organizing.paper.trees import Tree, tree_fill
from anchormap.organizing.scoring.evidence import Evidence, averaging, holdouts, on_cards
from anchormap.organizing.scoring.linear import fit_panel
from anchormap.organizing.scoring.measures import Measure, group_members, has_measures, weights
from anchormap.organizing.scoring.method import Learned
from anchormap.organizing.scoring.population import Population
from anchormap.organizing.scoring.scorer import Sampler, Scored, Scorer, score_draws
from anchormap.organizing.scoring.table import Rows
from anchormap.runtime import Runtime

NET_FOLDS = 8


@dataclass(frozen=True)
class PaperScore:
    """A `Method`. The nets' spread is no interval, so it takes the linear fit's draws, around the nets' own order.

    `slopes` is the straight line nearest to the score, intercept last. That is all that can be said of its parts.
    """

    linear: Scorer
    tree: Tree
    nets: MetaFeatures
    slopes: Vector
    gap_treatment = "fill"
    no_workbook = "The paper's method has no audit workbook: its score comes from nets, which no formula can follow."

    @property
    def parts(self) -> list[str]:
        return [*self.linear.parts, "(not linear)"]

    @property
    def measures(self) -> tuple[Measure, ...]:
        return self.linear.measures

    @property
    def counts(self) -> Mask:
        return self.linear.counts

    @property
    def average(self) -> Vector:
        return self.linear.average

    @property
    def compared_by(self) -> Scorer:
        return self.linear

    def is_held(self, rows: Rows) -> Mask:
        return self.linear.is_held(rows)

    def group_weights(self, filled: Matrix) -> pd.DataFrame:
        return self.linear.group_weights(filled)

    def score(self, rows: Rows, runtime: Runtime, z: Matrix | None = None) -> Scored:
        scored = self.linear.score(rows, runtime, z)
        inputs = self.fills(scored)[0] * weights(self.measures)
        (score,) = self.nets.each_block(lambda _, outputs: [outputs[:, 0]], inputs, runtime)
        with threadpool_limits(1):
            parts = (inputs * self.slopes[:-1]) @ group_members(self.measures)[1]
        parts = np.column_stack([parts, score - parts.sum(axis=1) - self.slopes[-1]])
        return scored._replace(score=score, contributions=parts, is_scored=has_measures(scored.z))

    def unbounded(self, rows: Rows) -> Vector:
        return self.score(rows, Runtime()).score

    def bounded(self, score: Array) -> Array:
        return score

    def fills(self, scored: Scored) -> tuple[Matrix, Matrix]:
        """The nets see noisy values as cards do, shrunk."""
        return tree_fill(np.where(np.isnan(scored.z), np.nan, scored.assessment.filled), self.tree)

    def _draws(self, line: Matrix, scored: Scored, rows: Indices | slice) -> Matrix:
        centre = np.interp(scored.score[rows], *line)
        return np.interp(score_draws(centre, scored.assessment.take(rows), self.linear.judgement), *line[::-1])

    def sampler(self, field: Rows, scores: Vector) -> Sampler:
        """A score is carried to the linear one of the same rank, drawn there, and carried back."""
        return partial(self._draws, np.sort([scores, self.linear.unbounded(field)]))

    def class_chances(self, scored: Scored, classes: int) -> Matrix:
        around_nets = scored._replace(assessment=scored.assessment._replace(score=scored.score))
        return self.linear.class_chances(around_nets, classes)


def learn_paper(
    population: Population, evidence: Evidence, cards: Sequence[Card], gaps: str, runtime: Runtime
) -> Learned:
    if gaps != "fill" and evidence.cards:
        raise InputError("--method paper fills gaps from its tree. Leave --gaps out.")
    if evidence.outcome is not None and not evidence.outcome.is_plain:
        raise InputError(
            "--method paper averages rows on cards, which can't allow for --entry, --weights or --strata. "
            "Leave --method out."
        )
    if not evidence.cards:
        raise InputError("--method paper learns from rated cards or labels, and there are none. Leave --method out.")
    from sklearn.linear_model import Ridge

    from anchormap.organizing.paper.teaching import teach_nets

    z, core, tree, seed = population.z, population.table.core, population.table.measure_tree, population.seed
    judged = on_cards(evidence, cards, len(z))
    with runtime.stage("judgement"), threadpool_limits(1):
        panel = fit_panel(population, evidence, gaps)
    inputs, first = tree_fill(z[core], tree)[0] * weights(population.measures), judged.of_rows(len(z))[core]
    with threadpool_limits(1):
        taught = teach_nets(inputs, first, seed=seed, runtime=runtime)
    with runtime.stage("validation"):
        means = averaging(judged.cards, len(z))
        fold = holdouts(means, min(NET_FOLDS, len(judged.cards)), seed=seed)[0]
        predicted = taught.held_out(means[:, core], fold, runtime)
    with threadpool_limits(1):
        line = Ridge(alpha=1.0).fit(inputs, taught.features.read(inputs, runtime.device)[1][:, 0])
    method = PaperScore(panel.scorer, tree, taught.features, np.append(line.coef_, line.intercept_))
    tables = panel.tables(population, evidence.stated)
    return Learned(method, judged, predicted, first[:, 0], tables, panel.raters_disagree, taught=taught)
