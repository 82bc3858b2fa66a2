"""The core of well-reported rows, and the first cards that are made from it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anchormap.arrays import Indices, Mask, Matrix, sample
from anchormap.geometry.trees import CoupledTrees, folders
from anchormap.messages import InputError, shorten
from anchormap.ratings.preparation import CARD_ROWS, Measure

CORE_ROWS, LEAST_ROWS = 2_500, 12
RARE, COMPLETE = 0.1, 0.9
OWN_GROUPS = 10


def _most_complete(known: Mask, rows: Indices, *, least: int, most: int, seed: int) -> Indices:
    """The nearly complete among `rows`, in their order.

    The paper asks for 90% of all measures, which can leave almost nothing. We count only the measures that
    a tenth of these rows report, and lower the bar until a third of them, and at least `least`, pass.
    """
    own = known[rows]
    reported = own.mean(axis=0)
    common = reported >= min(RARE, reported.max())
    completeness = own[:, common].mean(axis=1)
    wanted = min(len(rows), max(least, min(len(rows) // 3, most)))
    bar = min(COMPLETE, np.sort(completeness)[-wanted])
    return sample(rows[(completeness >= bar) & (completeness > 0)], max(most, least), seed=seed)


def choose_core(z: Matrix, by_id: Indices, peer: Indices, cards: int, seed: int) -> Indices:
    """Each peer group gives its own most complete rows, in proportion to its size."""
    known, chosen = ~np.isnan(z), np.zeros(len(z), bool)
    by_id = by_id[known[by_id].any(axis=1)]
    for own in (by_id[peer[by_id] == group] for group in np.unique(peer[by_id])):
        share = len(own) / len(by_id)
        least = max(int(np.ceil(2 * CARD_ROWS * cards * share)), CARD_ROWS if peer.max() < cards else 1)
        chosen[_most_complete(known, own, least=least, most=round(CORE_ROWS * share), seed=seed)] = True
    core = by_id[chosen[by_id]]
    if len(core) < LEAST_ROWS:
        raise InputError(f"Cards need {LEAST_ROWS} rows with measures, and the table has {len(core)}. Add more rows.")
    return core


def with_groups(measures: Sequence[Measure], trees: CoupledTrees) -> tuple[Measure, ...]:
    """Without declared groups, a few measures are a group each, and many are grouped by their tree."""
    if any(measure.group for measure in measures):
        return tuple(replace(measure, group=measure.group or "other") for measure in measures)
    if len(measures) <= OWN_GROUPS:
        return tuple(replace(measure, group=measure.label) for measure in measures)
    groups: dict[int, str] = {}
    for folder in folders(trees.measure_affinity, np.arange(len(measures)), 4 if len(measures) < 24 else 8):
        central = folder[trees.measure_affinity[np.ix_(folder, folder)].sum(axis=1).argmax()]
        groups |= dict.fromkeys(folder.tolist(), f"{shorten(measures[central].label, 30)} and {len(folder) - 1} alike")
    return tuple(replace(measure, group=groups[at]) for at, measure in enumerate(measures))


def card_folders(trees: CoupledTrees, peer: Indices, cards: int) -> list[Indices]:
    """A few peer groups get cards of their own, by their size. Of many, each card just draws on all."""
    sizes = np.unique(peer, return_counts=True)[1]
    rows = min(CARD_ROWS, len(peer) // cards)
    if len(sizes) > cards / 2 or (sizes // rows).sum() < cards or sizes.min() < rows:
        return folders(trees.row_affinity, np.arange(len(peer)), cards)
    shares = np.ones(len(sizes), int)
    while shares.sum() < cards:
        shares[(sizes / (shares + 1)).argmax()] += 1
    groups = (np.flatnonzero(peer == group) for group in np.unique(peer))
    return [
        folder for own, share in zip(groups, shares, strict=True) for folder in folders(trees.row_affinity, own, share)
    ]
