"""What a step shows of the raw features that reach it: their types, and their categories' names."""

import re
from typing import Any

from gpuforest._frames import Array, is_number, objects
from gpuforest._preparation.black_box import BlackBox
from gpuforest._preparation.columns import Column
from gpuforest._preparation.constants import Constants
from gpuforest._preparation.features import StartAgain

INTEGERS_TO_TRY = 256


def _after_prefix(texts: list[str], name: Any) -> list[str]:
    """pandas.get_dummies() names a column by its source and its category."""
    return [text.removeprefix(f"{name}_") for text in texts if text.startswith(f"{name}_")]


def learn_names(constants: Constants, columns: list[Column]) -> None:
    """The text that a step holds may be categories of the raw features that reach it."""
    shared = [value for value in constants.shared if isinstance(value, str)]
    is_news = False
    for position, column in enumerate(columns):
        feature, own = column.feature, constants.own.get(position, [])
        is_guess = feature and not feature.values and column.changed_by is None
        if not feature or not (column.passes_unknown or is_guess):
            continue
        if names := [value for value in own if isinstance(value, str)]:
            is_news |= feature.learn_categories(names, are_certain=True)
        if feature.is_text or (feature.is_spelled_out and feature.categories is not None):
            guesses = shared + _after_prefix(shared, feature.name)
            is_news |= feature.learn_categories(guesses, are_certain=False)
        if not feature.is_text and feature.categories is not None:
            whole = [v for v in own if is_number(v) and float(v).is_integer()]
            is_news |= feature.learn_categories(whole, are_certain=False)
    if is_news:
        raise StartAgain


def numbers_in_names(constants: Constants, column: Column) -> list[float]:
    """Those that the step has named columns after."""
    assert column.feature is not None
    texts = [value for value in constants.shared if isinstance(value, str)]
    endings = _after_prefix(texts, column.feature.name)
    return [float(text) for text in endings if re.fullmatch(r"-?\d+(\.\d+)?", text)]


def learn_booleans(box: BlackBox, constants: Constants, columns: list[Column]) -> None:
    """With no sample, an encoder may know False and True, and not take 0 and 1 for them."""
    for position, column in enumerate(columns):
        feature = column.feature
        if not feature or feature.sample is not None or feature.is_boolean or column.changed_by:
            continue
        knows_booleans = any(type(value) is bool for value in constants.own.get(position, []))
        if knows_booleans and box.tells_from_floats({position: objects([False, True])}):
            feature.is_boolean = True
            raise StartAgain


def learn_spelled_integers(box: BlackBox, columns: list[Column]) -> None:
    """Integers are tried as floats, unless the step tells 2 from 2.0, as their text does."""
    integers: dict[int, Array] = {}
    for position, column in enumerate(columns):
        feature = column.feature
        if not feature or feature.must_be_number or feature.is_spelled_out or column.changed_by:
            continue
        if type(box.base[position]) is int and feature.values:
            integers[position] = objects(feature.values[:INTEGERS_TO_TRY])
    if not integers or not box.tells_from_floats(integers):
        return
    for position, values in integers.items():
        if (feature := columns[position].feature) and box.tells_from_floats({position: values}):
            feature.is_spelled_out = True
            feature.learn_categories(feature.values, are_certain=True)
            raise StartAgain
