"""The cohorts that a model has met, in the form in which their rows are known again."""

from dataclasses import dataclass, field

import pandas as pd

from anchormap.arrays import PRIVATE_FIELD, Array, Mask, Matrix, Vector
from anchormap.tables.feature_rows import FeatureRows


@dataclass(frozen=True)
class KnownCohort:
    """Its `size` and observed `curve` and, unless the model was sent alone, its rows and which of them `taught` it."""

    size: int
    curve: pd.DataFrame | None
    features: FeatureRows | None = field(default=None, metadata=PRIVATE_FIELD)
    projections: Matrix | None = field(default=None, metadata=PRIVATE_FIELD)
    times: Vector | None = field(default=None, metadata=PRIVATE_FIELD)
    taught: Mask | None = field(default=None, metadata=PRIVATE_FIELD)
    ids: Array | None = field(default=None, metadata=PRIVATE_FIELD)
