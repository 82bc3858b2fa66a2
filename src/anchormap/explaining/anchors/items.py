"""The tiles, or other vectors of patients' bags, that lie at the two ends of each anchor."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from anchormap.arrays import Array, Matrix, unit_rows
from anchormap.catalogue.tables import Tables
from anchormap.explaining.anchors.directions import RankedAnchors
from anchormap.explaining.anchors.projection import AnchorSet
from anchormap.models.model import Bag
from anchormap.models.resampling import Resampled

# Enough to see what they share, and few enough for a pathologist to look up.
PER_END = 20
# The centred copy of so many vectors stays in the processor's cache, which saves a quarter of the time.
CACHED = 128
ENDS = {"high": 1, "low": -1}


def project_bag(vectors: Matrix, anchors: AnchorSet) -> Matrix:
    """The cosines of `project`, as (vectors, anchors), in single precision: a cohort has millions of tiles.

    Expanding |v - c|² would save the centred copy, but loses every digit where the centre is far from zero.
    """
    center, directions = anchors.center.astype(np.float32), unit_rows(anchors.directions).astype(np.float32).T
    cosines = []
    for start in range(0, len(vectors), CACHED):
        block = vectors[start : start + CACHED]
        centred = (block if anchors.eraser is None else anchors.eraser(block)) - center
        lengths = np.sqrt(np.vecdot(centred, centred))[:, None]
        cosines.append(centred @ directions / np.where(lengths > 0, lengths, np.nan))
    return np.clip(np.concatenate(cosines), -1, 1)


def _own_bags(fitted: Resampled) -> Iterator[Bag]:
    """Each row's bags, as its own fold's model embeds them. Bags that the folds share are read once."""
    sources = [fit.outputs.bags for fit in fitted.fits]
    for bags in {id(each): each for each in sources if each is not None}.values():
        yield from (bag for bag in bags if sources[fitted.fold[bag.row]] is bags)


def _furthest(bag: Bag, anchors: AnchorSet) -> Matrix:
    """For each end and anchor, the index, projection, x and y of the bag's vector that lies furthest that way."""
    cosines = project_bag(bag.vectors, anchors)
    index = np.concatenate([np.nan_to_num(sign * cosines, nan=-np.inf).argmax(axis=0) for sign in ENDS.values()])
    places = np.full((len(index), 2), np.nan) if bag.coordinates is None else bag.coordinates[index, :2]
    found = np.c_[index, cosines[index, np.arange(len(index)) % cosines.shape[1]], places]
    return found.reshape(len(ENDS), cosines.shape[1], -1)


def furthest_vectors(fitted: Resampled, ranked: RankedAnchors, ids: Array) -> pd.DataFrame | None:
    """A line for each item, anchor and end, with the item's `row`. None without bags."""
    if not ranked.names or fitted.lead.outputs.bags is None:
        return None
    named, furthest = [], []
    for bag in _own_bags(fitted):
        named.append((bag.row, ids[bag.row], bag.item))
        furthest.append(_furthest(bag, ranked.sets[fitted.fold[bag.row]]))
    items, found = pd.DataFrame(named, columns=["row", "id", "item"]), np.array(furthest)
    lines = [
        items.join(pd.DataFrame(found[:, side, at], columns=["index", "projection", "x", "y"])).assign(
            anchor=anchor, end=end
        )
        for at, anchor in enumerate(ranked.names)
        for side, end in enumerate(ENDS)
    ]
    return pd.concat(lines, ignore_index=True).dropna(subset="projection").astype({"index": int})


def items_table(furthest: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """A patient gives one vector to an end, or a single slide's neighbouring tiles would fill it."""
    if furthest is None or furthest.empty:
        return {}
    ends = [
        own.sort_values(["projection", "id"], ascending=[ENDS[end] < 0, True]).drop_duplicates("id").head(PER_END)
        for (_, end), own in furthest.drop(columns="row").groupby(["anchor", "end"], sort=False)
    ]
    table = pd.concat(ends, ignore_index=True).dropna(axis=1, how="all")
    return {Tables.ANCHOR_ITEMS: Tables.ANCHOR_ITEMS.arranged(table)}
