"""Groups within groups, from paths such as `Connectivity/Physical`, and the weights that are stated for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anchormap.arrays import Indices, Vector
from anchormap.messages import InputError, listing
from anchormap.organizing.scoring.measures import Measure, are_directed, group_columns
from anchormap.tables.dictionary import group_path


@dataclass(frozen=True, eq=False)
class Group:
    """`name` is its path, and `columns` are all the measures beneath it. The whole index has no name."""

    name: str
    children: tuple["Group", ...]
    columns: Indices

    def walk(self) -> Iterator["Group"]:
        """Itself and every group beneath it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_nested(self) -> bool:
        return any(child.children for child in self.children)


def _branches(leaves: Sequence[Group], depth: int) -> tuple[Group, ...]:
    """A parent of one child is that child, so a lone `Heart/Lung` is an ordinary name."""
    families: dict[tuple[str, ...], list[Group]] = {}
    for leaf in leaves:
        families.setdefault(group_path(leaf.name)[: depth + 1], []).append(leaf)
    return tuple(_parent(own, depth + 1) if len(own) > 1 else own[0] for own in families.values())


def _parent(leaves: Sequence[Group], depth: int) -> Group:
    if both := [leaf.name for leaf in leaves if len(group_path(leaf.name)) == depth]:
        raise InputError(
            f"The group '{both[0]}' has measures of its own, and also groups within it. In the dictionary, put those "
            f"measures in a group such as '{both[0]}/Other', or write the names without a slash."
        )
    children = _branches(leaves, depth)
    name = "/".join(part.strip() for part in leaves[0].name.split("/")[:depth])
    return children[0] if len(children) == 1 else Group(name, children, np.concatenate([c.columns for c in children]))


def group_tree(measures: Sequence[Measure]) -> Group:
    """The whole index. Its children are the first level that has more than one group."""
    names = np.array([measure.group for measure in measures], object)
    top = _branches([Group(name, (), np.flatnonzero(names == name)) for name in dict.fromkeys(names)], 0)
    return Group("", top[0].children or top if len(top) == 1 else top, np.arange(len(measures)))


def find_group(name: str, root: Group, measures: Sequence[Measure], source: str) -> Group:
    """The group with this path or, failing that, the only one whose path ends so."""
    path, paths = group_path(name), [group_path(measure.group) for measure in measures]
    starts = {own[:end] for own in paths for end in range(1, len(own) + 1)}
    found = [path] if path in starts else sorted(own for own in starts if own[-len(path) :] == path)
    groups = list(root.walk())
    if len(found) != 1:
        fact = "a group whose name several have" if found else "an unknown group"
        known = listing([group.name for group in groups[1:]], most=12)
        raise InputError(f"{source} names {fact}: {listing([name])}. The groups are {known}.")
    columns = {at for at, own in enumerate(paths) if own[: len(found[0])] == found[0]}
    return next(group for group in reversed(groups) if set(group.columns) == columns)


def _sibling_weights(named: Vector, *, is_nested: bool) -> Vector:
    """`named` is NaN where no weight was stated. Such siblings are equal: they share what named shares leave of 1, and
    beside larger numbers they count 1 each. Without nesting, a file that names some groups leaves the others out."""
    total, unnamed = np.nansum(named), np.isnan(named)
    if unnamed.all():
        return np.ones(len(named))
    are_shares = np.nanmax(named) < 1 and total < 1 + 1e-9
    rest = round(1 - total, 9) / max(unnamed.sum(), 1) if are_shares else 1.0
    return np.where(unnamed, rest * is_nested, named)


def stated_shares(
    measures: Sequence[Measure], lines: Sequence[tuple[str, float]], source: str = "--group-weights"
) -> tuple[Vector, dict[str, float]]:
    """The share of the whole for each group of `group_columns`, where each line weighs a group among its siblings.

    Also the share among its siblings of each group that got weight without a line, though one beside or beneath it
    has one.
    """
    root, directed = group_tree(measures), are_directed(measures)
    named: dict[Group, float] = {}
    for name, weight in lines:
        if (group := find_group(name, root, measures, source)) in named:
            raise InputError(f"{source} weighs '{group.name}' more than once. Give each group one line.")
        if weight and not directed[group.columns].any():
            raise InputError(
                f"{source} weighs '{group.name}', but none of its measures has a direction. "
                "Fill in higher_is_better in the dictionary."
            )
        named[group] = weight
    if not directed.any():
        raise InputError("Stated weights need measures with a direction. Fill in higher_is_better in the dictionary.")
    shares, implied = {root: 1.0}, dict[str, float]()
    for parent in root.walk():
        children = [child for child in parent.children if directed[child.columns].any()]
        if not children:
            continue
        given = np.array([named.get(child, np.nan) for child in children])
        weights = _sibling_weights(given, is_nested=root.is_nested)
        if shares[parent] and not weights.any():
            within = f" within '{parent.name}'" if parent.name else ""
            raise InputError(f"{source} has no weight above 0{within}. Give at least one group a weight.")
        among = dict(zip(children, weights / (weights.sum() or 1), strict=True))
        shares |= {child: shares[parent] * share for child, share in among.items()}
        if any(group in named for child in children for group in child.walk()):
            implied |= {child.name: share for child, share in among.items() if share and child not in named}
    of_leaves = {group.name: share for group, share in shares.items() if not group.children}
    return np.array([of_leaves[name] for name in group_columns(measures)]), implied
