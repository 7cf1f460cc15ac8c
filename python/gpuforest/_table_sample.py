"""Makes a sample from a table's rows, with the types that the model was trained on."""

from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from gpuforest._composition.whole import WholeModel
from gpuforest._composition.wrappers import raw_names
from gpuforest._errors import Error, UnsupportedModelError, warn
from gpuforest._extension import Rows
from gpuforest._frames import is_missing, is_number
from gpuforest._preparation.features import Feature, Limits
from gpuforest._table import Table


def _raw_features(model: Any, names: list[str]) -> list[tuple[Feature, Limits]]:
    """What the model shows of its features without a sample, if anything."""
    try:
        whole = WholeModel(model)
        whole.trace.finish()
    except UnsupportedModelError:  # if that was not for lack of a sample, it is raised again
        return [(Feature(name, at, None), Limits()) for at, name in enumerate(names)]
    if len(whole.features) != len(names):
        raise Error(f"the model takes {len(whole.features)} features, but {len(names)} are named")
    return list(whole.trace.limits.items())


def _as_in_training(value: Any, feature: Feature) -> Any:
    if value is None or is_missing(value):
        return feature.null
    value = float(value) if isinstance(value, Decimal) else value
    spellings = [value, str(value), str(value).rstrip(" ")]
    if is_number(value):
        spellings.append(str(float(value)))
    return next((each for each in spellings if each in (feature.categories or ())), value)


def _is_taken(value: Any, feature: Feature, limits: Limits) -> bool:
    if is_missing(value):
        return limits.takes_missing
    if feature.categories is not None:
        return limits.takes_unknown or value in feature.categories
    return not is_number(value) or limits.minimum <= value <= limits.maximum


def sample_from(table: Table, model: Any, names: list[str], count: int) -> tuple[Any, Rows]:
    """The sample, and the same rows in the table. Those that the model refuses are left out."""
    features = _raw_features(model, names)
    columns = [table.column(name) for name in names]
    records = table.first_records(count)
    if not records:
        raise Error(f"{table.name} has no rows, so it could prove nothing; name one that has")

    kept, refusals = [], []
    read = table.read(table.rows_from(records), columns, widen=False)
    for record, values in zip(records, read, strict=True):
        row = [_as_in_training(value, features[at][0]) for at, value in enumerate(values)]
        refused = [at for at, value in enumerate(row) if not _is_taken(value, *features[at])]
        if refused:
            value = values[refused[0]]
            refusals.append(
                f'{"NULL" if value is None else repr(value)} in "{columns[refused[0]]}"'
            )
        else:
            kept.append((record, row))
    if refusals:
        problem = (
            f"the model refuses {len(refusals)} of {len(records)} rows of {table.name}, such as "
            f"one with {refusals[0]}, and so will the database; score a view that prepares them as "
            "training did"
        )
        if not kept:
            raise Error(problem)
        warn(problem)

    pandas, rows = import_module("pandas"), [row for _, row in kept]
    frame = pandas.DataFrame(rows, columns=names)
    for at, (name, (feature, _)) in enumerate(zip(names, features, strict=True)):
        if feature.is_text or feature.needs_objects or feature.has_category_type:
            frame[name] = pandas.Series([row[at] for row in rows], dtype=object)
        if feature.has_category_type:
            frame[name] = frame[name].astype("category")
    sample = frame if raw_names(model) else np.asarray(frame)
    return sample, table.rows_from([record for record, _ in kept])
