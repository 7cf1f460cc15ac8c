"""Undoes the transform of a TransformedTargetRegressor's target."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpuforest._composition.prediction import SAME_AS_OUTPUTS, Prediction
from gpuforest._composition.values import (
    FLOAT64_ROUNDING,
    Value,
    affine,
    apply,
    clip,
    curve,
    given,
    linear,
    power,
)
from gpuforest._errors import UnsupportedModelError
from gpuforest._model import OUTPUTS, Answer, Floats, as_table
from gpuforest._preparation.transformers import is_a

Function = Callable[[Value], Value]

# scikit-learn takes a quantile this close to 0 or 1 for the end of the range.
QUANTILE_END = 1e-7


def _inverse_box_cox(value: Value, exponent: float) -> Value:
    if abs(exponent) < np.spacing(1.0):
        return apply("exp", value)
    return power(affine(value, exponent, 1), 1 / exponent)


def _inverse_power(step: Any, target: int, value: Value) -> Value:
    exponent = float(step.lambdas_[target])
    if step.standardize:
        value = affine(value, step._scaler.scale_[target], step._scaler.mean_[target])
    if step.method == "box-cox":
        return _inverse_box_cox(value, exponent)
    above = _inverse_box_cox(clip(value, minimum=0), exponent)
    below = _inverse_box_cox(affine(clip(value, maximum=0), -1), 2 - exponent)
    return linear([above, below], [1, -1])


def _inverse_quantile(step: Any, target: int, value: Value) -> Value:
    x, y = step.references_, step.quantiles_[:, target]
    if step.output_distribution == "uniform":
        return curve(value, x, y)
    low, high = QUANTILE_END, 1 - QUANTILE_END
    inner = np.array([low, *x[1:-1], high])
    heights = [y[0], *np.interp(inner, x, y), y[-1]]
    return curve(apply("normal_cdf", value), [low, *inner, high], heights)


def _tidy(number: float) -> float:
    """Drops the rounding errors from a number that was meant to be round."""
    short = float(f"{number:.6g}")
    return short if math.isclose(number, short, rel_tol=1e-13) else float(number)


def _formulas(at: Callable[[float], Any]) -> Iterator[Function]:
    """The usual inverses, fitted to a few points of the real one. A straight line is first."""
    start, rise = at(0), at(1) - at(0)
    yield lambda x: affine(x, _tidy((at(2.0**20) - start) / 2.0**20), start)
    yield lambda x: apply("expm1", x)
    yield lambda x: apply("sigmoid", x)
    yield lambda x: linear([apply("exp", x), apply("exp", affine(x, -1))], [0.5, -0.5])
    growth = (at(2) - at(1)) / rise
    size = _tidy(rise / (growth - 1))
    rate, shift = _tidy(np.log(growth)), _tidy(start - size + 1) - 1
    yield lambda x: affine(apply("exp", affine(x, rate)), size, shift)
    yield lambda x: affine(power(x, _tidy(np.log2(growth + 1))), _tidy(rise), start)


def _reproduces(function: Function, x: Floats, y: Floats) -> bool:
    exact = Answer(OUTPUTS, x[:, None], np.zeros((1, 1)))
    result = function(given({}, exact, FLOAT64_ROUNDING)[0])
    is_close = np.isclose((result.low + result.high) / 2, y, rtol=1e-9, atol=1e-12)
    return bool((is_close | ~(np.abs(y) < 1e100)).all() and np.isfinite(y).any())


def _inverse(step: Any, target: int, n_targets: int) -> tuple[Function, bool]:
    """The function, and whether it is a straight line."""
    if is_a(step, "PowerTransformer"):
        return lambda value: _inverse_power(step, target, value), False
    if is_a(step, "QuantileTransformer"):
        return lambda value: _inverse_quantile(step, target, value), False

    def real(x: Any) -> Floats:
        rows = np.random.default_rng(0).uniform(size=(len(x), n_targets))
        rows[:, target] = x
        return as_table(step.inverse_transform(rows))[:, target]

    sizes = np.concatenate([np.geomspace(1e-3, 1e12, 300), np.linspace(0, 30, 301)])
    x = np.concatenate([sizes, -sizes])
    for number, function in enumerate(_formulas(lambda at: real([at])[0])):
        if _reproduces(function, x, real(x)):
            return function, number == 0
    name = getattr(getattr(step, "inverse_func", None), "__name__", type(step).__name__)
    raise UnsupportedModelError(
        f"the TransformedTargetRegressor's inverse ({name}) is not a scaling, an exponential, a "
        "power, a sigmoid or a quantile transform; fit it with one of those"
    )


def untransformed(step: Any, part: Prediction) -> Prediction:
    """What `part` says, after the step's inverse_transform()."""
    if is_a(step, "Pipeline"):
        for _, each in reversed(step.steps):
            part = part if each in (None, "passthrough") else untransformed(each, part)
        return part
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = [_inverse(step, at, len(part.outputs)) for at in range(len(part.outputs))]

        def undo(values: list[Value]) -> list[Value]:
            return [function(value) for (function, _), value in zip(found, values, strict=True)]

        whole = Prediction(undo(part.outputs), margins=part.margins, unit=f"{part.unit} of {step}")
        if part.margins and part.unit == SAME_AS_OUTPUTS and all(is_line for _, is_line in found):
            whole.margins, whole.unit = undo(part.margins), SAME_AS_OUTPUTS
    return whole
