"""XGBoost's Booster and its scikit-learn classes."""

import json
import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._errors import UnsupportedModelError, warn
from gpuforest._model import (
    MARGINS,
    OUTPUTS,
    Answer,
    Floats,
    Input,
    TreeModel,
    as_table,
    both_classes,
    cuts_by_feature,
    float32_cuts,
    saved,
)

FLOAT32_ROUNDING = 2.0**-24

# XGBoost also applies the link, and turns base_score into a margin, in float32.
LINK_TOLERANCE = 2e-6

# These give a class, which a rounding error can flip. Their margins are compared instead.
STEP_OBJECTIVES = ("binary:hinge", "multi:softmax")


def _largest_leaf(tree: dict[str, Any]) -> float:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        return float(np.abs(tree.get("leaf_weights", tree["base_weights"])).max())
    leaves = np.asarray(tree["split_conditions"])[np.asarray(tree["left_children"]) == -1]
    return float(np.abs(leaves).max())


def _cuts_below(thresholds: Any) -> Floats:
    """For the tests float32(x) < threshold."""
    return float32_cuts(np.nextafter(np.asarray(thresholds, np.float32), np.float32(-np.inf)))


def _stored_names(column: dict[str, Any]) -> list[Any] | None:
    """None if there are none, or if they are not ASCII, which releases 3.1 to 3.3 damage."""
    if "offsets" not in column:
        return list(column["values"]) or None
    text = bytes(value & 0xFF for value in column["values"])
    names = [text[start:end] for start, end in pairwise(column["offsets"])]
    return [name.decode() for name in names] if names and text.isascii() else None


