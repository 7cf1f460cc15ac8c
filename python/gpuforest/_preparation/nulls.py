"""SQL has one NULL, where a column of Python objects has two: None and NaN.

Some steps tell them apart. SimpleImputer, for one, fills NaN and leaves None. A NULL is taken to be
the one that the sample has, or else the one that the steps know.
"""

from typing import Any

import numpy as np

from gpuforest._errors import warn
from gpuforest._frames import Array, is_missing, objects
from gpuforest._preparation.black_box import column_of, differing_columns
from gpuforest._preparation.columns import Column, Trace
from gpuforest._preparation.constants import Constants
from gpuforest._preparation.features import Feature, StartAgain


def learn_nulls(step: Any, constants: Constants, columns: list[Column]) -> None:
    """An encoder lists those that training had, and an imputer may have been told to fill None."""
    told = [None] if getattr(step, "missing_values", np.nan) is None else []
    is_news = False
    for position, column in enumerate(columns):
        if column.feature and column.changed_by is None:
            known = filter(is_missing, constants.own.get(position, []))
            is_news |= column.feature.learn_nulls([*told, *known])
    if is_news:
        raise StartAgain


def _are_missing(pair: Array) -> bool:
    return all(map(is_missing, pair))


def _step_that_tells(trace: Trace, raw: Column, nulls: Array) -> str | None:
    """Follows both nulls through the steps. Returns the one to blame if the trees can tell."""
    # The columns in which they differ: the two values, and the first step not to pass them on.
    apart: dict[Column, tuple[Array, str | None]] = {raw: (nulls, None)}
    for box, inputs, outputs in trace.steps:
        for position, column in enumerate(inputs):
            if column not in apart:
                continue
            pair, blamed = apart[column]
            if not box.takes({position: pair}):
                # What a step refuses was not in training, so only the first can be a wrong choice.
                if box.takes({position: pair[1:]}):
                    return blamed or box.label
                continue
            given = box.run({position: pair})
            for at in np.flatnonzero(differing_columns(given[:1], given[1:])).tolist():
                own = column_of(given, at).astype(object)
                apart[outputs[at]] = (own, blamed or (None if _are_missing(own) else box.label))
    reached = (apart[column] for column in trace.tree_inputs if column in apart)
    return next((blamed for pair, blamed in reached if not _are_missing(pair)), None)


def _is_in_doubt(feature: Feature, null: Any) -> bool:
    """None is in doubt unless the steps were fitted on it, since a driver may have supplied it."""
    shown = feature.nulls_in_sample | feature.nulls_in_steps
    if null is None:
        return "NaN" in shown or "None" not in feature.nulls_in_steps
    return "None" in shown


def warn_of_nulls(trace: Trace) -> None:
    """Where the choice for NULL matters, and the sample and the steps do not agree on it."""
    for raw in trace.columns:
        feature = raw.feature
        assert feature is not None
        null = np.nan if raw.levels is None else feature.null
        if not _is_in_doubt(feature, null):
            continue
        nulls = objects([null, np.nan if null is None else None])
        if step := _step_that_tells(trace, raw, nulls):
            warn(
                f"{step} treats None and NaN differently in feature {feature.label}, but SQL has "
                f"only NULL, which is taken for {'None' if null is None else 'NaN'}; use NaN for "
                "every missing value, in training and in the sample"
            )
