"""The raw features: what is known of each, and rows of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._frames import Array, is_missing, is_number

# These stand for all the categories that no step knows. A step that changes text, or computes with
# numbers, does not treat them alike.
STRANGE_NAMES = (" An Unseen-Name ", "zq_0")
STRANGE_NUMBERS = (-987654321, 987654323, 7654321)
NAMES_TO_VARY = 20
UNKNOWN_FROM_SAMPLE = 200


class StartAgain(Exception):
    """More has been learned of a raw feature, so what was derived from it is out of date."""


def _null_names(nulls: Iterable[Any]) -> set[str]:
    return {"None" if null is None else "NaN" for null in nulls}


@dataclass(eq=False)
class Feature:
    """What has been learned of a raw feature. It outlasts a pass."""

    name: Any
    position: int
    sample: Array | None  # None if there is no sample
    categories: dict[Any, None] | None = None  # an ordered set; None for a number
    certain: set[Any] = field(default_factory=set)  # the other categories are guesses
    must_be_number: bool = False  # something computes with it, even if it is also encoded
    is_spelled_out: bool = False  # a step turns its numbers into text, where 2 is not 2.0
    is_boolean: bool = False  # as a step shows, where there is no sample
    has_category_type: bool = False  # a tree model needs it as a pandas category
    example: Any = "?"  # a category that some step is known to take
    null: Any = np.nan  # what NULL is to the steps, some of which tell None from NaN (nulls.py)
    nulls_in_sample: set[str] = field(default_factory=set)  # of "None" and "NaN"
    nulls_in_steps: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.sample is not None:
            nulls = list(filter(is_missing, self.sample))
            self.null, self.nulls_in_sample = next(iter(nulls), np.nan), _null_names(nulls)
        if not all(map(is_number, self.values)):
            self.categories = {}

    @cached_property
    def values(self) -> list[Any]:
        """The sample's, other than missing ones."""
        return [] if self.sample is None else [v for v in self.sample if not is_missing(v)]

    @property
    def label(self) -> str:
        return f'"{self.name}"' if isinstance(self.name, str) else f"number {self.position + 1}"

    @property
    def is_text(self) -> bool:
        known = self.values or self.categories
        return self.categories is not None and not (known and is_number(next(iter(known))))

    @cached_property
    def is_plain(self) -> bool:
        """Whether it holds numbers or text, as opposed to dates or lists."""
        return all(is_number(value) or isinstance(value, str) for value in self.values)

    def _as_category(self, value: Any) -> Any:
        """The value in the type that the sample has, or None if there is no such value."""
        if not self.values:
            return value
        if self.is_text:
            return value if isinstance(value, str) or value in self.values else None
        try:
            number = float({"True": 1, "False": 0}.get(value, value))
        except ValueError:
            return None
        kind = type(self.values[0])
        if number.is_integer() and (kind is int or (kind is bool and number in (0, 1))):
            return value if type(value) is kind else kind(number)
        return None if is_missing(number) else number

    def learn_categories(self, values: Iterable[Any], *, are_certain: bool) -> bool:
        """Makes it a category that has these among its names. Returns whether that is news."""
        if self.must_be_number:
            return False
        is_news = self.categories is None
        names = [self._as_category(value) for value in values if not is_missing(value)]
        new = dict.fromkeys(n for n in names if n is not None and n not in (self.categories or ()))
        if is_news or new:
            both = [*(self.categories or ()), *new]
            self.categories = dict.fromkeys(sorted(both, key=lambda n: (is_number(n), n)))
        if are_certain and (found := [n for n in names if n is not None and n not in self.certain]):
            is_news |= not self.certain
            self.example = found[0]
            self.certain.update(found)
        return is_news or bool(new)

    def learn_nulls(self, nulls: Iterable[Any]) -> bool:
        """Notes missing values that a step knows. Returns whether that changes what NULL is."""
        self.nulls_in_steps |= _null_names(nulls)
        if self.nulls_in_sample or self.null is None or "None" not in self.nulls_in_steps:
            return False
        self.null = None
        return True

    @property
    def needs_objects(self) -> bool:
        """A column of numbers would turn None into NaN."""
        return self.null is None and not self.is_text

    def keep_as_number(self) -> None:
        self.categories, self.must_be_number = None, True
        raise StartAgain

    def unknown_categories(self) -> list[Any]:
        """Strange ones, near misses of the known ones, and those that only the sample has."""
        known = self.categories or {}
        if not self.is_plain:
            return self.values[:UNKNOWN_FROM_SAMPLE]
        names = list(known)
        some = names[:NAMES_TO_VARY] + names[-NAMES_TO_VARY:]
        tried: list[Any] = list(STRANGE_NAMES if self.is_text else STRANGE_NUMBERS)
        for name in some:
            if isinstance(name, str):
                tried += [
                    name.swapcase(),
                    f"{name} ",
                    f" {name}",
                    f"{name}x",
                    f"x{name}",
                    name[:-1],
                ]
            else:
                tried += [name - 1, name + 1]
        seen = [value for value in dict.fromkeys(self.values) if value not in known]
        return [v for v in dict.fromkeys(tried + seen[:UNKNOWN_FROM_SAMPLE]) if v not in known]


@dataclass
class Limits:
    """What the steps and the trees take of a raw feature, as one pass finds it."""

    is_read: bool = False
    hashed_by: list[bool] = field(default_factory=list)  # whether each tree input hashes its names
    takes_missing: bool = True
    takes_unknown: bool = True
    refused_codes: set[int] = field(default_factory=set)
    idle_codes: set[int] = field(default_factory=set)  # guesses that are as good as unknown
    minimum: float = -np.inf
    maximum: float = np.inf


def made_up_rows(features: list[Feature], n_rows: int = 2) -> Any:
    """Rows to stand in for a sample."""

    def column(feature: Feature) -> list[Any]:
        number = True if feature.is_boolean else 1.0
        return [number if feature.categories is None else feature.example] * n_rows

    if not isinstance(features[0].name, str):
        is_numeric = not any(f.is_text or f.is_boolean or f.needs_objects for f in features)
        return np.array([column(each) for each in features], float if is_numeric else object).T
    frame = import_module("pandas").DataFrame({each.name: column(each) for each in features})
    frame = frame.astype({each.name: object for each in features if each.needs_objects})
    return frame.astype({each.name: "category" for each in features if each.has_category_type})


def features_of(sample: Any) -> list[Feature]:
    names = _frames.names(sample) or [None] * sample.shape[1]
    dense = sample.toarray() if _frames.is_sparse(sample) else sample
    return [Feature(name, at, _frames.column(dense, at)) for at, name in enumerate(names)]
