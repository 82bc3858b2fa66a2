"""A head's risk, shared out among the anchors, as an embedding's own dimensions mean nothing to a reader."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from anchormap.arrays import Array, Indices, Matrix, Vector, chunks, thinned, unit_rows
from anchormap.attribution.shapley import answers, shapley_values
from anchormap.explaining.explained import Explained
from anchormap.explaining.settings import NewRows
from anchormap.models.erasure import Eraser
from anchormap.models.model import FittedModel, Outputs, Patients

# As many as a sheet shows.
MOST_ANCHORS = 8
# Clusters' directions add up to about nothing. To span that remainder too would take huge shares that cancel.
LEAST_SPAN = 0.2
# Stand-ins that give the strata their shares to a twentieth.
STRATA_ROWS = 20
REST = "the rest of the embedding"


@dataclass(frozen=True)
class AlongAnchors:
    """The `patients` against the cohort's `center`. Each one's way from there is split, by least squares, into a step
    along each of the `directions` and a rest. If there are `strata`, that column plays too, against `usual` ones.
    What the `eraser` takes out belongs to the rest."""

    model: FittedModel
    patients: Patients
    center: Vector
    directions: Mapping[str, Vector]
    strata: str | None
    usual: Indices
    eraser: Eraser | None = None

    @property
    def players(self) -> list[str]:
        return [*self.directions, REST, *filter(None, [self.strata])]

    def _answers(self, whose: Indices, times: Vector, axes: Matrix, steps: Matrix, rest: Matrix) -> Matrix:
        along = steps[whose[:, : len(axes)], np.arange(len(axes))] @ axes
        stratum = None if self.strata is None else np.r_[self.usual, self.patients.stratum][whose[:, -1]]
        own = Patients(len(whose), stratum=stratum, answers=Outputs(self.center + along + rest[whose[:, len(axes)]]))
        return answers(self.model.predict(own), len(whose), times)

    def shapley_values(self, times: Vector) -> tuple[Vector, Array]:
        """For the log risk, and then for the risk by each time."""
        assert self.patients.answers is not None
        axes = unit_rows(np.reshape(list(self.directions.values()), (-1, len(self.center))))
        ways = np.pad(self.patients.answers.embedding - self.center, ((len(self.usual), 0), (0, 0)))
        kept = ways if self.eraser is None else ways - ways @ self.eraser.reads @ self.eraser.writes
        steps = kept @ np.linalg.pinv(axes, LEAST_SPAN)
        ask = partial(self._answers, times=times, axes=axes, steps=steps, rest=ways - steps @ axes)

        def in_chunks(whose: Indices) -> Matrix:
            return np.concatenate([ask(whose[part]) for part in chunks(len(whose), width=4 * len(self.center))])

        return shapley_values(in_chunks, len(self.players), len(self.usual), self.patients.size)


def along_anchors(result: Explained, patients: Patients, given: NewRows) -> AlongAnchors:
    """Along the supported anchors. A frozen embedding has the same axes in every fold, so their means will do."""
    fitted = result.fitted
    center = np.mean([each.center for each in fitted.spaces], axis=0, dtype=float)
    directions = np.mean([each.directions for each in fitted.spaces], axis=0, dtype=float)
    supported = np.flatnonzero(result.anchors["verdict"] == "supported")
    named = {f"along {fitted.anchors[at]}": directions[at] for at in thinned(supported, MOST_ANCHORS)}
    strata, usual = fitted.stand_ins().stratum, np.zeros(1, int)
    usual = usual if strata is None else thinned(np.sort(strata), STRATA_ROWS)
    column = fitted.strata.name if fitted.strata else None
    return AlongAnchors(fitted.model(given), patients, center, named, column, usual, fitted.spaces[0].eraser)
