"""Finds the exact inputs at which a step's outputs cross their cuts."""

from dataclasses import dataclass

import numpy as np

from gpuforest._frames import Array, is_missing
from gpuforest._model import Floats
from gpuforest._preparation.black_box import BlackBox, column_of
from gpuforest._preparation.columns import Column, Intervals, Trace
from gpuforest._preparation.domain import HIGHEST, Domain

GRID_POINTS = 2000
CELLS_AT_ONCE = 4_000_000

# Calling a step costs as much as this many values, so up to so many are tried at once.
CELLS_WORTH_A_CALL = 20_000

# A function that rises can still fall by its rounding errors.
ROUNDING = {4: 1e-5, 8: 1e-10}

# A step may be monotone only up to an overflow, as a cast to integers is. It is not trusted beyond.
SMALLEST_OVERFLOW = 1e9

SIGN_BIT = np.int64(-(2**63))


def _ranks(values: Floats) -> Array:
    """Numbers the floats in their order, so that neighbours differ by one."""
    bits = values.view(np.int64)
    return np.where(bits < 0, SIGN_BIT - bits, bits)


def _floats(ranks: Array) -> Floats:
    return np.where(ranks < 0, SIGN_BIT - ranks, ranks).view(np.float64)


def _is_monotone(x: Floats, y: Floats, domain: Domain) -> bool:
    """Between each turn and the next, y must keep to one direction, and be NaN only at the ends."""
    turns = domain.turns()
    piece = np.searchsorted(turns, x, "left") + np.searchsorted(turns, x, "right")
    rows = np.flatnonzero(~np.isnan(y))
    piece, y = piece[rows], y[rows]
    is_within = piece[1:] == piece[:-1]
    if (is_within & (np.diff(rows) > 1)).any():
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        sizes = np.minimum(np.abs(y[1:]), np.abs(y[:-1]))
        slack = ROUNDING[domain.dtype.itemsize] * np.where(np.isfinite(sizes), sizes + 1e-3, 0)
        rises, falls = is_within & (np.diff(y) > slack), is_within & (np.diff(y) < -slack)
    return not len(np.intersect1d(piece[1:][rises], piece[1:][falls]))


@dataclass
class Search:
    """For one output: pairs of inputs whose outputs have a cut between them, as they close in."""

    source: int
    output: int
    column: Column

    def start(self, x: Floats, y: Floats) -> None:
        self._edges = self.column.edges()
        if self.column.levels is not None:
            self._edges = np.arange(len(self.column.levels), dtype=np.float64)
        self._first = y[:1]
        self._found: list[tuple[Array, Floats]] = []
        self._keep(_ranks(x[:-1]), _ranks(x[1:]), y[:-1], y[1:])

    def _keep(self, low: Array, high: Array, at_low: Floats, at_high: Floats) -> None:
        def side(y: Floats) -> Array:
            return np.where(np.isnan(y), -1, np.searchsorted(self._edges, y))

        differ = side(at_low) != side(at_high)
        is_found, is_open = differ & (low + 1 == high), differ & (low + 1 < high)
        self._found.append((low[is_found], at_high[is_found]))
        self._pairs = (low[is_open], high[is_open], at_low[is_open], at_high[is_open])

    def stop(self) -> None:
        """Takes each pair as it is, where the step takes nothing between them."""
        self._found.append((self._pairs[0], self._pairs[3]))
        self._keep(*(each[:0] for each in self._pairs))

    def count(self) -> int:
        return len(self._pairs[0])

    def next_inputs(self, halvings: int) -> Floats:
        """Inputs that divide each pair's range in half, that many times over."""
        points = np.column_stack(self._pairs[:2])
        for _ in range(halvings):
            low, high = points[:, :-1], points[:, 1:]
            middles = (low >> 1) + (high >> 1) + (low & high & 1)
            points = np.insert(points, range(1, points.shape[1]), middles, axis=1)
        self._points = points
        return _floats(points[:, 1:-1].ravel())

    def narrow(self, outputs: Floats) -> None:
        x = self._points
        y = np.column_stack([self._pairs[2], outputs.reshape(len(x), -1), self._pairs[3]])
        self._keep(x[:, :-1].ravel(), x[:, 1:].ravel(), y[:, :-1].ravel(), y[:, 1:].ravel())

    def intervals(self) -> Intervals:
        ranks, values = map(np.concatenate, zip(*self._found, strict=True))
        order = np.argsort(ranks)
        values = np.append(self._first, values[order])
        is_discrete = self.column.levels is not None
        return Intervals(_floats(ranks[order]), values.astype(np.int64) if is_discrete else values)


