"""The linear or logistic model on top of a stack."""

import warnings
from typing import Any

import numpy as np

from gpuforest._composition.calibration import response
from gpuforest._composition.prediction import (
    LOG_ODDS,
    SAME_AS_OUTPUTS,
    Prediction,
    common_margins,
)
from gpuforest._composition.values import (
    Value,
    affine,
    apply,
    linear,
    normalize,
    softmax,
    vote,
    with_complement,
)
from gpuforest._errors import UnsupportedModelError
from gpuforest._model import Floats, as_table


def _not_linear(final: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"the stack's final_estimator, a {type(final).__name__}, is not a linear or logistic "
        "model; fit the stack with one that is"
    )


def _trial_rows(width: int) -> Floats:
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(size=(32, width)) * size for size in (0.1, 1, 1e3, 1e7)])


def _coefficients(final: Any, method: str, width: int) -> tuple[Floats, Floats]:
    """Found by trial, so that a search or a scaler around the linear model does no harm."""
    if not hasattr(final, method):
        raise _not_linear(final)
    function, rows, size = getattr(final, method), _trial_rows(width), 2.0**20
    intercepts = as_table(function(np.zeros((1, width))))[0]
    weights = (as_table(function(np.eye(width) * size)) - intercepts) / size
    errors = np.abs(rows @ weights + intercepts - as_table(function(rows)))
    if not (errors <= 1e-5 * (np.abs(rows) @ np.abs(weights) + np.abs(intercepts))).all():
        raise _not_linear(final)
    return weights.T, intercepts


def _probabilities(final: Any, scores: list[Value], width: int) -> list[Value]:
    """A model that has none gives 1 to the class that wins."""
    if not hasattr(final, "predict_proba"):
        return vote([affine(scores[0], -1), scores[0]] if len(scores) == 1 else scores)
    rows = _trial_rows(width)[:64]
    odds, expected = np.exp(as_table(final.decision_function(rows))), final.predict_proba(rows)

    def gives(shares: Floats) -> bool:
        shares = shares / shares.sum(axis=1, keepdims=True)
        return not (np.abs(shares - expected) > 1e-5).any()

    if len(scores) == 1 and gives(np.hstack([np.ones_like(odds), odds])):
        return with_complement(apply("sigmoid", scores[0]))
    if len(scores) > 1 and gives(odds):
        return softmax(scores)
    if len(scores) > 1 and gives(odds / (1 + odds)):
        return normalize([apply("sigmoid", score) for score in scores])
    raise _not_linear(final)


def _stacked(member: Any, method: str, part: Prediction) -> list[Value]:
    if method != "predict":
        return response(part, member, [method])
    if part.classes is None:
        return part.outputs
    return [linear(part.winner(), range(len(part.classes)))]


def _explain(
    whole: Prediction, parts: list[Prediction], inputs: list[list[Value]], line: tuple[Any, Any]
) -> None:
    """Margins that are stacked as they are go through the final model. Others are averaged."""
    if (margins := common_margins(parts)) is None:
        return
    weights, intercepts = line
    is_regression = whole.classes is None and parts[0].unit == SAME_AS_OUTPUTS
    if is_regression or margins == inputs:
        flat = [value for own in margins for value in own]
        whole.margins = [linear(flat, *pair) for pair in zip(weights, intercepts, strict=True)]
        whole.unit = SAME_AS_OUTPUTS if is_regression else LOG_ODDS
        return
    starts = np.cumsum([0, *map(len, inputs)])[:-1]
    whole.margins, whole.unit = [], parts[0].unit
    for output, values in enumerate(zip(*margins, strict=True)):
        own = weights[output, starts + [min(output, len(each) - 1) for each in inputs]]
        whole.margins.append(linear(values, own, divisor=np.abs(own).sum() or 1))


def stacked(model: Any, parts: list[Prediction]) -> Prediction:
    """Of a stack whose `estimators_` say `parts`."""
    if model.passthrough:
        raise UnsupportedModelError(
            f"the {type(model).__name__} gives raw features to its final_estimator, which is not a "
            "tree model; fit it with passthrough=False"
        )
    members = zip(model.estimators_, model.stack_method_, parts, strict=True)
    inputs = [_stacked(*member) for member in members]
    flat = [value for own in inputs for value in own]
    final, is_classifier = model.final_estimator_, hasattr(model, "classes_")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        line = _coefficients(final, "decision_function" if is_classifier else "predict", len(flat))
        scores = [linear(flat, *pair) for pair in zip(*line, strict=True)]
        whole = Prediction(scores)
        if is_classifier:
            probabilities = _probabilities(final, scores, len(flat))
            whole = Prediction(probabilities, list(model.classes_), scores=scores)
    _explain(whole, parts, inputs, line)
    return whole