class XGBoost(TreeModel):
    @property
    def _is_wrapper(self) -> bool:
        return hasattr(self.fitted, "get_booster")

    @property
    def _booster(self) -> Any:
        return self.fitted.get_booster() if self._is_wrapper else self.fitted

    @cached_property
    def _learner(self) -> Any:
        return json.loads(self._booster.save_raw("json"))["learner"]

    @property
    def _objective(self) -> str:
        return str(self._learner["objective"]["name"])

    @property
    def _forest(self) -> Any:
        booster = self._learner["gradient_booster"]
        return booster.get("gbtree", booster)["model"]

    @property
    def _rounds(self) -> int:
        """How many this object predicts with; 0 is all. Only the wrappers stop at the best."""
        best = self._booster.attr("best_iteration")
        return int(best) + 1 if self._is_wrapper and best is not None else 0

    def is_fitted(self) -> bool:
        try:
            return bool(self._booster.num_features())
        except (AttributeError, ValueError):  # XGBoost's own errors are ValueErrors
            return False

    @property
    def _trees(self) -> Any:
        if "trees" not in self._forest:
            raise UnsupportedModelError(
                "a gblinear model has no trees; train with booster='gbtree'"
            )
        return self._forest["trees"]

    def _saved(self, suffix: str) -> bytes:
        assert self._trees is not None
        return saved(self.fitted.save_model, suffix)

    def export(self) -> bytes:
        return self._saved(".ubj")

    def text(self) -> str:
        return self._saved(".json").decode()

    def n_features(self) -> int:
        return int(self._booster.num_features())

    def feature_names(self) -> list[str] | None:
        names: list[str] | None = self._booster.feature_names
        return names

    def classes(self) -> list[Any] | None:
        settings = self._learner["learner_model_param"]
        if self._is_wrapper and not hasattr(self.fitted, "predict_proba"):
            return None
        if self._objective.startswith("multi:"):
            return list(range(int(settings["num_class"])))
        is_binary = self._is_wrapper or self._objective == "binary:logistic"
        return [0, 1] if is_binary and int(settings.get("num_target", 1)) == 1 else None

    def has_probabilities(self) -> bool:
        """XGBClassifier takes any output for a probability, even the margin of binary:logitraw."""
        return self._objective == "binary:logistic" or self._objective.startswith("multi:")

    def inputs(self, rows: Any) -> list[Input]:
        features, thresholds = [], []
        for tree in self._trees:
            is_split = np.asarray(tree["left_children"]) >= 0
            features += np.asarray(tree["split_indices"])[is_split].tolist()
            thresholds += np.asarray(tree["split_conditions"])[is_split].tolist()
        inputs = cuts_by_feature(self.n_features(), features, _cuts_below(thresholds))
        for position, kind in enumerate(self._booster.feature_types or []):
            if kind == "c":
                inputs[position] = self._categorical_input(position, rows)
        missing = np.float32(self.options().get("missing", math.nan))
        for each in inputs:
            each.zero_is_missing = _frames.is_sparse(rows)
            if each.cuts is not None and not math.isnan(missing):
                each.cuts = np.append(each.cuts, [_cuts_below(missing), float32_cuts(missing)])
        return inputs

    def _categorical_input(self, position: int, rows: Any) -> Input:
        stored = self._forest.get("cats", {}).get("enc")
        names = _stored_names(stored[position]) if stored and _frames.is_frame(rows) else None
        if names is None and (names := _frames.categories(rows, position)):
            warn(
                f'the XGBoost model lacks the category names of "{rows.columns[position]}", as '
                "one that was sliced or saved with save_best does; they are taken from the sample, "
                "which must list the categories of training, in their order"
            )
        if names is not None:
            return Input(names=names, takes_unknown=False)
        largest = max(max(tree["categories"], default=0) for tree in self._trees)
        return Input(_cuts_below(np.arange(largest + 2)))

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._booster.attr("best_iteration") is not None:
            options["trees"] = "best" if self._rounds else "all"
        missing = getattr(self.fitted, "missing", None)
        if missing is not None and not math.isnan(missing):
            options["missing"] = float(missing)
        return options

    def options_for_sparse(self) -> dict[str, Any]:
        """XGBoost takes the zeros that a sparse matrix leaves out for missing values."""
        return {"missing": 0.0}

    def knows_category_names(self) -> bool:
        return bool(self._forest.get("cats", {}).get("enc"))

    def _margin_tolerance(self, margins: Floats) -> Floats:
        """Bounds XGBoost's own error.

        Each of its float32 additions rounds a partial sum, which is the margin, base score and all,
        less the leaves still to come.
        """
        leaves = np.array([_largest_leaf(tree) for tree in self._trees])
        to_come = float(np.cumsum(leaves[::-1]).sum())
        sizes = np.abs(margins).max(axis=1, keepdims=True)
        bound: Floats = FLOAT32_ROUNDING * ((len(leaves) + 1) * sizes + to_come)
        return bound + LINK_TOLERANCE

    def _predict(self, rows: Any, kind: str) -> Floats:
        missing = self.options().get("missing", math.nan)
        return as_table(
            self._booster.inplace_predict(
                rows, iteration_range=(0, self._rounds), predict_type=kind, missing=missing
            )
        )

    def margins(self, rows: Any) -> Answer:
        margins = self._predict(rows, "margin")
        return Answer(MARGINS, margins, self._margin_tolerance(margins))

    def _outputs(self, margins: Answer, outputs: Floats) -> Answer:
        slopes = 2 * margins.values.shape[1] * np.maximum(1, np.abs(outputs))
        return Answer(OUTPUTS, outputs, slopes * margins.tolerance)

    def answers(self, sample: Any) -> list[Answer]:
        margins = self.margins(sample)
        if self._objective == "binary:logitraw" and self.classes():
            warn(
                "under binary:logitraw, XGBClassifier takes the margin for a probability, so its "
                "predict() cuts at 0.5; gpuforest_predict_class cuts at 0, and "
                "gpuforest_predict_proba gives the sigmoid. Use gpuforest_predict, which is the "
                "margin"
            )
        if self._objective in STEP_OBJECTIVES:
            return [margins]
        return [margins, self._outputs(margins, self._predict(sample, "value"))]

    def predictions(self, rows: Any) -> Answer:
        margins = self.margins(rows)
        if self.classes() is None or margins.values.shape[1] == 1:
            outputs = self._outputs(margins, self._predict(rows, "value"))
            if self._objective == "binary:hinge":
                may_flip = np.abs(margins.values) <= margins.tolerance
                outputs = Answer(OUTPUTS, outputs.values, as_table(may_flip))
            return outputs if self.classes() is None else both_classes(outputs)
        odds = np.exp(margins.values - margins.values.max(axis=1, keepdims=True))
        return both_classes(self._outputs(margins, odds / odds.sum(axis=1, keepdims=True)))
