"""The values that a step takes in each of its columns, and those worth trying among them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from gpuforest._frames import Array, is_missing, is_number
from gpuforest._model import Floats
from gpuforest._preparation.black_box import BlackBox
from gpuforest._preparation.columns import Column

LARGEST = float(np.finfo(np.float64).max)
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

# Where a range may end, widest first: at an overflow, or where a logarithm or a root is undefined.
HIGHEST = (np.inf, LARGEST, LARGEST_FLOAT32, 1e18, 2.0**31 - 128, 1e5, 1.0)
LOWEST = (*(-each for each in HIGHEST), float(np.nextafter(-1, 0)), 0.0, 5e-324, 1e-38, 1.0)

# Any function may turn or jump at these.
USUAL_LANDMARKS = (-1.0, 0.0, 1.0)


@cache
def _spread(count: int) -> Floats:
    """Numbers of every size, most of them of everyday sizes, and many of them round."""
    rng = np.random.default_rng(0)
    sizes: list[Any] = [
        10 ** rng.uniform(-3, 7, count // 4),
        10 ** np.linspace(-30, 30, count // 16) * 1.234,
        np.arange(count // 8),
        10.0 ** np.arange(1, 10) - 1,
        [1e-300, 1e100, 1e300, *HIGHEST],
    ]
    return np.concatenate([*sizes, *(np.negative(each) for each in sizes)])


@dataclass
class Domain:
    """Of a column of numbers."""

    dtype: np.dtype[np.floating]  # that the step is given them in
    landmarks: Floats  # the step's own constants
    seen: Floats  # in the sample
    low: float = -np.inf
    high: float = np.inf
    takes_missing: bool = True
    only: Floats | None = None  # all that it takes: booleans, or an encoder's known categories

    def _rounded(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.unique(values.astype(self.dtype)).astype(np.float64)

    def turns(self) -> Floats:
        """Where the step may change its direction."""
        if self.only is not None:
            return self.only
        return self._rounded(np.concatenate([self.landmarks, USUAL_LANDMARKS]))

    def grid(self, count: int) -> Floats:
        """About that many numbers, ascending, and more at each turn."""
        if self.only is not None:
            return self.only
        turns = self.turns()
        with np.errstate(over="ignore", invalid="ignore"):
            beside = [np.nextafter(turns.astype(self.dtype), end) for end in (-np.inf, np.inf)]
            between = [turns[:-1] + np.diff(turns) * share for share in (0.29, 0.5, 0.83)]
        seen = self.seen[:: len(self.seen) // count * 4 + 1]
        across = np.linspace(seen[0], seen[-1], count // 8) if len(seen) else seen
        parts = [_spread(count), turns, *beside, *between, seen, across, [self.low, self.high]]
        values = self._rounded(np.concatenate(parts))
        return values[(values >= self.low) & (values <= self.high)]


def numbers_among(values: list[object]) -> Floats:
    numbers = np.array([value for value in values if is_number(value)], dtype=np.float64)
    return np.unique(numbers[np.isfinite(numbers)])


def _narrow(box: BlackBox, domains: dict[int, Domain], end: str, ends: tuple[float, ...]) -> None:
    """Gives each domain the first of the ends that the step takes, or else NaN."""
    left = list(domains)
    for value in ends:
        for position in left:
            setattr(domains[position], end, value)
        tried = {position: np.array([value]) for position in left}
        if abs(value) < LARGEST_FLOAT32:
            left = box.refusing(tried)
        elif not left or box.takes(tried):  # which columns overflow is not worth finding out
            return
    for position in left:
        setattr(domains[position], end, np.nan)


def find_domains(box: BlackBox, domains: dict[int, Domain], own: dict[int, Floats]) -> None:
    """Narrows each to what the step takes. `own` has the constants that belong to each column."""
    for position in box.refusing({position: np.array([np.nan]) for position in domains}):
        domains[position].takes_missing = False
    for position in box.booleans & domains.keys():
        domain = domains[position]
        domain.only, domain.low, domain.high = np.array([0.0, 1.0]), 0, 1
    between = {at: own[at][:1] + 0.4321 for at in domains.keys() - box.booleans if len(own[at])}
    for position in box.refusing(between):
        taken = own[position][~box.refused_values(position, own[position])]
        if len(taken) and not box.takes({position: taken[-1:] + 0.4321}):
            domain = domains[position]
            domain.only, domain.low, domain.high = taken, taken[0], taken[-1]
    ranges = {position: each for position, each in domains.items() if each.only is None}
    _narrow(box, ranges, "high", HIGHEST)
    _narrow(box, ranges, "low", LOWEST)
    if not all(domain.low < domain.high for domain in ranges.values()):
        box.run({})  # which says why, if the fault is not in the numbers
        raise box.refusal("takes only some numbers, and which cannot be told")


def refused_levels(box: BlackBox, columns: dict[int, Column]) -> dict[int, Array]:
    """Which levels of each discrete column the step refuses. Unknown ones go all together."""
    levels = {at: column.levels for at, column in columns.items() if column.levels is not None}
    refused = {at: np.zeros(len(values), dtype=bool) for at, values in levels.items()}
    if box.takes(levels):
        return refused
    missing = {at: np.array([is_missing(v) for v in values]) for at, values in levels.items()}
    unknown = {at: np.zeros_like(mask) for at, mask in missing.items()}
    for position, mask in unknown.items():
        mask[columns[position].unknown_levels] = columns[position].passes_unknown
    for masks in (missing, unknown):
        tried = {at: levels[at][mask] for at, mask in masks.items() if mask.any()}
        for position in box.refusing(tried):
            refused[position] |= masks[position]
    rest = {at: values[~refused[at]] for at, values in levels.items() if not refused[at].all()}
    for position in box.refusing(rest):
        refused[position][~refused[position]] = box.refused_values(position, rest[position])
    return refused
