"""Older formats, rewritten one version at a time before they are decoded."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from anchormap.catalogue.tables import Tables
from anchormap.files.reader import read_table
from anchormap.options import Json
from anchormap.store.records import RECORDS
from anchormap.tables.columns import typed_column
from anchormap.tables.feature_rows import FeatureRows
from anchormap.workflows.explaining.explanation import Explanation
from anchormap.workflows.explaining.fitted import with_reference

Fields = dict[str, Json]


def _renamed(**names: str) -> Callable[[Fields], Fields]:
    return lambda fields: {names.get(name, name): value for name, value in fields.items()}


def _with_paper_method(fields: Fields) -> Fields:
    rest = _renamed(reader="meta_features")(fields)
    paper = {name: rest.pop(name) for name in ("tree", "slopes")}
    return rest | {"paper": None if paper["tree"] is None else {"PaperMethod": paper}}


UPGRADES: dict[int, Mapping[str, Callable[[Fields], Fields]]] = {
    1: {
        "Atlas": _renamed(mapper="fitted"),
        "Deck": _renamed(study="prepared", cards="card_list"),
        "Explanation": _renamed(placer="fitted"),
        "Mapper": _with_paper_method,
        "Placer": _renamed(lenses="models"),
    },
    2: {"Brought": _renamed(inputs="rows")},
}
"""For each older version: the records that the next one changed, each with the way to rewrite its fields."""

FORMAT_VERSION = 1 + len(UPGRADES)


def _rewritten(node: Json, changes: Mapping[str, Callable[[Fields], Fields]]) -> Json:
    if isinstance(node, list):
        return [_rewritten(each, changes) for each in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind not in RECORDS or not isinstance(content, dict):
        return {kind: _rewritten(content, changes)}
    own = {name: _rewritten(each, changes) for name, each in content.items()}
    return {kind: changes[kind](own) if kind in changes else own}


def upgrade(content: Json, version: int) -> Json:
    """A tree that was saved in this version, as today's would hold it."""
    for older in range(version, FORMAT_VERSION):
        content = _rewritten(content, UPGRADES[older])
    return content


def completed(result: Any, version: int) -> Any:
    """A decoded result, with what today's would have worked out before it was saved."""
    if not isinstance(result, Explanation) or version >= 3:
        return result
    if result.fitted.features is not None:
        return replace(result, fitted=with_reference(result.fitted, result.tables, result.summary))
    # The first format kept only a sample of the view rows, which must stand for the cohort.
    points = result.tables.get(Tables.POINT_FEATURES, pd.DataFrame(index=range(1)))
    features = FeatureRows.of([typed_column(read_table(points[[name]]), name) for name in points], len(points))
    sampled = replace(result.fitted, features=features, background=np.arange(len(points)))
    reference = with_reference(sampled, result.tables, result.summary).reference
    assert reference is not None
    reference = replace(reference, described=reference.described.assign(group="development sample"))
    return replace(result, fitted=replace(result.fitted, reference=reference))
