"""From clusters and concepts to anchors: directions, and every row's projection on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.anchors.projection import length_p, mean_embedding, project
from anchormap.arrays import Indices, Matrix, Vector
from anchormap.messages import InputError, Notice, listing
from anchormap.models.ready import as_numbers
from anchormap.workflows.concepts import Concept
from anchormap.workflows.fitting import Fit


@dataclass(frozen=True)
class Anchor:
    """A direction from the centre of the anchor rows to the centre of the `members` among them."""

    name: str
    kind: str
    members: Indices
    direction: Vector
    length_p: float = np.nan
    examples: int = 0


@dataclass(frozen=True)
class Compass:
    """One embedding's anchors."""

    center: Vector
    anchors: tuple[Anchor, ...]

    @property
    def directions(self) -> Matrix:
        return np.array([anchor.direction for anchor in self.anchors]).reshape(-1, len(self.center))

    def project(self, embeddings: Matrix) -> Matrix:
        return project(embeddings, self.directions, center=self.center)

    def take(self, order: Sequence[int], names: Sequence[str] | None = None) -> "Compass":
        """The anchors at these places, under new names if given."""
        anchors = [self.anchors[at] for at in order]
        names = [anchor.name for anchor in anchors] if names is None else names
        return Compass(self.center, tuple(replace(a, name=n) for a, n in zip(anchors, names, strict=True)))


def _embedded(concept: Concept, fit: Fit) -> Matrix:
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


def _compass(fit: Fit, labels: Indices | None, k: int, concepts: Sequence[Concept], seed: int) -> Compass:
    """Cluster anchors (Chen 2023, eq. 4) and concept anchors (eq. 6). A concept with no row has no length."""
    embedding, rows = fit.outputs.embedding, fit.part.anchor_rows
    center = mean_embedding(embedding, rows)

    def toward(members: Indices) -> Vector:
        return mean_embedding(embedding, members) - center if len(members) else np.zeros(len(center))

    clusters = [rows[labels == label] for label in range(k)]
    anchors = [Anchor("", "cluster", members, toward(members)) for members in clusters]
    centred = embedding[rows] - center
    for concept in concepts:
        if concept.examples is not None:
            outside = _embedded(concept, fit)
            anchors.append(
                Anchor(concept.name, concept.kind, rows[:0], outside.mean(axis=0) - center, examples=len(outside))
            )
            continue
        members = rows[concept.members[rows]]
        direction = toward(members)
        p_value = length_p(centred, len(members), float(np.linalg.norm(direction)), seed=seed) if len(members) else 1
        anchors.append(Anchor(concept.name, concept.kind, members, direction, p_value))
    return Compass(center, tuple(anchors))


def make_compasses(
    fits: Sequence[Fit], labels: Sequence[Indices | None], concepts: Sequence[Concept], *, seed: int
) -> list[Compass]:
    """For each fit, the same anchors in the same order."""
    k = max(0 if own is None else own.max() + 1 for own in labels)
    return [_compass(fit, own, k, concepts, seed) for fit, own in zip(fits, labels, strict=True)]


def lengthless_notices(compass: Compass, usable: Sequence[int]) -> list[Notice]:
    if not (names := [a.name for at, a in enumerate(compass.anchors) if at not in usable and a.name]):
        return []
    message = f"Left out for having no anchor rows, or no direction from the centre: {listing(names)}."
    return [Notice("no_direction", message)]
