"""Joins columns to a tree model's inputs, and writes `features` and `inputs` for the file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest._errors import UnsupportedModelError
from gpuforest._frames import Array, is_missing, is_number, objects
from gpuforest._model import Floats, Input, label_text
from gpuforest._preparation.black_box import USE_A_VIEW
from gpuforest._preparation.columns import Column, Trace, as_edges, values_between
from gpuforest._preparation.features import Feature, Limits, StartAgain

Json = dict[str, Any]

# Limits beyond this only keep out overflows, and are not worth a test of every row.
WIDEST_LIMIT = 1e30

# CatBoost tests for single names only in a feature that has no more than this.
MOST_ONE_HOT_NAMES = 255


def _around(numbers: list[Any]) -> Floats:
    values = np.array(numbers, dtype=np.float64)
    return np.append(np.nextafter(values, -np.inf), values)


def _edges(wanted: Input) -> Floats | None:
    """None if the trees do not test the input."""
    if wanted.names is not None:
        return as_edges(_around([name for name in wanted.names if is_number(name)]))
    if wanted.cuts is None:
        return None
    return as_edges(np.append(wanted.cuts, _around([0] if wanted.zero_is_missing else [])))


def _names_tested(feature: Feature, wanted: Input) -> list[Any]:
    """CatBoost keeps only the hashes of its names, so the sample's must stand in for them."""
    if wanted.names is not None:
        return wanted.names
    seen = list(dict.fromkeys(feature.values))
    return seen if len(seen) <= MOST_ONE_HOT_NAMES else []


def learn_from_inputs(columns: list[Column], inputs: list[Input]) -> None:
    """A tree model, too, may show that a raw feature is a category, or that it is a number."""
    is_news = False
    for column, wanted in zip(columns, inputs, strict=True):
        feature = column.feature
        is_raw = column.passes_unknown or (column.levels is None and column.changed_by is None)
        if not feature or not is_raw:
            continue
        if not feature.is_plain:
            raise UnsupportedModelError(
                f"feature {feature.label} holds neither numbers nor text; {USE_A_VIEW}"
            )
        if wanted.names is not None or wanted.is_hashed:
            is_news |= feature.learn_categories(_names_tested(feature, wanted), are_certain=True)
            is_news |= wanted.names is not None and not feature.has_category_type
            feature.has_category_type |= wanted.names is not None
        elif feature.categories is not None:
            if feature.values and feature.is_text:
                raise UnsupportedModelError(
                    f"feature {feature.label} is text in the sample, but the trees take it as a "
                    "number; pass a sample with the types of training"
                )
            feature.keep_as_number()
    if is_news:
        raise StartAgain


def join(column: Column, wanted: Input, trace: Trace) -> None:
    """Asks for the column's values at the trees' cuts, and refuses what the trees do."""
    trace.note_read([column])
    trace.tree_inputs.append(column)
    if column.feature:
        is_hashed = wanted.is_hashed and column.passes_unknown
        trace.limits[column.feature].hashed_by.append(is_hashed)
    if wanted.is_in_linear_leaf and column.feature and not _is_raw_number(column, wanted):
        step = column.changed_by or "the step that fills in missing values"
        raise UnsupportedModelError(
            f"{step} changes feature {column.feature.label}, which linear leaves compute with; "
            f"fit without linear_tree, or {USE_A_VIEW}"
        )
    if wanted.is_hashed and (column.levels is None or not _is_hashable(column)):
        assert column.feature is not None
        raise UnsupportedModelError(
            f"{column.changed_by or 'a step'} makes CatBoost's categories from feature "
            f"{column.feature.label}, and they cannot be listed; {USE_A_VIEW}"
        )
    if column.levels is None:
        if (edges := _edges(wanted)) is not None:
            column.cuts.append(edges)
        trace.refuse_numbers(column, -np.inf, np.inf, missing=not wanted.takes_missing)
    elif not wanted.takes_missing or not wanted.takes_unknown:
        known = None if wanted.takes_unknown else set(wanted.names or [])
        is_refused = [
            not wanted.takes_missing if is_missing(v) else known is not None and v not in known
            for v in column.levels
        ]
        trace.refuse_levels(column, np.array(is_refused))


def _is_raw_number(column: Column, wanted: Input) -> bool:
    is_plain = column.levels is None and column.changed_by is None and wanted.names is None
    return is_plain and is_missing(column.when_missing())


