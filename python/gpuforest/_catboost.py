"""CatBoost and its subclasses."""

import json
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from gpuforest._model import (
    MARGINS,
    OUTPUTS,
    Answer,
    Input,
    TreeModel,
    both_classes,
    exact_answer,
    float32_cuts,
    saved,
)


class CatBoost(TreeModel):
    @cached_property
    def _json(self) -> bytes:
        return saved(lambda path: self.fitted.save_model(path, format="json"), ".json")

    def is_fitted(self) -> bool:
        return hasattr(self.fitted, "is_fitted") and bool(self.fitted.is_fitted())

    def export(self) -> bytes:
        """With several targets, the JSON leaves out the statistics of categories."""
        if self._has_several_targets and self.fitted.get_cat_feature_indices():
            return saved(self.fitted.save_model, ".cbm")
        return self._json

    def text(self) -> str:
        return self._json.decode()

    def n_features(self) -> int:
        return len(self.fitted.feature_names_)

    def feature_names(self) -> list[str] | None:
        """CatBoost numbers the columns of a bare array."""
        names: list[str] = self.fitted.feature_names_
        return names if any(name != str(i) for i, name in enumerate(names)) else None

    def classes(self) -> list[Any] | None:
        if not hasattr(self.fitted, "predict_proba") or self._has_several_targets:
            return None
        return list(self.fitted.classes_) or [0, 1]

    @property
    def _has_several_targets(self) -> bool:
        loss = str(self.fitted.get_all_params().get("loss_function"))
        return loss.startswith("Multi") and not loss.startswith("MultiClass")

    def inputs(self, rows: Any) -> list[Input]:
        features = json.loads(self._json)["features_info"]
        inputs = [Input() for _ in range(self.n_features())]
        for each in features.get("float_features", []):
            if each["borders"]:
                borders = np.array(each["borders"], dtype=np.float32)
                inputs[each["flat_feature_index"]] = Input(float32_cuts(borders))
        for each in features.get("categorical_features", []):
            inputs[each["flat_feature_index"]] = Input(is_hashed=True, takes_missing=False)
        return inputs

    def margins(self, rows: Any) -> Answer:
        predict = import_module("catboost").CatBoost.predict
        return exact_answer(MARGINS, predict(self.fitted, rows, "RawFormulaVal"))

    def answers(self, sample: Any) -> list[Answer]:
        """Only the classifier and regressor classes apply the link; the rest give margins."""
        margins = self.margins(sample)
        if hasattr(self.fitted, "predict_proba"):
            outputs = self.fitted.predict_proba(sample)
            is_binary = margins.values.shape[1] == 1
            return [margins, exact_answer(OUTPUTS, outputs[:, 1] if is_binary else outputs)]
        if isinstance(self.fitted, import_module("catboost").CatBoostRegressor):
            return [margins, exact_answer(OUTPUTS, self.fitted.predict(sample))]
        return [margins]

    def predictions(self, rows: Any) -> Answer:
        answer = super().predictions(rows)
        return answer if self.classes() is None else both_classes(answer)
