"""What the benchmarks share: the data, a simulated rater, and a way to print results."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from anchormap.arrays import correlations

DATA = Path(__file__).parents[2] / "shared" / "data"
COLUMNS = {"id": "id", "time": "time", "event": "event", "split": "split", "quiet": True}


def line(*cells):
    """A line of a Markdown table."""
    print("| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True)


def view_projections(result):
    return result.rows.loc[result.rows["split"] == "view", result.anchors["anchor"]].to_numpy()


def matched_correlation(first, second):
    """The mean correlation of two runs' view-row projections, with anchors matched one to one."""
    table = correlations(view_projections(first), view_projections(second))
    return float(np.mean(table[linear_sum_assignment(table, maximize=True)]))
