"""From any fitted model to its file."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._composition.estimators import is_whole
from gpuforest._composition.whole import WholeModel
from gpuforest._composition.wrappers import raw_names, unwrapped, with_weights
from gpuforest._libraries import tree_model, warn_of_overrides
from gpuforest._model import Model
from gpuforest._sample import check_sample, own_columns


def wrap(model: Any, sample: Any) -> Model:
    if is_whole(model):
        return WholeModel(model, sample)
    trees = tree_model(unwrapped(model))
    warn_of_overrides(trees.fitted)
    return trees


def _takes_polars(model: Any, sample: Any) -> bool:
    """A pipeline may have been written for polars. A tree model alone takes pandas just as well."""
    try:
        return is_whole(model) and model.predict(sample) is not None
    except Exception:  # whatever it is, it is raised again if pandas does no better
        return False


def as_model_takes_it(model: Any, sample: Any) -> Any:
    check_sample(sample)
    if not _frames.is_frame(sample):
        is_array = _frames.is_sparse(sample) or isinstance(sample, np.ndarray)
        has_text = not is_array and any(isinstance(value, str) for row in sample for value in row)
        return sample if is_array else np.asarray(sample, dtype=object if has_text else np.float64)
    sample = own_columns(sample, raw_names(model))
    if _frames.is_polars(sample) and find_spec("pandas") and not _takes_polars(model, sample):
        return _frames.to_pandas(sample)
    return sample


def export(model: Any, sample: Any = None, *, weights: Sequence[float] | None = None) -> bytes:
    """The file that gpuforest_load() takes for a fitted model, or for a list of them to average.

    A pipeline needs a `sample` of raw rows only if its steps do not show their columns' types.

    The files of a bare XGBoost or LightGBM model have no place for a `missing` value or class
    labels. Pass those to gpuforest_load(), or use deploy(), which does.
    """
    model = with_weights(model, weights)
    return wrap(model, None if sample is None else as_model_takes_it(model, sample)).export()
