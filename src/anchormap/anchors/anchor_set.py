"""One embedding's anchors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anchormap.anchors.projection import project
from anchormap.arrays import Indices, Matrix, Vector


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
class AnchorSet:
    """One embedding's anchors."""

    center: Vector
    anchors: tuple[Anchor, ...]

    @property
    def directions(self) -> Matrix:
        return np.array([anchor.direction for anchor in self.anchors]).reshape(-1, len(self.center))

    def project(self, embeddings: Matrix) -> Matrix:
        return project(embeddings, self.directions, center=self.center)

    def take(self, order: Sequence[int], names: Sequence[str] | None = None) -> "AnchorSet":
        """The anchors at these places, under new names if given."""
        anchors = [self.anchors[at] for at in order]
        names = [anchor.name for anchor in anchors] if names is None else names
        return AnchorSet(self.center, tuple(replace(a, name=n) for a, n in zip(anchors, names, strict=True)))
