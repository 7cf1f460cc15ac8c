"""Tells which library a model is from, and wraps the two that need little code."""

from importlib import import_module
from typing import Any

from gpuforest._errors import UnsupportedModelError
from gpuforest._model import Answer, Model, class_labels, exact_answer, saved
from gpuforest._sklearn import ScikitLearn
from gpuforest._xgboost import XGBoost


class LightGBM(Model):
    @property
    def _booster(self) -> Any:
        return getattr(self.fitted, "booster_", self.fitted)

    def is_fitted(self) -> bool:
        return hasattr(self._booster, "model_to_string")

    def export(self) -> bytes:
        text: str = self._booster.model_to_string()
        return text.encode()

    def options(self) -> dict[str, Any]:
        if not hasattr(self.fitted, "classes_"):
            return {}
        objective = self._booster.dump_model(num_iteration=1).get("objective", "custom")
        if not objective.startswith(("binary", "multiclass")):
            raise UnsupportedModelError(
                f"LightGBM's file has no classes under the objective {objective}; "
                "deploy model.booster_ to get its scores"
            )
        return {"class_labels": class_labels(self.fitted)}

    def was_fitted_by_name(self, names_in_file: list[str] | None) -> bool:
        """LightGBM makes up names for the columns of a bare array."""
        return any(name != f"Column_{i}" for i, name in enumerate(names_in_file or []))


class CatBoost(Model):
    def is_fitted(self) -> bool:
        return hasattr(self.fitted, "is_fitted") and bool(self.fitted.is_fitted())

    def export(self) -> bytes:
        return saved(lambda path: self.fitted.save_model(path, format="json"), ".json")

    def answers(self, sample: Any) -> list[Answer]:
        """Only the classifier and regressor classes apply the link; the rest give margins."""
        catboost = import_module("catboost")
        margins = catboost.CatBoost.predict(self.fitted, sample, "RawFormulaVal")
        answers = [exact_answer("gpuforest_predict_margin", margins)]
        if hasattr(self.fitted, "predict_proba"):
            outputs = self.fitted.predict_proba(sample)
            is_binary = margins.ndim == 1
            answers.append(
                exact_answer("gpuforest_predict_all", outputs[:, 1] if is_binary else outputs)
            )
        elif isinstance(self.fitted, catboost.CatBoostRegressor):
            answers.append(exact_answer("gpuforest_predict_all", self.fitted.predict(sample)))
        return answers


# The others' classes derive from scikit-learn's too, so it comes last.
LIBRARIES: dict[str, type[Model]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
    "sklearn": ScikitLearn,
}


def wrap(fitted: Any) -> Model:
    name = type(fitted).__name__
    packages = {base.__module__.partition(".")[0] for base in type(fitted).__mro__}
    wrappers = [wrapper for package, wrapper in LIBRARIES.items() if package in packages]
    if not wrappers:
        raise UnsupportedModelError(
            f"a {name} is not a model of XGBoost, LightGBM, CatBoost or scikit-learn; "
            "to load a saved file, call gpuforest_load() in SQL"
        )
    model = wrappers[0](fitted)
    if not model.is_fitted():
        raise UnsupportedModelError(
            f"this {name} has not been fitted, or is not a model; pass what training returned"
        )
    return model


def export(model: Any) -> bytes:
    """The file that gpuforest_load() takes for a fitted model.

    The files of XGBoost and LightGBM have no place for a `missing` value or class labels. Pass
    those to gpuforest_load(), or use deploy(), which does.
    """
    return wrap(model).export()
