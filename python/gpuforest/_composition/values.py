"""The arithmetic after the trees, as the `steps` of a plain file.

A value also has bounds for each row of the sample, which hold both the library's number and the
server's. So a rounding error that a steep curve magnifies, or that flips a class, is allowed for in
just the rows where it can occur.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest._model import Answer, Floats

Json = dict[str, Any]

# Of one step. NumPy keeps to float32 when it is given XGBoost's answers.
FLOAT64_ROUNDING = 1e-12
FLOAT32_ROUNDING = 2.0**-21

RISING: dict[str, Callable[[Floats], Any]] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": lambda x: np.log(np.maximum(x, 0)),
    "normal_cdf": np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
}


@dataclass(eq=False)
class Operation:
    keys: Json
    inputs: Sequence["Value"]
    count: int


@dataclass(eq=False)
class Value:
    operation: Operation
    index: int  # among the operation's results
    low: Floats
    high: Floats
    rounding: float


def _results(keys: Json, inputs: Sequence[Value], low: Any, high: Any) -> list[Value]:
    """`low` and `high` have a row for each result."""
    operation = Operation(keys, inputs, len(low))
    rounding = max((value.rounding for value in inputs), default=0.0)
    slack = 0 if keys["step"] in ("vote", "at_least") else rounding
    with np.errstate(all="ignore"):
        low, high = low * (1 - np.sign(low) * slack), high * (1 + np.sign(high) * slack)
    return [Value(operation, i, low[i], high[i], rounding) for i in range(len(low))]


def _bounds(values: Sequence[Value]) -> tuple[Floats, Floats]:
    return np.array([each.low for each in values]), np.array([each.high for each in values])


def given(keys: Json, answer: Answer, rounding: float) -> list[Value]:
    """What a member says."""
    low, high = (answer.values - answer.tolerance).T, (answer.values + answer.tolerance).T
    operation = Operation(keys, (), len(low))
    return [Value(operation, i, low[i], high[i], rounding) for i in range(len(low))]


def linear(values: Sequence[Value], weights: Any, constant: float = 0, divisor: float = 1) -> Value:
    assert divisor > 0
    keys = {"step": "linear", "weights": [float(weight) for weight in weights]}
    column = np.array(keys["weights"])[:, None]
    with np.errstate(all="ignore"):
        ends = np.array(_bounds(values)) * column
        slack = max(each.rounding for each in values) * np.abs(ends).max(axis=0).sum(axis=0)
        slack = np.where(np.isfinite(slack), slack, 0)
        low = (ends.min(axis=0).sum(axis=0) + constant - slack) / divisor
        high = (ends.max(axis=0).sum(axis=0) + constant + slack) / divisor
    more: Json = {"constant": float(constant), "divisor": float(divisor)}
    return _results(keys | more, values, low[None], high[None])[0]


def affine(value: Value, factor: float, constant: float = 0) -> Value:
    return value if (factor, constant) == (1, 0) else linear([value], [factor], constant)


def mean(values: Sequence[Value], weights: Sequence[float]) -> Value:
    return values[0] if len(values) == 1 else linear(values, weights, divisor=sum(weights))


def with_complement(second: Value) -> list[Value]:
    """The numbers of two classes, from that of the second."""
    return [affine(second, -1, 1), second]


def _monotone(keys: Json, value: Value, function: Callable[[Floats], Any]) -> Value:
    with np.errstate(all="ignore"):
        ends = function(value.low), function(value.high)
    return _results(keys, [value], np.fmin(*ends)[None], np.fmax(*ends)[None])[0]


def apply(name: str, value: Value) -> Value:
    return _monotone({"step": name}, value, RISING[name])


def power(value: Value, exponent: float) -> Value:
    result = _monotone({"step": "power", "exponent": exponent}, value, lambda x: x**exponent)
    result.low = np.where(value.low * value.high < 0, np.fmin(result.low, 0), result.low)
    return result


def clip(value: Value, minimum: float = -math.inf, maximum: float = math.inf) -> Value:
    limits = {"minimum": minimum, "maximum": maximum}
    keys = {"step": "clip"} | {key: limit for key, limit in limits.items() if math.isfinite(limit)}
    return _monotone(keys, value, lambda x: np.clip(x, minimum, maximum))


def at_least(value: Value, threshold: float) -> Value:
    keys = {"step": "at_least", "threshold": float(threshold)}
    return _monotone(keys, value, lambda x: (x >= threshold).astype(np.float64))


def curve(value: Value, x: Any, y: Any) -> Value:
    """For points that never turn back."""
    x, y = np.asarray(x, dtype=np.float64), np.asarray(y, dtype=np.float64)
    keys = {"step": "curve", "x": x.tolist(), "y": y.tolist()}
    return _monotone(keys, value, lambda at: np.interp(at, x, y))


def _shares(keys: Json, values: Sequence[Value], low: Floats, high: Floats) -> list[Value]:
    """A share is least when it is at its lowest, and all the others are at their highest."""
    with np.errstate(all="ignore"):
        least = np.nan_to_num(low / (low + high.sum(axis=0) - high), nan=0)
        most = np.nan_to_num(high / (high + low.sum(axis=0) - low), nan=1)
    return _results(keys, values, least, most)


def softmax(values: Sequence[Value]) -> list[Value]:
    low, high = _bounds(values)
    top = high.max(axis=0)
    return _shares({"step": "softmax"}, values, np.exp(low - top), np.exp(high - top))


def normalize(values: Sequence[Value]) -> list[Value]:
    low, high = np.maximum(_bounds(values), 0)
    return _shares({"step": "normalize"}, values, low, high)


def possible_winners(values: Sequence[Value]) -> Any:
    low, high = _bounds(values)
    return high >= low.max(axis=0)


def vote(values: Sequence[Value], keys: Json | None = None) -> list[Value]:
    """1 for the largest. With `keys`, it is a member's own step that says so."""
    may_win = possible_winners(values)
    must_win = may_win & (may_win.sum(axis=0) == 1)
    results = _results({"step": "vote"}, values, 1.0 * must_win, 1.0 * may_win)
    if keys:
        results[0].operation.keys, results[0].operation.inputs = keys, ()
    return results


def spread(values: Sequence[Value]) -> Floats:
    """How far apart two right answers can be: a row for each row of the sample."""
    low, high = _bounds(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nan_to_num(high - low, nan=np.inf, posinf=np.inf).T)


class Steps:
    """Lists the steps that some values need, each once."""

    def __init__(self) -> None:
        self.steps: list[Json] = []
        self._starts: dict[Operation, int] = {}
        self._count = 0

    def position(self, value: Value) -> int:
        operation = value.operation
        if operation not in self._starts:
            inputs = {"of": [self.position(each) for each in operation.inputs]}
            self.steps.append(
                operation.keys | (inputs if operation.inputs else {}) | {"count": operation.count}
            )
            self._starts[operation] = self._count
            self._count += operation.count
        return self._starts[operation] + value.index
