"""Loads a model, checks it against its library, and activates it, in one transaction."""

from collections.abc import Sequence
from typing import Any, Literal

from gpuforest import _frames
from gpuforest._check import Check
from gpuforest._composition.wrappers import raw_names, with_weights
from gpuforest._connection import Connection, connect, transaction
from gpuforest._export import as_model_takes_it, wrap
from gpuforest._extension import Extension, Rows
from gpuforest._sample import check_sample, sample_rows, split_key
from gpuforest._table import Table

# The time that libpq takes to send one message grows with the square of its size.
PIECE_BYTES = 16 << 20


def store(
    conn: Connection,
    name: str,
    model: Any,
    sample: Any,
    options: dict[str, Any],
    in_table: tuple[Table, Rows] | None,
    *,
    activate: bool,
    force: bool,
) -> int:
    """`options` are those of gpuforest_load(), and `in_table` has the sample's rows in a table."""
    sample = as_model_takes_it(model, sample)
    wrapped = wrap(model, sample)
    content = wrapped.export()
    answers = wrapped.answers(sample)
    options = {key: value for key, value in options.items() if value is not None}
    own_options = wrapped.options()
    if _frames.is_sparse(sample):
        own_options |= wrapped.options_for_sparse()
    if in_table and wrapped.feature_names() is None and _frames.is_frame(sample):
        options.setdefault("feature_names", [str(column) for column in sample.columns])

    with transaction(conn):
        extension = Extension(conn)
        version = extension.stage(name, content, own_options | options, PIECE_BYTES)
        is_renamed = "feature_names" in options
        rows = sample_rows(
            wrapped.columns_read(sample),
            version.feature_names,
            by_name=not is_renamed and wrapped.was_fitted_by_name(version.feature_names),
            category_names=wrapped.knows_category_names(),
            as_objects=in_table is not None,
        )
        check = Check(extension, version, rows, answers)
        check.on_sample()
        if in_table:
            check.on_table(*in_table)
        if activate:
            extension.activate(version, force=force)
    return version.number


def _find_in_table(
    conn: Connection, name: str, key: str | None, model: Any, sample: Any
) -> tuple[Any, tuple[Table, Rows]]:
    """The sample without its key, and its rows in the table."""
    with conn.transaction():
        table = Table(conn, name)
        key = key or table.primary_key
        if key is None:
            raise ValueError(f"{name} has no primary key of one column; pass `key` too")
        sample, keys = split_key(sample, key, raw_names(model))
        return sample, (table, table.rows_with(key, keys))


def deploy(
    conn: Any,
    name: str,
    model: Any,
    sample: Any,
    *,
    table: str | None = None,
    key: str | None = None,
    weights: Sequence[float] | None = None,
    activate: bool = True,
    force: bool = False,
    comment: str | None = None,
    feature_names: Sequence[str] | None = None,
    class_labels: Sequence[str] | None = None,
    unknown_category: Literal["error", "missing"] | None = None,
    array_categories: Literal["codes", "names"] | None = None,
) -> int:
    """Stores a fitted model as the next version of `name`, commits, and returns that version.

    `conn` is a connection string, a psycopg connection, or a SQLAlchemy engine or connection.
    `model` may be a pipeline, a wrapper or an ensemble, or a list to average by `weights`.

    The database first scores `sample`, a data frame or an array that the model can predict on; and
    with `table`, the rows of that table or view that have the sample's values of `key`. If it
    disagrees with the model, this raises MismatchError and nothing is stored. With activate=False
    the version is only staged, as `name@version`. The other options are those of gpuforest_load().
    """
    if key is not None and table is None:
        raise ValueError("`key` is a column of a table; pass `table` too")
    options = {
        "comment": comment,
        "feature_names": None if feature_names is None else list(map(str, feature_names)),
        "class_labels": None if class_labels is None else list(map(str, class_labels)),
        "unknown_category": unknown_category,
        "array_categories": array_categories,
    }
    model = with_weights(model, weights)
    check_sample(sample)
    with connect(conn) as opened:
        in_table = None
        if table is not None:
            sample, in_table = _find_in_table(opened, table, key, model, sample)
        return store(opened, name, model, sample, options, in_table, activate=activate, force=force)
