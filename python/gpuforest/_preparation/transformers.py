"""Follows columns through a transformer, looking inside those that only arrange other steps."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from gpuforest._preparation.black_box import transformed
from gpuforest._preparation.columns import Column, Data, Trace
from gpuforest._preparation.step import Step


def is_a(model: Any, *names: str) -> bool:
    """By the names of its classes, which needs no import of scikit-learn."""
    return any(base.__name__ in names for base in type(model).__mro__)


def select(data: Data, positions: Iterable[int], key: Any = None) -> Data:
    """Some columns. `key` is how scikit-learn asks for them, if not by those positions."""
    positions = list(positions)
    take = import_module("sklearn.utils")._safe_indexing
    rows = take(data.rows, positions if key is None else key, axis=1)
    return Data(rows, [data.columns[position] for position in positions])


@dataclass
class Weight:
    factor: float

    def transform(self, rows: Any) -> Any:
        return rows * self.factor


def _branch(union: Any, name: str, step: Any, data: Data, trace: Trace) -> list[Column]:
    data = transform(name, step, data, trace)
    if (factor := (union.transformer_weights or {}).get(name)) is not None:
        data = transform(name, Weight(factor), data, trace)
    return data.columns


def _branches(union: Any, data: Data, trace: Trace) -> list[Column]:
    if is_a(union, "FeatureUnion"):
        branches = [(name, step, data) for name, step in union.transformer_list]
    else:
        positions = union._transformer_to_input_indices
        branches = [
            (name, step, select(data, positions[name], key if isinstance(key, str | int) else None))
            for name, step, key in union.transformers_
            if len(positions[name])
        ]
    # Categories go first, since they are what makes a pass start again.
    columns = {
        name: _branch(union, name, step, own, trace)
        for name, step, own in sorted(branches, key=lambda branch: _has_only_numbers(branch[2]))
        if step != "drop"
    }
    return [column for name, _, _ in branches for column in columns.get(name, [])]


def _has_only_numbers(data: Data) -> bool:
    return all(column.levels is None for column in data.columns)


def transform_by_steps(steps: list[tuple[str, Any]], data: Data, trace: Trace) -> Data:
    """Samplers do nothing when predicting."""
    for name, step in steps:
        if not hasattr(step, "fit_resample"):
            data = transform(name, step, data, trace)
    return data


def transform(name: str, step: Any, data: Data, trace: Trace) -> Data:
    if step is None or step == "passthrough":
        return data
    if is_a(step, "FrozenEstimator"):
        return transform(name, step.estimator, data, trace)
    if is_a(step, "Pipeline"):
        return transform_by_steps(step.steps, data, trace)
    label = f'the step "{name}" ({type(step).__name__})'
    if is_a(step, "FunctionTransformer") and step.func is None:
        return Data(transformed(label, step, data.rows), data.columns)
    if is_a(step, "ColumnTransformer", "FeatureUnion"):
        columns = _branches(step, data, trace)
        return Data(transformed(label, step, data.rows), columns)
    return Step(label, step, data, trace).output
