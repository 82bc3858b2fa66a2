"""From clusters and concepts to anchors, in order from the shortest survival to the longest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.concepts import Concept
from anchormap.explaining.anchors.projection import Anchor, AnchorSet, length_p, mean_embedding, project
from anchormap.explaining.anchors.views import AnchorViews, OutcomeView
from anchormap.messages import InputError
from anchormap.models.ready import as_numbers
from anchormap.models.resampling import Fit, share_axes

# Among so many members, any length that matters is far beyond chance.
LENGTH_ROWS = 2_500


def embedded_examples(concept: Concept, fit: Fit) -> Matrix:
    """Outside examples are embeddings already if they are a plain matrix as wide as the embedding."""
    examples, width = concept.examples, fit.outputs.embedding.shape[1]
    if not isinstance(examples, tuple) and not hasattr(examples, "columns") and np.shape(examples)[1:] == (width,):
        examples = as_numbers(examples, f"The concept '{concept.name}'")
    elif fit.outputs.embed is not None:
        examples = fit.outputs.embed(examples)
    else:
        raise InputError(f"The concept '{concept.name}' has shape {np.shape(examples)}. Give embeddings {width} wide.")
    if len(examples) == 0 or not np.isfinite(examples).all():
        raise InputError(f"The concept '{concept.name}' has no examples, or has NaN among them.")
    return examples if fit.eraser is None else fit.eraser(examples)


def _length_p(embedding: Matrix, rows: Indices, is_member: Mask, seed: int) -> float:
    """A permutation test holds among any sample of the members and of the others."""
    own, others = (sample(np.flatnonzero(each), LENGTH_ROWS, seed=seed) for each in (is_member, ~is_member))
    if not len(own):
        return 1.0
    chosen = np.union1d(own, others)
    centred = embedding[rows[chosen]] - mean_embedding(embedding, rows[chosen])
    return length_p(centred, len(own), float(np.linalg.norm(centred[is_member[chosen]].mean(axis=0))), seed=seed)


def _anchor_set(fit: Fit, labels: Indices | None, k: int, concepts: Sequence[Concept], seed: int) -> AnchorSet:
    """Cluster anchors (Chen 2023, eq. 4) and concept anchors (eq. 6). A concept with no row has no length.

    The folds share most of their anchor rows, so only the first tests a length, unless they are apart.
    """
    embedding, rows = fit.outputs.embedding, fit.part.anchor_rows
    center = mean_embedding(embedding, rows)

    def toward(members: Indices) -> Vector:
        return mean_embedding(embedding, members) - center if len(members) else np.zeros(len(center))

    clusters = [rows[labels == label] for label in range(k)]
    anchors = [Anchor("", "cluster", members, toward(members)) for members in clusters]
    for concept in concepts:
        if concept.examples is not None:
            outside = embedded_examples(concept, fit)
            anchors.append(
                Anchor(concept.name, concept.kind, rows[:0], outside.mean(axis=0) - center, examples=len(outside))
            )
            continue
        members = rows[concept.members[rows]]
        is_tested = fit.part.number == 0 or fit.part.is_apart
        p_value = _length_p(embedding, rows, concept.members[rows], seed) if is_tested else np.nan
        anchors.append(Anchor(concept.name, concept.kind, members, toward(members), p_value))
    return AnchorSet(center, tuple(anchors), fit.eraser)


def make_anchor_sets(
    fits: Sequence[Fit],
    labels: Sequence[Indices | None],
    concepts: Sequence[Concept],
    *,
    seed: int,
    are_centred: bool = False,
) -> list[AnchorSet]:
    """For each fit, the same anchors in the same order.

    A user's model may place the rows that it didn't see apart from those that it did, each model in its own way. So
    where the folds `are_centred`, angles are taken from the centre of each one's view rows.
    """
    for concept in concepts:
        if concept.examples is not None and fits[0].outputs.embed is None and not share_axes(fits):
            raise InputError(
                f"The examples of '{concept.name}' lie in one model's axes, and each fold has its own. Define the "
                "concept by a condition or by ids."
            )
    k = max(0 if own is None else own.max() + 1 for own in labels)
    sets = [_anchor_set(fit, own, k, concepts, seed) for fit, own in zip(fits, labels, strict=True)]
    centres = (mean_embedding(fit.outputs.embedding, fit.part.view_rows) for fit in fits)
    return [replace(own, center=center) for center, own in zip(centres, sets, strict=True)] if are_centred else sets


# A direction from nine tenths of the rows is nearly that from all.
HELD_OUT_SETS = 10


def held_out_projections(fit: Fit, own: AnchorSet, person: Indices, *, seed: int) -> Matrix:
    """Every row's projections. Where the view rows give the directions, a member would pull a named group's toward
    itself, and in many dimensions be known by that alone. So each tenth of the people gets those of the rest."""
    embedding, rows, projections = fit.outputs.embedding, fit.part.view_rows, own.project(fit.outputs.embedding)
    named = [at for at, anchor in enumerate(own.anchors) if anchor.kind != "cluster" and not anchor.examples]
    if not fit.part.is_own or not named:
        return projections
    people = pd.factorize(person[rows], sort=True)[0]
    held = np.random.default_rng(seed).permutation(people.max() + 1)[people] % HELD_OUT_SETS
    is_member = [np.isin(rows, own.anchors[at].members) for at in named]
    for is_held in (held == number for number in np.unique(held)):
        center = mean_embedding(embedding, rows[~is_held])
        members = (rows[each & ~is_held] for each in is_member)
        means = np.array([mean_embedding(embedding, each) if len(each) else center for each in members])
        projections[np.ix_(rows[is_held], named)] = project(embedding[rows[is_held]], means - center, center=center)
    return projections


MOST_SHOWN = 15


def shown_anchors(kinds: Sequence[str]) -> list[int]:
    """All of a few anchors; of many, the concepts, clusters and those at the extremes and quartiles."""
    if len(kinds) <= MOST_SHOWN:
        return list(range(len(kinds)))
    named = [at for kind in ("concept", "cluster") for at, own in enumerate(kinds) if own == kind]
    return sorted({*np.linspace(0, len(kinds) - 1, 5).round().astype(int).tolist(), *named[: MOST_SHOWN - 5]})


@dataclass(frozen=True)
class RankedAnchors:
    """The same anchors in each fold's embedding, every row's `projections`, and the names that had no direction."""

    sets: Sequence[AnchorSet]
    projections: Matrix
    left_out: list[str]

    @property
    def names(self) -> list[str]:
        return [anchor.name for anchor in self.sets[0].anchors]

    @property
    def clusters(self) -> list[int]:
        return [at for at, anchor in enumerate(self.sets[0].anchors) if anchor.kind == "cluster"]

    @property
    def shown(self) -> dict[str, int]:
        """The anchors that get every view, with their places."""
        return {self.names[at]: at for at in shown_anchors([anchor.kind for anchor in self.sets[0].anchors])}


def rank_anchors(
    sets: Sequence[AnchorSet], projections: Matrix, views: AnchorViews, view: OutcomeView
) -> RankedAnchors:
    """Clusters are numbered in this order."""
    anchors, tops = sets[0].anchors, map(views.top, projections[views.rows].T)
    keys = {at: view.rank_key(rows) for at, rows in enumerate(tops) if len(rows)}
    order = sorted(keys, key=keys.__getitem__)
    clusters = [at for at in order if anchors[at].kind == "cluster"]
    names = [anchors[at].name or f"cluster {clusters.index(at) + 1}" for at in order]
    left_out = [anchor.name for at, anchor in enumerate(anchors) if at not in keys and anchor.name]
    return RankedAnchors([own.take(order, names) for own in sets], projections[:, order], left_out)


def anchors_table(ranked: RankedAnchors, words: Sequence[str], views: AnchorViews, view: OutcomeView) -> pd.DataFrame:
    """With folds, an anchor's rows and length are the folds' mean, and its length_p joins those that were tested."""
    lines = []
    for at, anchor in enumerate(ranked.sets[0].anchors):
        own = [each.anchors[at] for each in ranked.sets]
        tested = [each.length_p for each in own if not np.isnan(each.length_p)]
        line = {
            "anchor": anchor.name,
            "kind": anchor.kind,
            "description": words[at],
            "rows": round(np.mean([each.examples or views.people(each.members) for each in own])),
            "length": np.mean([np.linalg.norm(each.direction) for each in own]),
            "length_p": scipy.stats.combine_pvalues(tested).pvalue if len(tested) > 1 else anchor.length_p,
        }
        top = views.top(ranked.projections[views.rows, at])
        lines.append(line | view.summary(top) | {"top_rows": views.people(top)})
    return pd.DataFrame(lines, columns=None if lines else Tables.ANCHORS.columns[:8])
