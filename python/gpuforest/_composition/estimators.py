"""Goes down through pipelines, wrappers and ensembles to the tree models in them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._composition import values
from gpuforest._composition.calibration import calibrated_probabilities, thresholded
from gpuforest._composition.prediction import (
    LOG_ODDS,
    SAME_AS_OUTPUTS,
    Prediction,
    average,
    for_all_classes,
    means,
)
from gpuforest._composition.stacking import stacked
from gpuforest._composition.targets import untransformed
from gpuforest._composition.wrappers import Average, fitted_part, raw_names, unwrapped
from gpuforest._errors import UnsupportedModelError
from gpuforest._libraries import tree_model, warn_of_overrides
from gpuforest._model import Answer, Floats, Input, TreeModel, label_text
from gpuforest._preparation.columns import Column, Data, Trace
from gpuforest._preparation.inputs import join, learn_from_inputs
from gpuforest._preparation.transformers import is_a, select, transform, transform_by_steps
from gpuforest._sample import positions_of
from gpuforest._xgboost import XGBoost


@dataclass
class Member:
    model: TreeModel
    columns: list[Column]
    inputs: list[Input]


def _unit(model: TreeModel, margins: Floats, outputs: Floats) -> str:
    """Told by the link that turns the margins into the outputs."""
    outputs = outputs[:, outputs.shape[1] - margins.shape[1] :]
    with np.errstate(all="ignore"):
        odds = np.exp(margins)
        total = 1 + odds if margins.shape[1] == 1 else odds.sum(axis=1, keepdims=True)
        links = {SAME_AS_OUTPUTS: margins, LOG_ODDS: odds / total, "logarithms": odds}
    for unit, linked in links.items():
        if linked.shape == outputs.shape and np.allclose(linked, outputs, rtol=1e-4, atol=1e-6):
            return unit
    return type(model.fitted).__name__


class Composer:
    """One pass over a whole model, which collects its members."""

    def __init__(self, trace: Trace, models: dict[int, TreeModel]) -> None:
        """`models` keeps the tree models from one pass to the next."""
        self.members: list[Member] = []
        self._trace = trace
        self._models = models

    def predict(self, model: Any, data: Data) -> Prediction:
        model = unwrapped(model)
        for name, method in KINDS.items():
            if is_a(model, name):
                return method(self, model, data)
        return self._member(model, data)

    def _member(self, fitted: Any, data: Data) -> Prediction:
        if id(fitted) not in self._models:
            self._models[id(fitted)] = tree_model(fitted)
            warn_of_overrides(fitted)
        model = self._models[id(fitted)]
        if model.n_features() != len(data.columns):
            raise ValueError(
                f"the {type(fitted).__name__} takes {model.n_features()} features, not "
                f"{len(data.columns)}; pass a sample with the columns of training"
            )
        inputs = model.inputs(data.rows)
        learn_from_inputs(data.columns, inputs)
        for column, wanted in zip(data.columns, inputs, strict=True):
            join(column, wanted, self._trace)
        keys = {"member": len(self.members)}
        self.members.append(Member(model, data.columns, inputs))

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they come again when the whole model predicts
            margins, outputs = model.margins(data.rows), model.predictions(data.rows)
        rounding = (
            values.FLOAT32_ROUNDING if isinstance(model, XGBoost) else values.FLOAT64_ROUNDING
        )
        classes = model.classes()
        step = "probability" if classes else "output"
        part = Prediction(values.given({"step": step} | keys, outputs, rounding), classes)
        part.margins = part.scores = values.given({"step": "margin"} | keys, margins, rounding)
        part.unit = _unit(model, margins.values, outputs.values)
        part.votes = values.vote(part.outputs, {"step": "class"} | keys) if classes else None
        part.is_anomaly = hasattr(fitted, "score_samples")
        if classes and not model.has_probabilities():
            second = Answer(outputs.function, outputs.values[:, 1:], outputs.tolerance)
            (output,) = values.given({"step": "output"} | keys, second, rounding)
            part.outputs, part.votes = values.with_complement(output), None
            part.has_probabilities = False
        return part

    def _each(self, models: Sequence[Any], data: Data) -> list[Prediction]:
        return [self.predict(model, data) for model in models]

    def _pipeline(self, model: Any, data: Data) -> Prediction:
        *steps, (_, last) = model.steps
        if not hasattr(last, "fit") or (
            hasattr(last, "transform") and not hasattr(last, "predict")
        ):
            raise UnsupportedModelError("the pipeline does not end in a model; add one, and fit it")
        return self.predict(last, transform_by_steps(steps, data, self._trace))

    def _elimination(self, model: Any, data: Data) -> Prediction:
        inner = fitted_part(model, "estimator_")
        return self.predict(inner, transform("selection", model, data, self._trace))

    def _calibrated(self, model: Any, data: Data) -> Prediction:
        folds = fitted_part(model, "calibrated_classifiers_")
        parts = self._each([fold.estimator for fold in folds], data)
        outputs = [calibrated_probabilities(*pair) for pair in zip(folds, parts, strict=True)]
        whole = average(parts, outputs, list(model.classes_))
        whole.has_probabilities = True
        if len(whole.outputs) == 2:
            whole.outputs = values.with_complement(whole.outputs[1])
        return whole

    def _thresholded(self, model: Any, data: Data) -> Prediction:
        if is_a(model, "TunedThresholdClassifierCV"):
            fitted_part(model, "best_threshold_")
        inner = getattr(model, "estimator_", model.estimator)
        return thresholded(model, inner, self.predict(inner, data))

    def _transformed_target(self, model: Any, data: Data) -> Prediction:
        part = self.predict(fitted_part(model, "regressor_"), data)
        return untransformed(model.transformer_, part)

    def _voting(self, model: Any, data: Data) -> Prediction:
        parts = self._each(fitted_part(model, "estimators_"), data)
        weights = model.weights
        if weights is not None:
            pairs = zip(model.estimators, weights, strict=True)
            weights = [float(weight) for (_, each), weight in pairs if each != "drop"]
        classes = list(model.classes_) if hasattr(model, "classes_") else None
        _check_alike(parts, classes)
        is_hard = getattr(model, "voting", None) == "hard"
        outputs = [part.winner() if is_hard else part.outputs for part in parts]
        return average(parts, outputs, classes, weights)

    def _stacking(self, model: Any, data: Data) -> Prediction:
        return stacked(model, self._each(fitted_part(model, "estimators_"), data))

    def _bagging(self, model: Any, data: Data) -> Prediction:
        models = fitted_part(model, "estimators_")
        rows = data.rows.tocsr() if _frames.is_sparse(data.rows) else np.asarray(data.rows)
        parts = [
            self.predict(each, select(Data(rows, data.columns), features.tolist()))
            for each, features in zip(models, model.estimators_features_, strict=True)
        ]
        if not hasattr(model, "classes_"):
            return average(parts, [part.outputs for part in parts], None)
        codes = range(len(model.classes_))
        outputs = [
            for_all_classes(part.outputs, list(each.classes_), codes)
            for each, part in zip(models, parts, strict=True)
        ]
        whole = average(parts, outputs, list(model.classes_))
        if hasattr(model, "decision_function"):
            whole.scores = means([part.scores or [] for part in parts], [1.0] * len(parts))
        return whole

    def _several_targets(self, model: Any, data: Data) -> Prediction:
        parts = self._each(fitted_part(model, "estimators_"), data)
        whole = Prediction([value for part in parts for value in part.outputs], unit=parts[0].unit)
        if all(part.margins for part in parts):
            whole.margins = [value for part in parts for value in part.margins or ()]
        return whole

    def _average(self, model: Average, data: Data) -> Prediction:
        parts = []
        for each in model.models:
            positions = positions_of(raw_names(each), _frames.names(data.rows))
            own = data
            if positions is not None:
                rows = _frames.take_columns(data.rows, positions)
                own = Data(rows, [data.columns[position] for position in positions])
            parts.append(self.predict(each, own))
        _check_alike(parts, parts[0].classes)
        if len({tuple(map(label_text, part.classes or ())) for part in parts}) > 1:
            raise UnsupportedModelError(
                "the models of the list have different classes; fit them all on the same labels"
            )
        if len({part.has_probabilities for part in parts}) > 1:
            raise UnsupportedModelError(
                "only some classifiers of the list give probabilities; fit XGBoost with "
                "binary:logistic"
            )
        if len(parts) == 1:
            return replace(parts[0], decision=None)
        return average(parts, [part.outputs for part in parts], parts[0].classes, model.weights)


def _check_alike(parts: list[Prediction], classes: list[Any] | None) -> None:
    if {(len(part.outputs), len(part.classes or ())) for part in parts} != {
        (len(parts[0].outputs), len(classes or ()))
    }:
        raise UnsupportedModelError(
            "the models to average differ in their number of classes or outputs; fit them all on "
            "the same target, and classifiers with an objective that gives probabilities"
        )


KINDS: dict[str, Callable[[Composer, Any, Data], Prediction]] = {
    "Pipeline": Composer._pipeline,
    "RFE": Composer._elimination,
    "CalibratedClassifierCV": Composer._calibrated,
    "BaseThresholdClassifier": Composer._thresholded,
    "TransformedTargetRegressor": Composer._transformed_target,
    "VotingClassifier": Composer._voting,
    "VotingRegressor": Composer._voting,
    "StackingClassifier": Composer._stacking,
    "StackingRegressor": Composer._stacking,
    "BaggingClassifier": Composer._bagging,
    "BaggingRegressor": Composer._bagging,
    "MultiOutputRegressor": Composer._several_targets,
    "Average": Composer._average,
}


def is_whole(model: Any) -> bool:
    """Whether there is more to it than one tree model."""
    return is_a(unwrapped(model), *KINDS)
