"""Writes scikit-learn's tree models in the plain forest format (docs/plain-format.md)."""

import json
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuforest import _frames
from gpuforest._errors import UnsupportedModelError
from gpuforest._model import (
    MARGINS,
    OUTPUTS,
    Answer,
    Floats,
    Input,
    TreeModel,
    class_labels,
    cuts_by_feature,
    exact_answer,
    float32_cuts,
    label_text,
)

Json = dict[str, Any]

# A model's keys, and its trees: a large forest is written one tree at a time.
Description = tuple[Json, Iterator[Json]]

LINKS: dict[str, Json] = {
    "IdentityLink": {"link": "identity"},
    "LogLink": {"link": "exp"},
    "LogitLink": {"link": "sigmoid"},
    "HalfLogitLink": {"link": "sigmoid", "link_scale": 2},
    "MultinomialLogit": {"link": "softmax"},
}


def _where(condition: NDArray[np.bool_], values: NDArray[Any]) -> list[Any]:
    """The values as a list, with a short 0 where they do not apply."""
    return [v if keep else 0 for v, keep in zip(values.tolist(), condition.tolist(), strict=True)]


def _decision_tree(tree: Any, leaves: Floats, features: NDArray[Any] | None = None) -> Json:
    left, right = tree.children_left, tree.children_right
    is_split = left >= 0
    covers = tree.weighted_n_node_samples
    impurities = covers * tree.impurity
    gains = impurities - impurities[left] - impurities[right]
    tested = np.where(is_split, tree.feature, 0)
    return {
        "left_child": left.tolist(),
        "right_child": right.tolist(),
        "feature": (tested if features is None else features[tested]).tolist(),
        "threshold": _where(is_split, tree.threshold),
        "leaf_value": _where(~is_split, leaves),
        "missing_left": tree.missing_go_to_left.tolist(),
        "cover": covers.tolist(),
        "gain": [float(f"{gain:.7g}") or 0 for gain in _where(is_split, gains)],
    }


