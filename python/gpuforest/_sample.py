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


def _by_position(row: list[Any]) -> dict[str, Any]:
    """As ROW(...) would. Unlike an array, it holds category names."""
    return {f"f{position}": value for position, value in enumerate(row, 1)}


def json_rows(sample: Any, *, by_name: bool, category_names: bool) -> list[str]:
    """A data frame goes by name if the model has names. Anything else goes by position."""
    rows: list[Any]
    if hasattr(sample, "iloc"):
        columns = [_column(series, category_names=category_names) for _, series in sample.items()]
        names = [str(name) for name in sample.columns]
        rows = [
            dict(zip(names, row, strict=True)) if by_name else _by_position(list(row))
            for row in zip(*columns, strict=True)
        ]
    else:
        table = np.asarray(sample, dtype=object)
        if table.ndim != 2:
            raise ValueError("the sample must be a data frame or a dense two-dimensional array")
        has_text = any(isinstance(value, str) for value in table.flat)
        rows = [[_scalar(value) for value in row] for row in table]
        rows = [_by_position(row) for row in rows] if has_text else rows
    if not rows:
        raise ValueError("the sample is empty, so it could prove nothing")
    return [json.dumps(row, default=str) for row in rows]
