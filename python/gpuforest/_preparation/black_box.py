"""Runs a step on made-up columns, laid out as its real input is."""

import copy
import warnings
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._errors import UnsupportedModelError
from gpuforest._frames import Array, is_missing

USE_A_VIEW = (
    "compute that in a view, fit the model on the view's columns, and pass the view to deploy() as "
    "`table`"
)


class StepFailed(UnsupportedModelError):
    """The step raised an error, which may only mean that it refuses a value."""


def _float_types(dtypes: list[Any]) -> list[Any]:
    """Whole numbers become floats, of the width that a step would give them. None for others."""
    plain = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
    numeric = [t if isinstance(t, np.dtype) and t.kind in "biuf" else None for t in plain]
    together = np.result_type(np.int8, *{dtype for dtype in numeric if dtype is not None})
    whole = np.float32 if together == np.float32 else np.float64
    return [t if t is None or t.kind == "f" else np.dtype(whole) for t in numeric]


def _first_row(rows: Any) -> Array:
    if _frames.is_sparse(rows):
        return np.asarray(rows.tocsr()[:1].toarray()[0])
    first = rows.head(1) if _frames.is_frame(rows) else rows[:1]
    if _frames.is_pandas(first):
        return np.asarray(first.astype(object).to_numpy(dtype=object, na_value=np.nan)).ravel()
    return _frames.objects([_frames.column(first, at)[0] for at in range(_frames.width(rows))])


def _as_boolean(value: Any) -> Any:
    if not is_missing(value) and value not in (0, 1):
        raise ValueError(f"{value!r} is not a boolean")
    return value if is_missing(value) else bool(value)


def _as_matrix(output: Any) -> Any:
    """An array of float64 or of objects, or a sparse matrix that is stored by column."""
    if _frames.is_sparse(output):
        # To XGBoost an absent zero is missing, but a stored one is a value, like the least float.
        matrix = output.tocsc().astype(np.float64)
        matrix.data[matrix.data == 0] = np.nextafter(0, 1)
        return matrix
    if _frames.is_frame(output):
        dtypes = set(output.dtypes) if _frames.is_pandas(output) and output.ndim == 2 else {None}
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return output.to_numpy(dtype=np.float64)
        columns = [_frames.column(output, at) for at in range(_frames.width(output))]
        return np.stack(columns, axis=1)
    array = np.asarray(output).reshape(len(output), -1)
    return array.astype(np.float64 if array.dtype.kind in "biuf" else object, copy=False)


def column_of(matrix: Any, position: int) -> Array:
    if not _frames.is_sparse(matrix):
        return np.asarray(matrix[:, position])
    values = np.zeros(matrix.shape[0])
    stored = slice(*matrix.indptr[position : position + 2])
    values[matrix.indices[stored]] = matrix.data[stored]
    return values


def differing_columns(one: Any, other: Any) -> Array:
    if _frames.is_sparse(one):
        one, other = one.tocsc(copy=True), other.tocsc(copy=True)
        for each in (one, other):
            each.data[np.isnan(each.data)] = np.pi  # so that one NaN equals another
        return np.asarray(np.diff((one != other).tocsc().indptr) > 0)
    return np.asarray(((one != other) & ((one == one) | (other == other))).any(axis=0))


def _sparing(step: Any) -> Any:
    """A one-hot encoder is tried on each category, so its output must not be dense."""
    if getattr(step, "sparse_output", True) is False and hasattr(step, "categories_"):
        step = copy.copy(step)
        step.sparse_output = True
        step._sklearn_output_config = {"transform": "default"}
    return step


def _call(step: Any, rows: Any, failure: str) -> Any:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            output = step.transform(rows)
    except Exception as error:  # a step is anyone's code
        first_line = str(error).strip().partition("\n")[0]
        raise StepFailed(failure.replace("{}", f"{type(error).__name__}: {first_line}")) from error
    return output if hasattr(output, "shape") else np.asarray(output)


def transformed(label: str, step: Any, rows: Any) -> Any:
    """The step's output for real rows, which it may not change."""
    advice = "pass a sample that the model can predict on, with the columns and types of training"
    return _call(step, copy.deepcopy(rows), f"{label} fails ({{}}); {advice}")