def _as_numbers(box: BlackBox, column: Column, outputs: Array) -> Floats:
    """A discrete column's values are numbered by their levels."""
    try:
        if column.levels is None:
            return outputs.astype(np.float64)
        level_of = {None if is_missing(v) else v: at for at, v in enumerate(column.levels)}
        return np.array([level_of[None if is_missing(v) else v] for v in outputs], np.float64)
    except (KeyError, TypeError, ValueError):
        raise box.refusal("turns numbers into more names than can be listed") from None


def _evaluate(
    box: BlackBox, inputs: dict[int, Floats], wanted: list[tuple[Search, int, int]]
) -> list[Floats]:
    """Each search's output for its range of its source's inputs."""
    at_once = max(256, CELLS_AT_ONCE // len(box.base))
    parts: list[list[Array]] = [[] for _ in wanted]
    for first in range(0, max(map(len, inputs.values())), at_once):
        matrix = box.run({at: values[first : first + at_once] for at, values in inputs.items()})
        for own, (search, start, end) in zip(parts, wanted, strict=True):
            rows = slice(max(start - first, 0), max(end - first, 0))
            own.append(column_of(matrix, search.output)[rows].copy())
    pairs = zip(wanted, parts, strict=True)
    return [_as_numbers(box, search.column, np.concatenate(own)) for (search, _, _), own in pairs]


def _trusted_range(box: BlackBox, search: Search, x: Floats, y: Floats, domain: Domain) -> float:
    if search.column.levels is not None:  # which have no order, but must each be one run
        _, first_rows, levels = np.unique(y, return_index=True, return_inverse=True)
        y = first_rows[levels].astype(np.float64)
    for limit in (each for each in HIGHEST if each > SMALLEST_OVERFLOW):
        if _is_monotone(x[np.abs(x) <= limit], y[np.abs(x) <= limit], domain):
            return limit
    assert search.column.feature is not None
    raise box.refusal(
        f"is not monotone in feature {search.column.feature.label}: it both rises and falls, so "
        "its thresholds cannot be found"
    )


def bisect(box: BlackBox, searches: list[Search], domains: dict[int, Domain], trace: Trace) -> None:
    """Gives each search's column its intervals, and their edges to its parent as cuts."""
    if not searches:
        return
    grids = {at: domains[at].grid(GRID_POINTS) for at in {search.source for search in searches}}
    outputs = _evaluate(box, grids, [(each, 0, len(grids[each.source])) for each in searches])
    for search, y in zip(searches, outputs, strict=True):
        x, domain = grids[search.source], domains[search.source]
        limit = _trusted_range(box, search, x, y, domain)
        assert search.column.parent is not None
        trace.refuse_numbers(search.column.parent, -limit, limit, missing=False)
        search.start(x[np.abs(x) <= limit], y[np.abs(x) <= limit])
        if domain.only is not None:
            search.stop()

    while going := [search for search in searches if search.count()]:
        pairs = np.bincount([each.source for each in going], [each.count() for each in going])
        halvings = int(np.clip(np.log2(CELLS_WORTH_A_CALL / (pairs.max() * len(box.base))), 1, 8))
        inputs: dict[int, Floats] = {}
        wanted = []
        for search in going:
            before = inputs.get(search.source, np.zeros(0))
            inputs[search.source] = np.append(before, search.next_inputs(halvings))
            wanted.append((search, len(before), len(inputs[search.source])))
        for (search, _, _), y in zip(wanted, _evaluate(box, inputs, wanted), strict=True):
            search.narrow(y)

    for search in searches:
        assert search.column.parent is not None
        search.column.intervals = search.intervals()
        search.column.parent.cuts.append(search.column.intervals.edges)
