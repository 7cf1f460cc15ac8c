"""XGBoost's Booster and its scikit-learn classes."""

import json
import math
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest._errors import UnsupportedModelError
from gpuforest._model import Answer, Floats, Model, as_table, saved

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


class XGBoost(Model):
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

    def export(self) -> bytes:
        if "trees" not in self._forest:
            raise UnsupportedModelError(
                "a gblinear model has no trees; train with booster='gbtree'"
            )
        return saved(self.fitted.save_model, ".ubj")

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._booster.attr("best_iteration") is not None:
            options["trees"] = "best" if self._rounds else "all"
        missing = getattr(self.fitted, "missing", None)
        if missing is not None and not math.isnan(missing):
            options["missing"] = float(missing)
        return options

    def knows_category_names(self) -> bool:
        return bool(self._forest.get("cats", {}).get("enc"))

    def _margin_tolerance(self, margins: Floats) -> Floats:
        """Bounds XGBoost's own error.

        Each of its float32 additions rounds a partial sum, which is the margin, base score and all,
        less the leaves still to come.
        """
        leaves = np.array([_largest_leaf(tree) for tree in self._forest["trees"]])
        to_come = float(np.cumsum(leaves[::-1]).sum())
        sizes = np.abs(margins).max(axis=1, keepdims=True)
        bound: Floats = FLOAT32_ROUNDING * ((len(leaves) + 1) * sizes + to_come)
        return bound + LINK_TOLERANCE

    def answers(self, sample: Any) -> list[Answer]:
        def predict(kind: str) -> Floats:
            missing = self.options().get("missing", math.nan)
            return as_table(
                self._booster.inplace_predict(
                    sample, iteration_range=(0, self._rounds), predict_type=kind, missing=missing
                )
            )

        margins = predict("margin")
        tolerance = self._margin_tolerance(margins)
        answers = [Answer("gpuforest_predict_margin", margins, tolerance)]
        if self._learner["objective"]["name"] not in STEP_OBJECTIVES:
            outputs = predict("value")
            slopes = 2 * margins.shape[1] * np.maximum(1, np.abs(outputs))
            answers.append(Answer("gpuforest_predict_all", outputs, slopes * tolerance))
        return answers
