"""Whether a changed row is one that the data could hold."""

import numpy as np

from anchormap.arrays import Mask, Matrix


def unlike_any(rows: Matrix, known: Matrix, changed: Mask) -> Mask:
    """For each row: whether a `changed` input, given all the others, lies beyond where it does in any `known` row."""
    spread = np.where(known.std(axis=0) > 0, known.std(axis=0), 1)
    rows, known = ((each - known.mean(axis=0)) / spread for each in (rows, known))
    surprise = np.linalg.inv(known.T @ known / len(known) + 0.01 * np.eye(known.shape[1]))[:, changed]
    seen, now = known @ surprise, rows @ surprise
    return ((now < seen.min(axis=0) - 1e-6) | (now > seen.max(axis=0) + 1e-6)).any(axis=1)
