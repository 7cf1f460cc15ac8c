"""LightGBM's Booster and its scikit-learn classes."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._errors import UnsupportedModelError
from gpuforest._model import (
    MARGINS,
    Answer,
    Input,
    TreeModel,
    both_classes,
    class_labels,
    cuts_by_feature,
    exact_answer,
)

# LightGBM takes anything this close to zero for zero.
NEARLY_ZERO = float(np.float32(1e-35))


def is_made_up(names: list[str]) -> bool:
    """LightGBM makes up names for the columns of a bare array."""
    return all(name == f"Column_{i}" for i, name in enumerate(names))


class LightGBM(TreeModel):
    @property
    def _booster(self) -> Any:
        return getattr(self.fitted, "booster_", self.fitted)

    @cached_property
    def _text(self) -> str:
        return str(self._booster.model_to_string())

    def _words(self, key: str) -> list[str]:
        """What follows the key, on all the lines that have it."""
        return " ".join(re.findall(f"^{key}=(.*)$", self._text, re.MULTILINE)).split()

    @property
    def _objective(self) -> str:
        return [*self._words("objective"), "custom"][0]

    @property
    def _has_classes(self) -> bool:
        return self._objective.startswith(("binary", "multiclass"))

    def is_fitted(self) -> bool:
        return hasattr(self._booster, "model_to_string")

    def export(self) -> bytes:
        return self._text.encode()

    def options(self) -> dict[str, Any]:
        if not hasattr(self.fitted, "classes_"):
            return {}
        if not self._has_classes:
            raise UnsupportedModelError(
                f"LightGBM's file has no classes under the objective {self._objective}; fit with "
                "the objective binary or multiclass, or if this classifier is all there is to the "
                "model, deploy model.booster_ to get its scores"
            )
        return {"class_labels": class_labels(self.fitted)}

    def n_features(self) -> int:
        return int(self._booster.num_feature())

    def feature_names(self) -> list[str] | None:
        names: list[str] = self._booster.feature_name()
        return None if is_made_up(names) else names

    def was_fitted_by_name(self, names_in_file: list[str] | None) -> bool:
        return not is_made_up(names_in_file or [])

    def classes(self) -> list[Any] | None:
        if self.fitted is self._booster and self._has_classes:
            return list(range(max(2, int(self._words("num_class")[0]))))
        return super().classes()

    def _named_categories(self, rows: Any) -> dict[int, list[Any]]:
        """LightGBM has the names of each pandas category column, but not which column that was."""
        names = self._booster.pandas_categorical
        if not names or not _frames.is_frame(rows):
            return {}
        typed = [at for at in range(self.n_features()) if _frames.categories(rows, at) is not None]
        listed = re.search(r"^\[categorical_feature: ([\d,]+)\]", self._text, re.MULTILINE)
        declared = sorted(map(int, listed[1].split(","))) if listed else []
        for positions in (typed, declared):
            if len(positions) == len(names):
                return dict(zip(positions, names, strict=True))
        raise UnsupportedModelError(
            "the LightGBM model does not say which of its columns were pandas categories; pass a "
            "sample with the types of training"
        )

    def inputs(self, rows: Any) -> list[Input]:
        thresholds = np.array(self._words("threshold"), dtype=np.float64)
        inputs = cuts_by_feature(self.n_features(), self._words("split_feature"), thresholds)
        for each, values in zip(inputs, self._words("feature_infos"), strict=True):
            if each.cuts is not None and values.startswith("["):
                each.cuts = np.append(each.cuts, [np.nextafter(-NEARLY_ZERO, -1), NEARLY_ZERO])
            elif each.cuts is not None:  # codes, which are cut off toward zero
                codes = np.arange(1.0, max(map(int, values.split(":"))) + 2)
                each.cuts = np.append(np.nextafter(codes, 0), -1)
        for position, names in self._named_categories(rows).items():
            inputs[position] = Input(names=names)
        for position in set(map(int, self._words("leaf_features"))):
            inputs[position].is_in_linear_leaf = True
        return inputs

    def margins(self, rows: Any) -> Answer:
        return exact_answer(MARGINS, self.fitted.predict(rows, raw_score=True))

    def predictions(self, rows: Any) -> Answer:
        (answer,) = self.answers(rows)
        return answer if self.classes() is None else both_classes(answer)
