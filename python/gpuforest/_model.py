"""What deploying needs to know of a fitted model, whichever library it is from."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuforest._errors import UnsupportedModelError

Floats = NDArray[np.float64]

# For libraries that add in float64, and so differ only in the order of their additions.
RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Answer:
    """What one SQL function must return for the sample: a row of values for each of its rows."""

    function: str
    values: Floats
    tolerance: Floats


def as_table(values: ArrayLike) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    return array.reshape(len(array), -1)


def exact_answer(function: str, values: ArrayLike) -> Answer:
    """Rounding errors grow with the terms, which the sample's largest answer stands in for."""
    table = as_table(values)
    sizes = np.where(np.isfinite(table), np.abs(table), 0)
    floor = max(1.0, 1e-3 * sizes.max())
    return Answer(function, table, RELATIVE_TOLERANCE * np.maximum(floor, sizes))


def saved(save: Callable[[str], object], suffix: str) -> bytes:
    """The file that a library writes."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, f"model{suffix}")
        save(str(path))
        return path.read_bytes()


def label_text(label: Any) -> str:
    """As PostgreSQL would show the column that the label came from."""
    value = label.item() if isinstance(label, np.generic) else label
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def class_labels(classifier: Any) -> list[str]:
    if len(classifier.classes_) < 2:
        raise UnsupportedModelError("the classifier knows only one class; fit it on two or more")
    return [label_text(label) for label in classifier.classes_]


class Model(ABC):
    """An object of one library. Only is_fitted() may be called before that has returned true."""

    def __init__(self, fitted: Any) -> None:
        self.fitted = fitted

    @abstractmethod
    def is_fitted(self) -> bool:
        """False too for the library's objects that are not models, such as its data sets."""

    @abstractmethod
    def export(self) -> bytes:
        """The file for gpuforest_load()."""

    def options(self) -> dict[str, Any]:
        """Arguments of gpuforest_load() that say what the file cannot."""
        return {}

    def was_fitted_by_name(self, names_in_file: list[str] | None) -> bool:
        """Whether the file's feature names are those of a data frame's columns."""
        return names_in_file is not None

    def knows_category_names(self) -> bool:
        """If not, a data frame's categories stand for their codes."""
        return True

    def answers(self, sample: Any) -> list[Answer]:
        if hasattr(self.fitted, "classes_"):
            return [exact_answer("gpuforest_predict_proba", self.fitted.predict_proba(sample))]
        return [exact_answer("gpuforest_predict_all", self.fitted.predict(sample))]
