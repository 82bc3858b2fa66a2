"""One recipe fitted to each part of a cohort, so that every judged row has a model that didn't see it.

A single split is one fold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from anchormap.arrays import Indices
from anchormap.models.model import Model, Outputs, Patients, mean_of
from anchormap.models.predictions import Predictions, pool_predictions
from anchormap.runtime import Runtime
from anchormap.survival.outcome import Target


@dataclass(frozen=True)
class Part:
    """The rows of each role, for one model. It is the part of this `number`, `of` so many."""

    training: Indices
    validating: Indices
    anchor_rows: Indices
    view_rows: Indices
    number: int = 0
    of: int = 1

    @property
    def taught(self) -> Indices:
        """All whose outcomes the model may learn from."""
        return np.r_[self.training, self.validating]


M = TypeVar("M", bound=Model)
Learner = Callable[[Patients, Target, Part, Runtime], M]
"""Fits a model to a part's training rows."""


@dataclass(frozen=True)
class Fit:
    """A part's model, and its answers for every row."""

    part: Part
    model: Model
    outputs: Outputs


@dataclass(frozen=True)
class Folds:
    """The `parts` of a cohort, and the `fold` that says which part's model answers for each row."""

    parts: Sequence[Part]
    fold: Indices

    def learn(
        self, learner: Learner[M], patients: Patients, target: Target, runtime: Runtime, *, share: str | None = None
    ) -> list[M]:
        """Each part's model. Parts may `share` the workers, as in `Runtime.map`, or else have them all in turn."""
        if len(self.parts) == 1:
            return [learner(patients, target, self.parts[0], runtime)]
        if share is None:
            return [learner(patients, target, part, runtime) for part in runtime.bar("Folds", self.parts)]
        tasks = [(patients, target, part, Runtime(1, runtime.device)) for part in self.parts]
        return runtime.map("Folds", learner, tasks, share=share)

    def answered(self, models: Sequence[Model], patients: Patients) -> "Resampled":
        pairs = zip(self.parts, models, strict=True)
        return Resampled([Fit(part, model, model.outputs(patients)) for part, model in pairs], self.fold)

    def fit(
        self, learner: Learner[Model], patients: Patients, target: Target, runtime: Runtime, *, share: str | None = None
    ) -> "Resampled":
        return self.answered(self.learn(learner, patients, target, runtime, share=share), patients)


@dataclass(frozen=True)
class Resampled:
    fits: Sequence[Fit]
    fold: Indices

    @property
    def lead(self) -> Fit:
        """The fit that stands for all where folds can't be pooled, as their embeddings share no axes."""
        return self.fits[0]

    @cached_property
    def model(self) -> Model:
        """The model for new rows."""
        return mean_of([fit.model for fit in self.fits])

    @cached_property
    def predictions(self) -> Predictions:
        """Each row's, from its own fold."""
        return pool_predictions([fit.outputs for fit in self.fits], self.fold)
