"""From clusters and concepts to anchors: directions, and every row's projection on them."""

from collections.abc import Sequence

import numpy as np

from anchormap.anchors.anchor_set import Anchor, AnchorSet
from anchormap.anchors.projection import length_p, mean_embedding
from anchormap.arrays import Indices, Mask, Matrix, Vector, sample
from anchormap.evaluation.resampling import Fit
from anchormap.messages import InputError
from anchormap.models.ready import as_numbers
from anchormap.workflows.explaining.concepts import Concept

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
    return examples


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

    The folds share most of their anchor rows, so only the first tests a length.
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
        p_value = _length_p(embedding, rows, concept.members[rows], seed) if fit.part.number == 0 else np.nan
        anchors.append(Anchor(concept.name, concept.kind, members, toward(members), p_value))
    return AnchorSet(center, tuple(anchors))


def make_anchor_sets(
    fits: Sequence[Fit], labels: Sequence[Indices | None], concepts: Sequence[Concept], *, seed: int
) -> list[AnchorSet]:
    """For each fit, the same anchors in the same order."""
    k = max(0 if own is None else own.max() + 1 for own in labels)
    return [_anchor_set(fit, own, k, concepts, seed) for fit, own in zip(fits, labels, strict=True)]
