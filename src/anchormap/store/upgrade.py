"""Older formats, rewritten one version at a time before they are decoded."""

from collections.abc import Callable, Mapping

from anchormap.options import Json
from anchormap.store.records import RECORDS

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
