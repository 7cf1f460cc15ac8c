"""A column of the data between two steps, as a function of one raw feature."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuforest._frames import Array, is_missing, objects
from gpuforest._model import Floats
from gpuforest._preparation.black_box import BlackBox
from gpuforest._preparation.features import Feature, Limits

NO_ROWS = np.zeros(0, dtype=np.int64)


def values_between(edges: Floats) -> Floats:
    """A value from each interval, where an edge belongs to the interval below it."""
    with np.errstate(over="ignore"):
        return np.append(edges, np.nextafter(edges[-1], np.inf) if len(edges) else 0)


def as_edges(cuts: Any) -> Floats:
    edges = np.unique(np.asarray(cuts, dtype=np.float64))
    return edges[edges < np.inf]


class Intervals(NamedTuple):
    """A function of a number that is constant between edges."""

    edges: Floats
    values: Array


@dataclass(eq=False)
class Column:
    """It is discrete, and has `levels`, or else it holds numbers.

    Its cases are those of its raw feature, and end with a missing value. Before that come the known
    categories and some unknown ones, or for a number, the intervals between the feature's cuts.
    """

    feature: Feature | None  # None for a constant
    parent: "Column | None" = None  # None for a raw feature or a constant
    changed_by: str | None = None  # the first step that changed a value other than a missing one

    levels: Array | None = None  # every value that it can take
    unknown_levels: Array = field(default_factory=lambda: NO_ROWS)  # of unknown categories
    # With a discrete parent: the levels of the parent that do not give level 0, and what they give.
    exceptions: tuple[Array, Array] = (NO_ROWS, NO_ROWS)

    # With a parent that holds numbers. A discrete column has positions in `levels` for values.
    cuts: list[Any] = field(default_factory=list)  # what its readers must tell apart
    intervals: Intervals | None = None  # of the parent's value; None if it passes unchanged
    fill: Any = np.nan  # for a missing value of the parent

    @property
    def passes_unknown(self) -> bool:
        """Whether it still tells unknown categories apart, which no encoder has lumped together."""
        return len(self.unknown_levels) > 1

    @property
    def root(self) -> "Column":
        return self.parent.root if self.parent else self

    def edges(self) -> Floats:
        return as_edges(np.concatenate([[], *self.cuts]))

    def cases(self) -> Array:
        """Its value in each case, or for a discrete column, that value's position in `levels`."""
        if self.parent is None:
            if self.levels is not None:
                return np.arange(len(self.levels))
            return np.append(values_between(self.edges()), np.nan)
        inputs = self.parent.cases()
        if self.parent.levels is not None:
            level_of = np.zeros(len(self.parent.levels), dtype=np.int64)
            level_of[self.exceptions[0]] = self.exceptions[1]
            return np.asarray(level_of[inputs])
        outputs = inputs
        if self.intervals is not None:
            outputs = self.intervals.values[np.searchsorted(self.intervals.edges, inputs)]
        return np.where(np.isnan(inputs), self.fill, outputs)

    def when_missing(self) -> Any:
        """Its value for a missing raw feature, if it holds numbers that no step has changed."""
        before = self.parent.when_missing() if self.parent else np.nan
        return self.fill if is_missing(before) else before


def constant(value: Any) -> Column:
    return Column(None, levels=objects([value]))


def raw_column(feature: Feature) -> Column:
    if feature.categories is None:
        return Column(feature)
    levels = objects([*feature.categories, *feature.unknown_categories(), feature.null])
    unknown = np.arange(len(feature.categories), len(levels) - 1)
    return Column(feature, levels=levels, unknown_levels=unknown)


@dataclass
class Data:
    """What a step is given: real rows, and what each of their columns is."""

    rows: Any
    columns: list[Column]


class Trace:
    """One forward pass, and the work that it leaves for the backward one."""

    def __init__(self, features: list[Feature]) -> None:
        self.columns = [raw_column(feature) for feature in features]
        self.limits = {feature: Limits() for feature in features}
        self.steps: list[tuple[BlackBox, list[Column], list[Column]]] = []  # inputs and outputs
        self.bisections: list[Callable[[], None]] = []
        self.tree_inputs: list[Column] = []
        self._refusals: list[tuple[Column, Callable[[Array], Array]]] = []

    def note_read(self, columns: list[Column]) -> None:
        for column in columns:
            if column.feature:
                self.limits[column.feature].is_read = True

    def refuse_levels(self, column: Column, is_refused: Array) -> None:
        if is_refused.any() and column.feature:
            self._refusals.append((column, is_refused.__getitem__))

    def refuse_numbers(self, column: Column, low: float, high: float, *, missing: bool) -> None:
        """Refuses what is outside the range, and a missing value if `missing`."""
        if missing or low > -np.inf or high < np.inf:
            with np.errstate(over="ignore"):
                column.cuts.append([np.nextafter(low, -np.inf), high] if low > -np.inf else [high])
            self._refusals.append(
                (column, lambda x: (x < low) | (x > high) | (np.isnan(x) & missing))
            )

    def finish(self) -> None:
        for bisection in reversed(self.bisections):
            bisection()
        for column, is_refused in self._refusals:
            cases = column.cases()
            self._limit(column.root, is_refused(cases), np.isnan(cases))
        for feature, limits in self.limits.items():
            names = enumerate(feature.categories or ())
            limits.idle_codes = {code for code, name in names if name not in feature.certain}
        for column in self.tree_inputs:
            if column.feature and (idle := self.limits[column.feature].idle_codes):
                cases = column.cases()
                idle.difference_update(np.flatnonzero(cases != cases[-2]).tolist())

    def _limit(self, raw: Column, is_refused: Array, is_nan: Array) -> None:
        assert raw.feature is not None
        limits = self.limits[raw.feature]
        limits.takes_missing &= not is_refused[-1]
        if raw.feature.categories is not None:
            limits.takes_unknown &= not is_refused[raw.unknown_levels].any()
            known = is_refused[: len(raw.feature.categories)]
            limits.refused_codes.update(np.flatnonzero(known).tolist())
            return
        edges, taken = raw.edges(), np.flatnonzero(~is_refused[:-1])
        if len(taken) and is_refused[taken[0] : taken[-1]].any():
            # The file holds one range. A logarithm may be refused at 0, yet be taken below that as
            # NaN. That part is given up, unless the sample has such values.
            seen = np.searchsorted(edges, np.array(raw.feature.values, dtype=np.float64))
            taken = np.union1d(taken[~is_nan[taken]], seen)
        if len(taken) and taken[0] > 0:
            limits.minimum = max(limits.minimum, np.nextafter(edges[taken[0] - 1], np.inf))
        if len(taken) and taken[-1] < len(edges):
            limits.maximum = min(limits.maximum, edges[taken[-1]])
