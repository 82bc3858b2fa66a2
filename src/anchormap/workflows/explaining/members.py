"""A named anchor's evidence from its own members.

A net responds a little to any input, and that response leans along its axis of risk. So survival changes along
the anchor of a coin flip too, and only the members' own outcomes tell a real group from one.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from anchormap.anchors.survival_view import SurvivalView
from anchormap.anchors.views import AnchorViews, stacked
from anchormap.arrays import Mask, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.evaluation.resampling import Fit
from anchormap.workflows.explaining.cohort import Cohort
from anchormap.workflows.explaining.concepts import Concept
from anchormap.workflows.explaining.directions import embedded_examples
from anchormap.workflows.explaining.ranking import RankedAnchors

MOST_EXAMPLES, MOST_CANDIDATES = 500, 10_000


def _stand_ins(concept: Concept, cohort: Cohort, fit: Fit, seed: int) -> Mask:
    """Outside examples have no outcomes, so each is matched to a row of the cohort that is like it."""
    known = cohort.order[cohort.target.known[cohort.order]]
    rows = np.random.default_rng(seed).permutation(known)[:MOST_CANDIDATES]
    examples = embedded_examples(concept, fit)
    examples = examples[sample(np.arange(len(examples)), min(MOST_EXAMPLES, len(rows) // 10), seed=seed)]
    matched = linear_sum_assignment(cdist(examples, fit.outputs.embedding[rows], "sqeuclidean"))[1]
    return np.isin(np.arange(len(cohort.ids)), rows[matched])


def members_table(
    concepts: Sequence[Concept], ranked: RankedAnchors, cohort: Cohort, fit: Fit, views: AnchorViews, *, seed: int
) -> pd.DataFrame:
    """A line for each anchor, which is empty for a cluster."""
    by_name, view = {concept.name: concept for concept in concepts}, views.outcomes
    assert view is not None

    def line(concept: Concept, projection: Vector) -> Mapping[str, object]:
        if concept.examples is not None:
            return {"own_p": view.against_rest(_stand_ins(concept, cohort, fit, seed))["own_p"]}
        counts = {
            "members_share": concept.members[views.top(projection)].mean(),
            "own_rows": cohort.people(concept.members & cohort.target.known),
        }
        if concept.is_of_outcome:
            return counts
        figures = view.against_rest(concept.members)
        if np.any(concept.unknown):
            # Otherwise a coin that was flipped for the sick alone would stand for being sick.
            figures["own_p"] = np.max([figures["own_p"], view.against_rest(concept.members, ~concept.unknown)["own_p"]])
        return counts | figures

    pairs = zip(ranked.names, ranked.projections[views.rows].T, strict=True)
    lines = pd.DataFrame([line(by_name[name], projection) if name in by_name else {} for name, projection in pairs])
    always = ["members_share", "own_rows", "own_p", *["own_hazard_ratio"] * (cohort.outcome is not None)]
    return lines.reindex(columns=list(dict.fromkeys([*lines, *always]))).astype({"own_rows": "Int64"})


def curves_table(
    concepts: Sequence[Concept], ranked: RankedAnchors, views: AnchorViews, view: SurvivalView
) -> dict[str, pd.DataFrame]:
    """A curve that bears a group's name is of its members."""
    members = {
        each.name: np.flatnonzero(each.members) for each in concepts if each.examples is None and not each.is_of_outcome
    }
    curves = {
        name: view.band(members[name] if name in members else views.top(ranked.projections[views.rows, at]))
        for name, at in ranked.shown.items()
    }
    return {Tables.ANCHOR_CURVES: stacked(curves, "anchor")} if curves else {}
