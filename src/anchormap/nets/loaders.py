"""A torch Dataset or DataLoader as a net's inputs: in the dataset's order, and without its labels."""

from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

import numpy as np
from torch.utils import data

from anchormap.arrays import Array, Indices
from anchormap.messages import InputError, listing
from anchormap.models.answers import Labels
from anchormap.models.feeding import Feed, feed_of, numbers
from anchormap.tables.features import is_id_name

Takes = Sequence[str | None] | None
BY_PLACE = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def own_collate(inputs: object) -> Any:
    """A loader's `collate_fn`, if the user wrote it."""
    is_batched = isinstance(inputs, data.DataLoader) and inputs.batch_sampler is not None
    return (
        collate if is_batched and (collate := getattr(inputs, "collate_fn", None)) is not data.default_collate else None
    )


def _dataset(inputs: Any) -> Any:
    """A loader's shuffling and its dropped last batch are for training, and are passed over. Any other sampler may
    choose or order the rows for the table's sake, or may not."""
    dataset = inputs
    if isinstance(inputs, data.DataLoader):
        dataset, batches = inputs.dataset, inputs.batch_sampler
        sampler = inputs.sampler if batches is None else getattr(batches, "sampler", batches)
        is_plain = type(sampler) in (data.SequentialSampler, data.RandomSampler)
        if not is_plain and not isinstance(dataset, data.IterableDataset):
            raise InputError(
                f"The loader draws its rows with a {type(sampler).__name__}, so their order isn't known. Give its "
                "`.dataset`, or a Subset of that with the table's rows in order."
            )
    if isinstance(dataset, data.IterableDataset) or not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError("The dataset has no rows that can be asked for by number. Give one with the table's rows.")
    return dataset


def _fields(item: Any) -> dict[Any, Any]:
    """Of a pair of inputs and labels, the inputs may be a mapping themselves."""
    item = item._asdict() if hasattr(item, "_asdict") else item
    if isinstance(item, list | tuple):
        return dict(item[0]) if isinstance(item[0], Mapping) else dict(enumerate(item))
    return dict(item) if isinstance(item, Mapping) else {0: item}


def _taken(keys: Sequence[Any], parameters: Sequence[Parameter], takes: Takes) -> dict[str, Any]:
    """Each argument's field. The net gets what it can't do without, and a mask by its name. Any other field that it
    would accept may be an input or a label, and only the user knows."""
    is_placed = keys[0] == 0
    if takes is None:
        named = [each for each in parameters if each.kind in (*BY_PLACE, Parameter.KEYWORD_ONLY)]
        takes = [p.name for p in named if p.default is p.empty or ("mask" in p.name.lower() and p.name in keys)]
        spare = [each for each in parameters if each.name not in takes]
        is_open = any(each.kind is Parameter.VAR_KEYWORD or each.name in keys for each in spare)
        if not takes or (len(keys) > len(takes) and (spare if is_placed else is_open)):
            raise InputError(
                f"The dataset's items hold {f'{len(keys)} fields' if is_placed else listing(keys, most=20)}, and the "
                f"net takes ({', '.join(map(str, parameters))}). Name its inputs with `takes`"
                f"{', in the order of the fields' * is_placed}, so that it gets no label."
            )
    takes = [takes] if isinstance(takes, str) else takes
    found = {name: at if is_placed else name for at, name in enumerate(takes) if name is not None}
    if (lacking := [name for name, key in found.items() if key not in keys]) or not found:
        raise InputError(f"The dataset's items have no field for {listing(lacking)}. They hold {listing(keys)}.")
    return found


def torch_feed(inputs: Any, parameters: Sequence[Parameter], takes: Takes) -> Feed:
    """A dataset is read item by item and never held. Ids among its fields are noted on the way."""
    if not isinstance(inputs, data.DataLoader | data.Dataset):
        return feed_of(inputs, [each.name for each in parameters if each.kind in BY_PLACE])
    dataset, collate = _dataset(inputs), own_collate(inputs)
    ids: dict[str, dict[int, str]] = {}

    def item(row: int) -> dict[Any, Any]:
        return _fields(dataset[row] if collate is None else collate([dataset[row]]))

    taken = _taken(list(item(0)), parameters, takes)

    def read(rows: Indices) -> list[Array]:
        fields = item(row := int(rows.item()))
        for key in fields.keys() - taken.values():
            value = fields[key][0] if isinstance(fields[key], list | tuple) and len(fields[key]) == 1 else fields[key]
            if isinstance(value, str) or (is_id_name(str(key)) and np.prod(np.shape(value)) == 1):
                label = value.item() if hasattr(value, "item") else value
                ids.setdefault(key if isinstance(key, str) else f"field {key}", {})[row] = str(label)
        return [numbers(fields[key])[None] for key in taken.values()]

    def labels() -> list[Labels]:
        return [{name: np.array([*map(own.get, range(len(dataset)))], object) for name, own in ids.items()}]

    return Feed(tuple(taken), len(dataset), read, is_alone=True, constants={}, labels=labels)
