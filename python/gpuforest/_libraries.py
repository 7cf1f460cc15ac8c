"""Tells which library a model is from."""

from importlib import import_module
from typing import Any

from gpuforest._errors import UnsupportedModelError
from gpuforest._model import Answer, Model, exact_answer, label_text, saved
from gpuforest._sklearn import ScikitLearn
from gpuforest._xgboost import XGBoost


class LightGBM(Model):
    def export(self) -> bytes:
        text: str = getattr(self.fitted, "booster_", self.fitted).model_to_string()
        return text.encode()

    def options(self) -> dict[str, Any]:
        if not hasattr(self.fitted, "classes_"):
            return {}
        return {"class_labels": [label_text(label) for label in self.fitted.classes_]}


class CatBoost(Model):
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
    packages = {base.__module__.partition(".")[0] for base in type(fitted).__mro__}
    for package, wrapper in LIBRARIES.items():
        if package in packages:
            return wrapper(fitted)
    raise UnsupportedModelError(
        f"a {type(fitted).__name__} is not a model of XGBoost, LightGBM, CatBoost or scikit-learn; "
        "to load a saved file, call gpuforest_load() in SQL"
    )


def export(model: Any) -> bytes:
    """The file that gpuforest_load() takes for a fitted model.

    The files of XGBoost and LightGBM have no place for a `missing` value or class labels. Pass
    those to gpuforest_load(), or use deploy(), which does.
    """
    return wrap(model).export()