def _is_hashable(column: Column) -> bool:
    """The server can hash a name as it is given, or else the file must list what it becomes."""
    if not column.passes_unknown:
        return True
    assert column.feature is not None
    is_spelled_alike = all(type(value) is int for value in column.feature.values)
    return column.changed_by is None and (is_spelled_alike or not column.feature.is_spelled_out)


def _reader(wanted: Input) -> Callable[[Array], Array]:
    """From a column's values to what the file gives the trees for them, as JSON's values."""
    if wanted.is_hashed:
        return lambda values: objects(
            [None if is_missing(v) else v if isinstance(v, str) else str(int(v)) for v in values]
        )
    if wanted.names is not None:
        codes = {name: code for code, name in enumerate(wanted.names)}
        return lambda values: objects([codes.get(value) for value in values.tolist()])
    edges = _edges(wanted)
    assert edges is not None

    def read(values: Array) -> Array:
        numbers = values.astype(np.float64)
        is_absent = np.isnan(numbers) | ((numbers == 0) & wanted.zero_is_missing)
        if values.dtype != object:  # any number from the same interval will do
            numbers = values_between(edges)[np.searchsorted(edges, numbers)]
        given = numbers.astype(object)
        given[is_absent] = None
        return given

    return read


def _codes_kept(feature: Feature, limits: Limits) -> Array:
    """A category is left out if it gets what an unknown one would."""
    is_kept = np.ones(len(feature.categories or ()), dtype=bool)
    is_kept[list(limits.idle_codes if limits.takes_unknown else limits.refused_codes)] = False
    return np.flatnonzero(is_kept)


def _by_category(column: Column, levels: Array, limits: Limits) -> Json:
    assert column.feature is not None
    cases = column.cases()
    known = cases[_codes_kept(column.feature, limits)]
    default = np.bincount(known, minlength=1).argmax()
    codes = np.flatnonzero(known != default)
    return {
        "codes": codes.tolist(),
        "values": levels[known[codes]].tolist(),
        "default": levels[default],
        "other": levels[cases[-2]],
        "missing": levels[cases[-1]],
    }


def _by_interval(edges: Floats, values: Array, limits: Limits) -> Json:
    first, last = np.searchsorted(edges, [limits.minimum, limits.maximum])
    edges, taken = edges[first:last], values[first : last + 1]
    changes = taken[:-1] != taken[1:]
    return {
        "edges": edges[changes].tolist(),
        "values": taken[np.append(True, changes)].tolist(),
        "missing": values[-1],
    }


def describe_input(column: Column, wanted: Input, trace: Trace) -> Json:
    """All but which feature it is. Call it when the trace has finished."""
    if wanted.cuts is None and wanted.names is None and not wanted.is_hashed:
        if not wanted.is_in_linear_leaf:
            return {"value": None}
        wanted.cuts = np.zeros(0)
    read = _reader(wanted)
    if column.feature is None:
        assert column.levels is not None
        return {"value": read(column.levels)[0]}
    limits = trace.limits[column.feature]
    if column.levels is None:
        if column.changed_by is None and wanted.names is None and not wanted.zero_is_missing:
            return {"missing": read(objects([column.when_missing()]))[0]}
        return _by_interval(column.root.edges(), read(column.cases()), limits)
    levels = read(column.levels)
    if column.feature.categories is None:
        return _by_interval(column.root.edges(), levels[column.cases()], limits)
    if wanted.is_hashed and column.passes_unknown:
        return {"missing": levels[column.cases()[-1]]}
    return _by_category(column, levels, limits)


def _name(category: Any) -> Any:
    if not is_number(category):
        return label_text(category)
    return int(category) if float(category).is_integer() else float(category)


def describe_feature(feature: Feature, limits: Limits, *, is_named: bool) -> Json:
    described: Json = {"name": feature.name} if is_named else {}
    needs_no_names = set(limits.hashed_by) == {True} and limits.takes_unknown
    if (feature.categories is not None and not needs_no_names) or not limits.is_read:
        names = list(feature.categories or ())
        described["categories"] = [_name(names[code]) for code in _codes_kept(feature, limits)]
        described["unknown"] = "other" if limits.takes_unknown else "error"
    if not limits.takes_missing:
        described["missing"] = "error"
    for key, limit in (("minimum", limits.minimum), ("maximum", limits.maximum)):
        if abs(limit) < WIDEST_LIMIT:
            described[key] = float(limit)
    return described
