"""CalibratedClassifierCV, and the classifiers that have a threshold of their own."""

from dataclasses import replace
from typing import Any

from gpuforest._composition.prediction import Prediction, for_all_classes
from gpuforest._composition.values import (
    Value,
    affine,
    apply,
    at_least,
    curve,
    normalize,
    softmax,
    with_complement,
)
from gpuforest._errors import UnsupportedModelError

# What scikit-learn adds to a probability before it takes the logarithm.
TEMPERATURE_EPSILON = 1e-12


def response(part: Prediction, model: Any, methods: list[str]) -> list[Value]:
    """What the first of these methods that the model has gives, with one number for two classes."""
    method = next((name for name in methods if hasattr(model, name)), None)
    if method == "decision_function" and part.scores is not None:
        return part.scores
    if method == "predict_proba" and part.classes is not None:
        return part.outputs[1:] if len(part.classes) == 2 else part.outputs
    raise UnsupportedModelError(
        f"the {method or methods[0]} of a {type(model).__name__} with this objective cannot be "
        "computed; fit it with its default objective"
    )


def _calibrate(value: Value, calibrator: Any) -> Value:
    if hasattr(calibrator, "X_thresholds_"):
        return curve(value, calibrator.X_thresholds_, calibrator.y_thresholds_)
    return apply("sigmoid", affine(value, -calibrator.a_, -calibrator.b_))


def _temperature(values: list[Value], beta: float, *, are_scores: bool) -> list[Value]:
    if are_scores and len(values) == 1:
        return with_complement(apply("sigmoid", affine(values[0], 2 * beta)))
    if not are_scores:
        values = with_complement(values[0]) if len(values) == 1 else values
        values = [apply("log", affine(each, 1, TEMPERATURE_EPSILON)) for each in values]
    return softmax([affine(each, beta) for each in values])


def calibrated_probabilities(fold: Any, part: Prediction) -> list[Value]:
    """Of one of `calibrated_classifiers_`, whose estimator says `part`."""
    values = response(part, fold.estimator, ["decision_function", "predict_proba"])
    if fold.method == "temperature":
        are_scores = hasattr(fold.estimator, "decision_function")
        if not are_scores and not part.has_probabilities:
            # scikit-learn takes their logarithm only if all the rows at hand lie between 0 and 1.
            raise UnsupportedModelError(
                f"calibration by temperature needs probabilities, which this "
                f"{type(fold.estimator).__name__} does not give; fit XGBoost with binary:logistic, "
                "or calibrate by sigmoid"
            )
        return _temperature(values, float(fold.calibrators[0].beta_), are_scores=are_scores)
    if fold.method not in ("sigmoid", "isotonic"):
        raise UnsupportedModelError(
            f"calibration by {fold.method} is not known; use sigmoid, isotonic or temperature"
        )
    calibrated = [_calibrate(*pair) for pair in zip(values, fold.calibrators, strict=True)]
    if len(fold.classes) == 2:
        return with_complement(calibrated[0])
    own = list(fold.estimator.classes_)[-len(calibrated) :]
    return normalize(for_all_classes(calibrated, own, list(fold.classes)))


def thresholded(model: Any, inner: Any, part: Prediction) -> Prediction:
    """Of a FixedThresholdClassifier or a TunedThresholdClassifierCV around `inner`."""
    methods = [model.response_method]
    if methods == ["auto"]:
        methods = ["predict_proba", "decision_function"]
    (value,) = response(part, inner, methods)
    is_score = part.scores is not None and value is part.scores[0]
    if hasattr(model, "best_threshold_"):
        threshold, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, positive = model.threshold, model.pos_label
        if threshold == "auto":
            threshold = 0 if is_score else 0.5
    classes = list(inner.classes_)
    if positive is None or positive == classes[1]:
        decision = with_complement(at_least(value, threshold))
    else:
        first = affine(value, -1) if is_score else part.outputs[0]
        decision = with_complement(at_least(first, threshold))[::-1]
    return replace(part, decision=decision, votes=None)
