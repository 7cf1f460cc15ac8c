"""Collects the values that a step holds: its categories, its bins' edges, its code's constants.

Those are where it may behave unlike anywhere else, which no search of a black box would find. A
value that turns out to mean nothing does no harm.
"""

import functools
import types
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuforest import _frames

DEEPEST = 7

# A longer list of numbers is data, unless it is known to belong to one column.
MOST_NUMBERS = 256

LISTS = (list, tuple, set, frozenset, np.ndarray)


def _names_in(code: types.CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


class Constants:
    """`own` has those that belong to one column, by position; `shared` has the rest."""

    def __init__(self, step: Any, names: list[Any] | None, width: int) -> None:
        self._positions = {name: at for at, name in enumerate(names or range(width))}
        self._width = width
        self._seen: dict[tuple[int, int | None], Any] = {}
        self.own: dict[int, list[Any]] = defaultdict(list)
        self.shared: list[Any] = []
        self._visit(step, None, 0)

    def _position(self, key: Any) -> int | None:
        return self._positions.get(key) if isinstance(key, str | int) else None

    def _visit(self, value: Any, column: int | None, depth: int) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) or _frames.is_number(value):
            if column is not None:
                self.own[column].append(value)
            elif not isinstance(value, str) or value not in self._positions:
                self.shared.append(value)
        elif depth < DEEPEST and (id(value), column) not in self._seen:
            self._seen[id(value), column] = value  # which keeps its id from being used again
            for part, owner in self._parts(value, column):
                self._visit(part, owner, depth + 1)

    def _parts(self, value: Any, column: int | None) -> list[tuple[Any, int | None]]:
        if _frames.is_pandas(value) and value.ndim == 1:
            value = dict(value.items())
        if isinstance(value, Mapping):
            return self._entries(value, column)
        if isinstance(value, LISTS) or hasattr(value, "tolist"):
            return self._items(value, column)
        if _frames.is_pandas(value):
            return [(value.index, column)]
        if isinstance(value, types.FunctionType | types.CodeType | functools.partial):
            return [(part, column) for part in _code_parts(value)]
        if isinstance(value, types.MethodType):
            return [(value.__self__, column), (value.__func__, column)]
        if hasattr(value, "left") and hasattr(value, "right"):  # an interval
            return [(value.left, column), (value.right, column)]
        if isinstance(value, type | types.ModuleType) or not hasattr(value, "__dict__"):
            return []
        return self._attributes(value, column)

    def _entries(self, mapping: Mapping[Any, Any], column: int | None) -> list[Any]:
        """A mapping may be keyed by column, or be a record that names one, or be a lookup table."""
        if column is None and "col" in mapping:  # as in category_encoders
            owner = self._position(mapping["col"])
            return [(value, owner) for key, value in mapping.items() if key != "col"]
        if column is None and all(self._position(key) is not None for key in mapping):
            owned = [(value, self._position(key)) for key, value in mapping.items()]
            return [*owned, *((key, None) for key in mapping)]
        return [(key, column) for key in mapping] + [(v, None) for v in mapping.values()]

    def _items(self, items: Any, column: int | None) -> list[Any]:
        """A list that is as long as the step is wide may have an item for each column."""
        if getattr(items, "ndim", 1) != 1:
            return []
        items = items.tolist() if hasattr(items, "tolist") else list(items)
        if column is not None:
            return [(item, column) for item in items]
        if len(items) == self._width and all(isinstance(item, LISTS) for item in items):
            return list(zip(items, range(self._width), strict=True))
        is_data = len(items) > MOST_NUMBERS and _frames.is_number(items[0])
        return [] if is_data else [(item, None) for item in items]

    def _attributes(self, value: Any, column: int | None) -> list[Any]:
        attributes = vars(value)
        if isinstance(known := attributes.get("categories_"), list):  # scikit-learn's encoders
            names = attributes.get("feature_names_in_", [])
            owners = [self._position(name) for name in names]
            if len(known) == self._width:
                owners = list(range(self._width))
            if len(owners) == len(known) and None not in owners:
                for owner, categories in zip(owners, known, strict=True):
                    self.own[owner or 0] += list(np.asarray(categories, dtype=object))
                return []
        parts = [
            part
            for name, part in attributes.items()
            if "feature_names" not in name
            and (not isinstance(part, str) or not _is_from_library(value) or "missing_v" in name)
        ]
        if not _is_from_library(value):
            methods = [vars(base) for base in type(value).__mro__ if not _is_from_library(base)]
            parts += [each for own in methods for name, each in own.items() if "__" not in name]
        return [(part, column) for part in parts]


def _is_from_library(value: Any) -> bool:
    """The strings and numbers in these packages' code are not about anyone's data."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return package in (
        *("abc", "builtins", "numpy", "pandas", "polars", "scipy"),
        *("sklearn", "category_encoders", "feature_engine"),
    )


def _code_parts(code: Any) -> list[Any]:
    if isinstance(code, functools.partial):
        return [code.func, code.args, code.keywords]
    if isinstance(code, types.CodeType):
        return list(code.co_consts)
    code = getattr(code, "__wrapped__", code)
    if not isinstance(code, types.FunctionType) or _is_from_library(code):
        return []
    return [
        *(each for each in code.__code__.co_consts if each != code.__doc__),
        *(code.__defaults__ or ()),
        *(code.__kwdefaults__ or {}).values(),
        *(cell.cell_contents for cell in code.__closure__ or ()),
        *(code.__globals__.get(name) for name in _names_in(code.__code__)),
    ]
