"""Tells which library a tree model is from."""

from typing import Any

from gpuforest._catboost import CatBoost
from gpuforest._errors import UnsupportedModelError, warn
from gpuforest._lightgbm import LightGBM
from gpuforest._model import TreeModel
from gpuforest._sklearn import ScikitLearn
from gpuforest._xgboost import XGBoost

# The others' classes derive from scikit-learn's too, so it comes last.
LIBRARIES: dict[str, type[TreeModel]] = {
    "xgboost": XGBoost,
    "lightgbm": LightGBM,
    "catboost": CatBoost,
    "sklearn": ScikitLearn,
}


def not_fitted(model: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"this {type(model).__name__} has not been fitted, or is not a model; pass what training "
        "returned"
    )


def warn_of_overrides(fitted: Any) -> None:
    """Only the trees are exported, so what a subclass does to their answers is lost."""
    for method in ("predict", "predict_proba"):
        owner = next((base for base in type(fitted).__mro__ if method in vars(base)), None)
        if owner and owner.__module__.partition(".")[0] not in LIBRARIES:
            warn(
                f"{owner.__name__} has its own {method}(), which is not exported: the database "
                "gives the answers of the library's class, so do in SQL whatever it adds"
            )


def tree_model(fitted: Any) -> TreeModel:
    packages = {base.__module__.partition(".")[0] for base in type(fitted).__mro__}
    wrappers = [wrapper for package, wrapper in LIBRARIES.items() if package in packages]
    if not wrappers:
        raise UnsupportedModelError(
            f"a {type(fitted).__name__} is not a model of XGBoost, LightGBM, CatBoost or "
            "scikit-learn; to load a saved file, call gpuforest_load() in SQL"
        )
    model = wrappers[0](fitted)
    if not model.is_fitted():
        raise not_fitted(fitted)
    return model
