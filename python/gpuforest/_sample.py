"""Spells the rows of a sample as JSON, which carries numbers and names alike without loss."""

import json
import math
from decimal import Decimal
from typing import Any

import numpy as np


def _scalar(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)  # "Infinity", as in to_jsonb()
    return value


def _column(series: Any, *, category_names: bool) -> list[Any]:
    values = series
    if series.dtype.name == "category" and not category_names:
        values = series.cat.codes
    pairs = zip(values.astype(object), series.isna(), strict=True)
    return [None if is_missing else _scalar(value) for value, is_missing in pairs]


def check_sample(sample: Any) -> None:
    """Comes before the model's library sees it, whose complaints would be obscure."""
    shape = sample.shape if hasattr(sample, "iloc") else np.asarray(sample, dtype=object).shape
    if len(shape) != 2:
        raise ValueError("the sample must be a data frame or a dense two-dimensional array")
    if shape[0] == 0:
        raise ValueError("the sample is empty, so it could prove nothing; pass some rows")


def json_rows(
    sample: Any, feature_names: list[str] | None, *, by_name: bool, category_names: bool
) -> list[str]:
    """Columns stand for the model's features in order, unless they are a data frame's, `by_name`.

    Rows that may hold category names are objects, since an array cannot. For a model without
    feature names their keys are f1 to fn, which go by position.
    """
    keys = feature_names
    rows: list[Any]
    if is_frame := hasattr(sample, "iloc"):
        columns = [_column(series, category_names=category_names) for _, series in sample.items()]
        rows = list(zip(*columns, strict=True))
        if by_name:
            keys = [str(name) for name in sample.columns]
    else:
        rows = [[_scalar(value) for value in row] for row in np.asarray(sample, dtype=object)]
    if is_frame or any(isinstance(value, str) for row in rows for value in row):
        keys = keys or [f"f{position + 1}" for position in range(len(rows[0]))]
        rows = [dict(zip(keys, row, strict=True)) for row in rows]
    return [json.dumps(row, default=str) for row in rows]
