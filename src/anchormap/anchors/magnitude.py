"""Signs that angles miss what an embedding knows (Chen 2023, 3.6 and App. F and H)."""

import numpy as np

from anchormap.anchors.clusters import is_unit
from anchormap.arrays import Matrix
from anchormap.catalogue.codes import Code
from anchormap.messages import Notice
from anchormap.survival.concordance import harrell
from anchormap.survival.outcome import Outcome

EXTREME, CLUMPED, CROWDED = 0.95, 0.7, 0.97
_REMEDY = "Train with a unit norm, and perhaps with --uniformity."


def _norms_know_more(embeddings: Matrix, projections: Matrix, outcome: Outcome) -> bool:
    scores = np.vstack([np.linalg.norm(embeddings, axis=1), np.nan_to_num(projections.T)])[:, outcome.known]
    known = outcome.take(outcome.known)
    skill = np.abs(harrell(scores, known) - 0.5)
    return bool(skill[0] > max(0.1, 1 / np.sqrt(max(known.event.sum(), 1)), 2 * skill[1:].max(initial=0)))


def magnitude_notices(embeddings: Matrix, projections: Matrix, outcome: Outcome | None) -> list[Notice]:
    """The arguments hold the same view rows."""
    notices, unit = [], is_unit(embeddings)
    # The share of projections near -1 or 1, for the typical anchor.
    if projections.size and (share := np.median((np.abs(projections) > EXTREME).mean(axis=0))) > CLUMPED:
        cause = (
            "The rows differ along one line only. --uniformity may spread them."
            if unit
            else f"The information seems to be in the embedding's length. {_REMEDY}"
        )
        message = f"{share:.0%} of the projections clump at -1 and 1, so the bins between say little. {cause}"
        notices.append(Notice(Code.CLUMPING, message))
    elif not unit and outcome is not None and _norms_know_more(embeddings, projections, outcome):
        message = (
            f"The embedding's length says far more about survival than any anchor, and angles ignore it. {_REMEDY}"
        )
        notices.append(Notice(Code.CLUMPING, message))
    if unit and (length := np.linalg.norm(embeddings.mean(axis=0))) > CROWDED:
        message = (
            f"The unit vectors crowd into one cap (their mean's length is {length:.2f}). --uniformity spreads them."
        )
        notices.append(Notice(Code.CROWDING, message))
    return notices
