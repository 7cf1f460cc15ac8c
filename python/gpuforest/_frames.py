"""One way to read and build pandas and polars frames, NumPy arrays and SciPy's sparse matrices.

None of those packages is imported unless one of its objects has been seen.
"""

from collections.abc import Sequence
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def is_polars(data: Any) -> bool:
    return type(data).__module__.startswith("polars.") and hasattr(data, "shape")


def is_frame(data: Any) -> bool:
    return is_pandas(data) or is_polars(data)


def is_sparse(data: Any) -> bool:
    return type(data).__module__.startswith("scipy.sparse")


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_)


def is_missing(value: Any) -> bool:
    return value is None or bool(value != value)


def names(data: Any) -> list[Any] | None:
    return list(data.columns) if is_frame(data) and len(data.shape) == 2 else None


def width(data: Any) -> int:
    return int(data.shape[1]) if len(data.shape) == 2 else 1


def _series(frame: Any, position: int) -> Any:
    if len(frame.shape) == 1:
        return frame
    return frame.iloc[:, position] if is_pandas(frame) else frame.to_series(position)


def categories(data: Any, position: int) -> list[Any] | None:
    """Those of a column's type, if that is categorical."""
    series = _series(data, position) if is_frame(data) else None
    if series is not None and is_pandas(data) and series.dtype.name == "category":
        return list(series.cat.categories.tolist())
    if series is not None and str(series.dtype).startswith("Enum"):
        return list(series.dtype.categories.to_list())
    if series is not None and str(series.dtype).startswith("Categorical"):
        return list(series.drop_nulls().unique(maintain_order=True).to_list())
    return None


def objects(values: Sequence[Any]) -> Array:
    """NumPy would otherwise turn numbers among strings into strings."""
    array = np.empty(len(values), dtype=object)
    array[:] = values
    return array


def column(data: Any, position: int) -> Array:
    """A column's values as Python objects. One that is missing is None or NaN."""
    if is_polars(data):
        return objects(_series(data, position).to_list())
    if is_pandas(data):
        series = _series(data, position)
        values: Array = series.to_numpy(dtype=object, copy=True)
        for row in np.flatnonzero(series.isna()):
            values[row] = None if values[row] is None else np.nan
        return values
    return np.asarray(data).reshape(len(data), -1)[:, position].astype(object)


def to_pandas(frame: Any) -> Any:
    """Converts a polars frame. Its own method would need PyArrow."""
    pandas = import_module("pandas")

    def converted(position: int) -> Any:
        values, known = frame.to_series(position).to_numpy(), categories(frame, position)
        return values if known is None else pandas.Categorical(values, categories=known)

    return pandas.DataFrame({name: converted(at) for at, name in enumerate(frame.columns)})


def take_columns(frame: Any, positions: list[int]) -> Any:
    return frame.iloc[:, positions] if is_pandas(frame) else frame[:, positions]
