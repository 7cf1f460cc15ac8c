"""Wrappers that add nothing to a model's answers, lists of models, and the features they take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuforest._errors import UnsupportedModelError
from gpuforest._libraries import not_fitted, tree_model
from gpuforest._lightgbm import is_made_up
from gpuforest._preparation.transformers import is_a


@dataclass
class Average:
    """A list of models, whose outputs are averaged."""

    models: Sequence[Any]
    weights: Sequence[float] | None = None


def with_weights(model: Any, weights: Sequence[float] | None) -> Any:
    if weights is None:
        return model
    model, weights = unwrapped(model), [float(weight) for weight in weights]
    if not isinstance(model, Average) or len(weights) != len(model.models):
        raise ValueError("weights need a list of models, and must have one number for each")
    if not (min(weights) >= 0 and 0 < sum(weights) < math.inf):
        raise ValueError("weights must be finite and not negative, and not all zero")
    return Average(model.models, weights)


def fitted_part(model: Any, attribute: str) -> Any:
    if not hasattr(model, attribute):
        raise not_fitted(model)
    return getattr(model, attribute)


def unwrapped(model: Any) -> Any:
    if is_a(model, "CVBooster"):
        return unwrapped(model.boosters)
    if isinstance(model, list | tuple):
        if not model:
            raise UnsupportedModelError("the list of models is empty; pass at least one")
        return Average(model)
    if is_a(model, "FrozenEstimator"):
        return unwrapped(model.estimator)
    if is_a(model, "BaseSearchCV") and not model.refit:
        raise UnsupportedModelError(
            f"the {type(model).__name__} has no model to predict with; fit it with refit=True"
        )
    if is_a(model, "BaseSearchCV") or hasattr(model, "best_estimator_"):
        return unwrapped(fitted_part(model, "best_estimator_"))
    return model


def _own_features(model: Any) -> list[Any] | None:
    """A name for each feature, or None for each if they have none; None if it does not say."""
    try:
        trees = tree_model(model)
    except UnsupportedModelError:
        names = getattr(model, "feature_names_in_", None)
        count = getattr(model, "n_features_in_", 0)
        return list(names) if names is not None else [None] * count or None
    names = trees.feature_names()
    return list(names) if names and not is_made_up(names) else [None] * trees.n_features()


def raw_features(model: Any) -> list[Any] | None:
    """As the first part of the model to have seen them in training says."""
    model = unwrapped(model)
    if isinstance(model, Average):
        lists = [raw_features(each) or [None] for each in model.models]
        names = [name for each in lists for name in each]
        return raw_features(model.models[0]) if None in names else list(dict.fromkeys(names))
    if is_a(model, "Pipeline"):
        return next(filter(None, (raw_features(step) for _, step in model.steps)), None)
    inner = [getattr(model, name) for name in ("regressor_", "estimator") if hasattr(model, name)]
    if is_a(model, "TransformedTargetRegressor", "BaseThresholdClassifier") and inner:
        return raw_features(getattr(model, "estimator_", inner[0]))
    if is_a(model, "CalibratedClassifierCV") and hasattr(model, "calibrated_classifiers_"):
        return raw_features(model.calibrated_classifiers_[0].estimator)
    if is_a(model, "_BaseHeterogeneousEnsemble") and hasattr(model, "estimators_"):
        return raw_features(model.estimators_)
    return _own_features(model)


def raw_names(model: Any) -> list[str] | None:
    names = raw_features(model)
    return names if names and all(isinstance(name, str) for name in names) else None
