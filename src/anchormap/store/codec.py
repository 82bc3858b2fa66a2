"""Results as a tree of JSON values, with their arrays beside it. Decoding builds only listed classes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from anchormap.arrays import Array
from anchormap.catalogue.tables import OF_PATIENTS
from anchormap.options import Json


@dataclass
class Codec:
    """Every JSON object of the tree has one key that says what it is.

    What is patients' own goes through the `private` codec into its `parts`, and the tree only points there. Without
    that codec, decoding leaves it out.
    """

    classes: Mapping[str, type]
    arrays: dict[str, Array] = field(default_factory=dict)
    private: "Codec | None" = None
    parts: list[Json] = field(default_factory=list)

    def _entry(self, value: Any, *, is_private: bool) -> Json:
        if not is_private or self.private is None or value is None:
            return self.encode(value)
        self.private.parts.append(self.private.encode(value))
        return {"private": len(self.private.parts) - 1}

    def _entries(self, pairs: Iterable[Sequence[Any]]) -> dict[Any, Any]:
        found = {}
        for key, node in pairs:
            if not isinstance(node, dict) or "private" not in node:
                found[key] = self.decode(node)
            elif self.private is not None:
                found[key] = self.private.decode(self.private.parts[node["private"]])
        return found

    def encode(self, value: Any) -> Json:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.encode(each) for each in value]
        if isinstance(value, list):
            return {"list": [self.encode(each) for each in value]}
        if isinstance(value, dict):
            are_rows = {key: isinstance(each, pd.DataFrame) and key in OF_PATIENTS for key, each in value.items()}
            return {"map": [[key, self._entry(each, is_private=are_rows[key])] for key, each in value.items()]}
        if isinstance(value, pd.DataFrame):
            return {"table": [[name, self._column(column)] for name, column in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        name = next(name for name, kind in self.classes.items() if type(value) is kind)
        return {
            name: {
                each.name: self._entry(getattr(value, each.name), is_private=each.metadata.get("is_private", False))
                for each in fields(value)
                if each.metadata.get("is_saved", True)
            }
        }

    def _array(self, array: Array) -> Json:
        if array.dtype.kind == "O":
            codes, texts = pd.factorize(array)
            return {"text": [texts.tolist(), self._array(codes.astype(np.int32))]}
        name = f"a{len(self.arrays)}"
        self.arrays[name] = array
        return {"array": name}

    def _column(self, column: pd.Series) -> Json:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return {"categories": [column.cat.categories.tolist(), self._array(column.cat.codes.to_numpy())]}
        if isinstance(column.dtype, pd.Int64Dtype):
            return {"integers": self._array(column.to_numpy(float, na_value=np.nan))}
        if pd.api.types.is_extension_array_dtype(column) and pd.api.types.is_numeric_dtype(column) and column.hasnans:
            return self._array(column.to_numpy(float, na_value=np.nan))
        return self._array(column.to_numpy())

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(self.decode(each) for each in node)
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        match kind:
            case "float":
                return float(content)
            case "list":
                return [self.decode(each) for each in content]
            case "map":
                return self._entries(content)
            case "table":
                return pd.DataFrame({name: self.decode(column) for name, column in content})
            case "array":
                return self.arrays[content]
            case "text":
                return np.array([*content[0], None], dtype=object)[self.decode(content[1])]
            case "categories":
                return pd.Categorical.from_codes(self.decode(content[1]), content[0])
            case "integers":
                return pd.array(self.decode(content), dtype="Int64")
        return self.classes[kind](**self._entries(content.items()))