def _forest(model: Any) -> Description:
    is_classifier = hasattr(model, "classes_")
    if is_classifier and model.n_outputs_ > 1:
        raise UnsupportedModelError("a classifier of several targets needs one model for each")

    def leaves(tree: Any) -> Floats:
        values: Floats = tree.value[:, 0, :] if is_classifier else tree.value[:, :, 0]
        if is_classifier:
            values = values / np.maximum(values.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return values[:, -1] if values.shape[1] == (2 if is_classifier else 1) else values

    trees = (each.tree_ for each in getattr(model, "estimators_", [model]))
    return {"combine": "average"}, (_decision_tree(tree, leaves(tree)) for tree in trees)


def _link(model: Any) -> Json:
    name = type(model._loss.link).__name__
    if name not in LINKS:
        raise UnsupportedModelError(f"the link {name} of the model's loss is not supported")
    return LINKS[name]


def _gradient_boosting(model: Any) -> Description:
    is_constant = type(model.init_).__name__ in ("str", "DummyRegressor", "DummyClassifier")
    if not is_constant or getattr(model.init_, "strategy", None) == "stratified":
        raise UnsupportedModelError(
            f"init={type(model.init_).__name__} is not a constant; fit with the default init"
        )
    anything = np.zeros((1, model.n_features_in_), dtype=np.float32)
    keys = {
        "combine": "sum",
        "scale": model.learning_rate,
        "base_score": model._raw_predict_init(anything)[0].tolist(),
    }
    trees = (
        _decision_tree(each.tree_, each.tree_.value[:, 0, 0]) | {"output": output}
        for stage in model.estimators_
        for output, each in enumerate(stage)
    )
    return keys | _link(model), trees


def _expected_path_length(samples: NDArray[Any]) -> Floats:
    """Of an unsuccessful search in a binary tree of so many keys."""
    n = np.maximum(samples, 2).astype(np.float64)
    lengths = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.asarray(np.where(samples <= 2, np.maximum(samples - 1, 0), lengths))


def _typical_path_length(model: Any) -> float:
    return float(_expected_path_length(np.array([max(2, model.max_samples_)]))[0])


def _isolation_forest(model: Any) -> Description:
    def tree(fitted: Any, features: NDArray[Any]) -> Json:
        lengths = fitted.compute_node_depths() - 1 + _expected_path_length(fitted.n_node_samples)
        # A tree that was given every feature sees them in their own order, not the order drawn.
        return _decision_tree(fitted, lengths, features if len(features) < n_features else None)

    n_features = model.n_features_in_
    typical = _typical_path_length(model)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    keys = {"task": "anomaly", "combine": "average", "link": "exp2", "link_scale": -1 / typical}
    return keys, (tree(each.tree_, features) for each, features in pairs)


def _histogram_tree(predictor: Any, features: NDArray[Any]) -> Json:
    nodes = predictor.nodes
    is_split = nodes["is_leaf"] == 0
    by_category = is_split & (nodes["is_categorical"] != 0)
    tree = {
        "left_child": np.where(is_split, nodes["left"].astype(np.int64), -1).tolist(),
        "right_child": np.where(is_split, nodes["right"].astype(np.int64), -1).tolist(),
        "feature": features[nodes["feature_idx"]].tolist(),
        "threshold": _where(is_split & ~by_category, nodes["num_threshold"]),
        "leaf_value": _where(~is_split, nodes["value"]),
        "missing_left": nodes["missing_go_to_left"].tolist(),
        "cover": nodes["count"].tolist(),
        "gain": _where(is_split, nodes["gain"]),
    }
    if by_category.any():
        words = predictor.raw_left_cat_bitsets.astype("<u4")
        sets = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
        tree["left_categories"] = [
            np.flatnonzero(sets[index]).tolist() if applies else None
            for index, applies in zip(nodes["bitset_idx"], by_category, strict=True)
        ]
    return tree


def _category_names(values: NDArray[Any]) -> list[Any]:
    """Leaves out the missing values, which the encoder lists last."""
    names = [v for v in values.tolist() if v is not None and v == v]
    if all(type(name) in (int, float) for name in names):
        return [int(name) if float(name).is_integer() else name for name in names]
    return [label_text(name) for name in names]


def _histogram_boosting(model: Any) -> Description:
    features = np.arange(model.n_features_in_)
    keys = {
        "combine": "sum",
        "input_precision": "float64",
        "base_score": np.ravel(model._baseline_prediction).tolist(),
    }
    if model.is_categorical_ is not None:
        if not hasattr(model, "_preprocessor"):
            raise UnsupportedModelError("categorical features need scikit-learn 1.4 or later")
        # The model encodes these columns itself, and moves them to the front.
        categorical = np.flatnonzero(model.is_categorical_)
        features = np.concatenate([categorical, np.flatnonzero(~model.is_categorical_)])
        known = iter(model._preprocessor.named_transformers_["encoder"].categories_)
        names = [_category_names(next(known)) if is_ else None for is_ in model.is_categorical_]
        keys |= {
            "category_names": names,
            "unknown_category": "missing",
            "array_categories": "names",
        }
    trees = (
        _histogram_tree(predictor, features) | {"output": output}
        for stage in model._predictors
        for output, predictor in enumerate(stage)
    )
    return keys | _link(model), trees


DESCRIBERS: dict[str, Callable[[Any], Description]] = {
    "BaseDecisionTree": _forest,
    "ForestClassifier": _forest,
    "ForestRegressor": _forest,
    "BaseGradientBoosting": _gradient_boosting,
    "BaseHistGradientBoosting": _histogram_boosting,
    "IsolationForest": _isolation_forest,
}


def _describe(model: Any) -> Description:
    name = type(model).__name__
    bases = [base.__name__ for base in type(model).__mro__ if base.__name__ in DESCRIBERS]
    if not bases:
        raise UnsupportedModelError(
            f"a {name} is not a decision tree, a random forest, extra trees, gradient boosting or "
            "an isolation forest, nor a known way to wrap or combine them; fit one of those instead"
        )
    return DESCRIBERS[bases[0]](model)


def compact(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


class ScikitLearn(TreeModel):
    def is_fitted(self) -> bool:
        return hasattr(self.fitted, "n_features_in_")

    def n_features(self) -> int:
        return int(self.fitted.n_features_in_)

    @cached_property
    def _takes_missing(self) -> bool:
        """That depends on the release, the class and its settings, so the model is asked."""
        if hasattr(self.fitted, "is_categorical_"):
            return True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the lack of feature names
            try:
                self.fitted.predict(np.full((1, self.n_features()), np.nan))
            except ValueError:
                return False
        return True

    def _file(self, *, refuses_missing: bool) -> bytes:
        model = self.fitted
        own_keys, trees = _describe(model)
        keys = {
            "format": "gpuforest",
            "version": 1,
            "library": "scikit-learn",
            "n_features": model.n_features_in_,
            "input_precision": "float32",
        }
        names = self.feature_names()
        if refuses_missing:
            named = [{"name": name} for name in names] if names else [{}] * self.n_features()
            keys |= {"version": 2, "features": [each | {"missing": "error"} for each in named]}
        elif names:
            keys["feature_names"] = names
        if hasattr(model, "classes_"):
            keys["class_labels"] = class_labels(model)
        opening = compact(keys | own_keys).removesuffix(b"}")
        return b'%b,"trees":[\n%b\n]}\n' % (opening, b",\n".join(map(compact, trees)))

    def export(self) -> bytes:
        _describe(self.fitted)  # refuses other kinds of model before they are asked anything
        return self._file(refuses_missing=not self._takes_missing)

    def text(self) -> str:
        return self._file(refuses_missing=False).decode()

    def inputs(self, rows: Any) -> list[Input]:
        keys, trees = _describe(self.fitted)
        features, thresholds = [], []
        for tree in trees:
            is_split = np.asarray(tree["left_child"]) >= 0
            features += np.asarray(tree["feature"])[is_split].tolist()
            thresholds += np.asarray(tree["threshold"])[is_split].tolist()
        is_float64 = keys.get("input_precision") == "float64"
        cuts = thresholds if is_float64 else float32_cuts(thresholds)
        inputs = cuts_by_feature(self.n_features(), features, cuts)
        if "category_names" in keys:
            known = self.fitted._preprocessor.named_transformers_["encoder"].categories_
            for at, names in zip(np.flatnonzero(self.fitted.is_categorical_), known, strict=True):
                inputs[at] = Input(names=[v for v in names.tolist() if not _frames.is_missing(v)])
        for each in inputs:
            each.takes_missing = self._takes_missing
        return inputs

    def margins(self, rows: Any) -> Answer:
        model = self.fitted
        if hasattr(model, "score_samples"):
            values = -np.log2(-model.score_samples(rows)) * _typical_path_length(model)
        elif hasattr(model, "decision_function"):
            values = model.decision_function(rows)
        elif hasattr(model, "_predictors"):
            values = model._raw_predict(rows)
        else:
            values = self.predictions(rows).values[:, int(len(self.classes() or []) == 2) :]
        return exact_answer(MARGINS, values)

    def answers(self, sample: Any) -> list[Answer]:
        if hasattr(self.fitted, "score_samples"):
            return [exact_answer(OUTPUTS, -self.fitted.score_samples(sample))]
        return super().answers(sample)
