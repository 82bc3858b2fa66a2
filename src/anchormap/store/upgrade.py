"""Older formats, rewritten one version at a time before they are decoded."""

from collections.abc import Callable, Mapping

from anchormap.store.records import RECORDS

Node = None | bool | int | float | str | list["Node"] | dict[str, "Node"]
"""A JSON value of the saved tree."""
Fields = dict[str, Node]

UPGRADES: dict[int, Mapping[str, Callable[[Fields], Fields]]] = {}
"""For each older version: the records that the next one changed, each with the way to rewrite its fields."""

FORMAT_VERSION = 1 + len(UPGRADES)


def _rewritten(node: Node, changes: Mapping[str, Callable[[Fields], Fields]]) -> Node:
    if isinstance(node, list):
        return [_rewritten(each, changes) for each in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind not in RECORDS or not isinstance(content, dict):
        return {kind: _rewritten(content, changes)}
    own = {name: _rewritten(each, changes) for name, each in content.items()}
    return {kind: changes[kind](own) if kind in changes else own}


def upgrade(content: Node, version: int) -> Node:
    """A tree that was saved in this version, as today's would hold it."""
    for older in range(version, FORMAT_VERSION):
        content = _rewritten(content, UPGRADES[older])
    return content