class BlackBox:
    """A step, the rows that it is really given, and its `output` for those."""

    def __init__(self, label: str, step: Any, rows: Any, keep_whole: set[int]) -> None:
        """The whole numbers in the columns `keep_whole` are never made floats."""
        self.label = label
        self._rows = rows
        self.output = transformed(label, step, rows)
        self._step = _sparing(step)
        self.base = _first_row(rows)
        self._dtypes = [rows.dtype] * len(self.base) if hasattr(rows, "dtype") else [*rows.dtypes]
        if _frames.is_polars(rows):
            as_numpy = {"Float32": "f4", "Int8": "i1", "Int16": "i2", "Boolean": "?"}
            self._types = _float_types(
                [
                    np.dtype(as_numpy.get(str(t), "f8" if t.is_numeric() else "O"))
                    for t in self._dtypes
                ]
            )
        else:
            self._types = _float_types(self._dtypes)
        for position in keep_whole:
            self._types[position] = None
        self.booleans: set[int] = set()  # the columns that are given only False, True or no value
        self._keep_booleans()

    def _holds_booleans(self, position: int) -> bool:
        if not (isinstance(self.base[position], bool) or is_missing(self.base[position])):
            return False
        values = [v for v in _frames.column(self._rows, position) if not is_missing(v)]
        return bool(values) and all(isinstance(value, bool) for value in values)

    def _keep_booleans(self) -> None:
        """Booleans are tried as numbers, unless the step tells True from 1.0."""
        if _frames.is_sparse(self._rows):
            return
        both = {
            at: np.array([0.0, 1.0]) for at in range(len(self.base)) if self._holds_booleans(at)
        }
        if not both:
            return
        as_numbers, types = self.run(both) if self.takes(both) else None, self._types
        self.booleans = set(both)
        self._types = [None if at in both else each for at, each in enumerate(types)]
        if not self.takes(both) or (
            as_numbers is not None and not differing_columns(self.run(both), as_numbers).any()
        ):
            self.booleans, self._types = set(), types

    def refusal(self, problem: str) -> UnsupportedModelError:
        return UnsupportedModelError(f"{self.label} {problem}; {USE_A_VIEW}")

    def float_type(self, position: int) -> Any:
        return np.dtype(self._types[position])  # None gives float64

    def _pandas_column(self, position: int, values: Array) -> Any:
        pandas, dtype = import_module("pandas"), self._dtypes[position]
        if self._types[position] is not None:
            return values.astype(self._types[position])
        if dtype.name == "category":
            present = (value for value in values.tolist() if not is_missing(value))
            known = list(dict.fromkeys([*dtype.categories, *present]))
            return pandas.Categorical(values, categories=known, ordered=dtype.ordered)
        if position in self.booleans and dtype.kind == "b":
            is_held = dtype.name != "bool" or not any(map(is_missing, values))
        else:  # pandas' own type for text would turn None into NaN
            is_held = dtype.kind == "O" and None not in values.tolist()
        return pandas.Series(values, dtype=dtype if is_held else object)

    def _polars_column(self, position: int, values: Array) -> Any:
        polars = import_module("polars")
        if self._types[position] is not None:
            return polars.Series(values.astype(self._types[position]), nan_to_null=True)
        dtype = polars.String if self._dtypes[position] == polars.Enum else self._dtypes[position]
        return polars.Series([None if is_missing(v) else v for v in values], dtype=dtype)

    def _lay_out(self, columns: Mapping[int, Array], n_rows: int) -> Any:
        """Short columns, and those that are not given, are filled out from the first real row."""
        rows, types = self._rows, set(self._types)
        is_numeric = all(each is not None for each in types)
        matrix = np.empty(
            (n_rows, len(self.base)), np.result_type(*types) if is_numeric else object
        )
        with np.errstate(over="ignore"):
            matrix[:] = self.base
            for position, values in columns.items():
                matrix[: len(values), position] = values
            for position in self.booleans:
                matrix[:, position] = list(map(_as_boolean, matrix[:, position]))
            if _frames.is_sparse(rows):
                return type(rows)(matrix)
            if not _frames.is_frame(rows):
                if self.booleans and (matrix == matrix).all():
                    matrix = matrix.astype(rows.dtype)
                return matrix if rows.ndim == 2 else matrix[:, 0]
            library = import_module("pandas" if _frames.is_pandas(rows) else "polars")
            if _frames.is_pandas(rows) and is_numeric and len(types) == 1 and rows.ndim == 2:
                return library.DataFrame(matrix, columns=rows.columns)
            convert = self._pandas_column if _frames.is_pandas(rows) else self._polars_column
            series = [convert(at, matrix[:, at]) for at in range(len(self.base))]
        if len(rows.shape) == 1:
            return library.Series(series[0]).rename(rows.name)
        return library.DataFrame(dict(zip(rows.columns, series, strict=True)))

    def run(self, columns: Mapping[int, Array]) -> Any:
        """The output as a matrix, with as many rows as the longest column."""
        n_rows = max(map(len, columns.values()), default=1)
        try:
            rows = self._lay_out(columns, n_rows)
        except (TypeError, ValueError) as error:
            raise StepFailed(f"{self.label} cannot be given other values ({error})") from error
        failure = f"{self.label} fails on other rows than the sample's ({{}}); {USE_A_VIEW}"
        output = _as_matrix(_call(self._step, rows, failure))
        if output.shape != (n_rows, _frames.width(self.output)):
            raise StepFailed(
                f"{self.label} gives other rows or columns for other values; {USE_A_VIEW}"
            )
        return output

    def takes(self, columns: Mapping[int, Array]) -> bool:
        try:
            self.run(columns)
        except StepFailed:
            return False
        return True

    def tells_from_floats(self, integers: Mapping[int, Array]) -> bool:
        """Whether the step takes them both as they are and as floats, and gives other outputs."""
        types = self._types
        try:
            as_floats = self.run(integers)
            self._types = [None if at in integers else each for at, each in enumerate(types)]
            return bool(differing_columns(self.run(integers), as_floats).any())
        except StepFailed:
            return False
        finally:
            self._types = types

    def refusing(self, columns: Mapping[int, Array]) -> list[int]:
        """The columns in which the step refuses some value."""
        if not columns or self.takes(columns):
            return []
        if len(columns) <= 4:
            return [at for at in columns if len(columns) == 1 or not self.takes({at: columns[at]})]
        items = list(columns.items())
        return [at for start in range(4) for at in self.refusing(dict(items[start::4]))]

    def refused_values(self, position: int, values: Array) -> Array:
        if self.takes({position: values}):
            return np.zeros(len(values), dtype=bool)
        if len(values) == 1:
            return np.ones(1, dtype=bool)
        return np.concatenate([self.refused_values(position, h) for h in np.array_split(values, 2)])
