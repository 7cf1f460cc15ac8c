"""Checks a sample, and spells its rows as JSON, which carries numbers and names without loss."""

import json
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from gpuforest import _frames


def scalar(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)  # "Infinity", as in to_jsonb()
    return value


def check_sample(sample: Any) -> None:
    """Comes before the model's library sees it, whose complaints would be obscure."""
    shape = sample.shape if hasattr(sample, "shape") else np.asarray(sample, dtype=object).shape
    if len(shape) != 2:
        raise ValueError(
            "the sample must be a pandas or polars data frame, or a two-dimensional array or "
            f"sparse matrix; this {type(sample).__name__} is none of them"
        )
    if shape[0] == 0:
        raise ValueError("the sample is empty, so it could prove nothing; pass some rows")


def positions_of(features: list[str] | None, columns: list[Any] | None) -> list[int] | None:
    """Where each feature is among the columns, if they all are. LightGBM writes spaces as _."""
    if features is None or columns is None:
        return None
    places = {re.sub(r"\s", "_", str(name)): at for at, name in enumerate(columns)}
    places |= {str(name): at for at, name in enumerate(columns)}
    return [places[name] for name in features] if places.keys() >= set(features) else None


def own_columns(sample: Any, features: list[str] | None) -> Any:
    """A data frame's columns in the order of training, without any others."""
    positions = positions_of(features, _frames.names(sample))
    return sample if positions is None else _frames.take_columns(sample, positions)


def split_key(sample: Any, key: str, features: list[str] | None) -> tuple[Any, list[Any]]:
    """The sample without its key, unless that is one of the features; and the key's values."""
    columns = _frames.names(sample) or []
    if key in columns:
        keys = _frames.column(sample, columns.index(key))
        if key not in (features or []):
            sample = sample[[name for name in columns if name != key]]
    elif _frames.is_pandas(sample) and key in sample.index.names:
        keys = _frames.column(sample.index.get_level_values(key).to_series(), 0)
    else:
        raise ValueError(
            f'the sample must be a data frame with the key "{key}" as a column, or as the name of '
            "its index"
        )
    return sample, [scalar(value) for value in keys]


def _column(frame: Any, position: int, *, category_names: bool) -> list[Any]:
    values = [scalar(value) for value in _frames.column(frame, position)]
    if not category_names and (known := _frames.categories(frame, position)):
        codes = {scalar(name): code for code, name in enumerate(known)}
        return [codes.get(value) for value in values]
    return values


def sample_rows(
    sample: Any,
    feature_names: list[str] | None,
    *,
    by_name: bool,
    category_names: bool,
    as_objects: bool,
) -> list[Any]:
    """Columns stand for the model's features in order, unless they are a data frame's, `by_name`.

    Rows that may hold category names are objects, since an array cannot. For a model without
    feature names their keys are f1 to fn, which go by position.
    """
    keys = feature_names
    rows: list[Any]
    if is_frame := _frames.is_frame(sample):
        positions = range(sample.shape[1])
        columns = [_column(sample, at, category_names=category_names) for at in positions]
        rows = list(zip(*columns, strict=True))
        if by_name:
            keys = [str(name) for name in sample.columns]
    else:
        dense = sample.toarray() if _frames.is_sparse(sample) else sample
        rows = [[scalar(value) for value in row] for row in np.asarray(dense, dtype=object)]
    if is_frame or as_objects or any(isinstance(value, str) for row in rows for value in row):
        keys = keys or [f"f{position + 1}" for position in range(len(rows[0]))]
        rows = [dict(zip(keys, row, strict=True)) for row in rows]
    return rows


def as_json(rows: list[Any]) -> list[str]:
    return [json.dumps(row, default=str) for row in rows]
