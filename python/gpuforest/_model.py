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

# The SQL functions that answers are checked with.
MARGINS = "gpuforest_predict_margin"
OUTPUTS = "gpuforest_predict_all"
PROBABILITIES = "gpuforest_predict_proba"
CLASS = "gpuforest_predict_class"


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

    def options_for_sparse(self) -> dict[str, Any]:
        """More of them, for a model that is given sparse matrices."""
        return {}

    def feature_names(self) -> list[str] | None:
        """Those of the data frame that it was fitted on."""
        names = getattr(self.fitted, "feature_names_in_", None)
        return None if names is None else [str(name) for name in names]

    def was_fitted_by_name(self, names_in_file: list[str] | None) -> bool:
        """Whether the file's feature names are those of a data frame's columns."""
        return names_in_file is not None

    def columns_read(self, sample: Any) -> Any:
        """Those of the sample that are features of the file."""
        return sample

    def knows_category_names(self) -> bool:
        """If not, a data frame's categories stand for their codes."""
        return True

    def answers(self, sample: Any) -> list[Answer]:
        if hasattr(self.fitted, "classes_"):
            return [exact_answer(PROBABILITIES, self.fitted.predict_proba(sample))]
        return [exact_answer(OUTPUTS, self.fitted.predict(sample))]


@dataclass
class Input:
    """How a tree model reads one of its features."""

    # No split tells apart two float64 values that have no cut between them: x <= cut is below it.
    # None if no split tests the feature, or if it has names.
    cuts: Floats | None = None
    names: list[Any] | None = None  # of its categories, in the order of their codes
    is_hashed: bool = False  # it is a category, and any name will do
    is_in_linear_leaf: bool = False
    zero_is_missing: bool = False
    takes_missing: bool = True
    takes_unknown: bool = True


class TreeModel(Model):
    """A bare model, which can be a member of a whole one. `rows` are what it is given there."""

    @abstractmethod
    def n_features(self) -> int: ...

    @abstractmethod
    def inputs(self, rows: Any) -> list[Input]: ...

    @abstractmethod
    def margins(self, rows: Any) -> Answer: ...

    def text(self) -> str:
        """The file, in a form that another file can hold."""
        return self.export().decode()

    def classes(self) -> list[Any] | None:
        return list(self.fitted.classes_) if hasattr(self.fitted, "classes_") else None

    def has_probabilities(self) -> bool:
        """If not, a classifier's `predictions` are 1 - x and x, where x is its only output."""
        return True

    def predictions(self, rows: Any) -> Answer:
        """Each class's probability, or if there are no classes, the outputs."""
        return self.answers(rows)[-1]


def float32_cuts(thresholds: ArrayLike) -> Floats:
    """For the tests float32(x) <= threshold: the largest float64 that passes each."""
    exact = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        below = exact.astype(np.float32)
        below = np.where(below > exact, np.nextafter(below, np.float32(-np.inf)), below)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) > below, np.nextafter(halfway, -np.inf), halfway)


def cuts_by_feature(n_features: int, features: ArrayLike, cuts: ArrayLike) -> list[Input]:
    """Sorts the cuts of all the splits into an Input for each feature."""
    tested = np.asarray(features, dtype=np.int64)
    in_order = np.asarray(cuts, dtype=np.float64)[np.argsort(tested)]
    ends = np.cumsum(np.bincount(tested, minlength=n_features))
    return [Input(own if len(own) else None) for own in np.split(in_order, ends[:-1])]


def both_classes(answer: Answer) -> Answer:
    """Probabilities from a classifier's outputs, which for two classes are the second's alone."""
    if answer.values.shape[1] > 1:
        return Answer(PROBABILITIES, answer.values, answer.tolerance)
    return Answer(PROBABILITIES, np.hstack([1 - answer.values, answer.values]), answer.tolerance)
