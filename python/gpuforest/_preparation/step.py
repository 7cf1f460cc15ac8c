"""Follows columns through one step that is a black box."""

from typing import Any

import numpy as np

from gpuforest import _frames
from gpuforest._frames import Array, is_missing, is_number, objects
from gpuforest._model import Floats
from gpuforest._preparation.bisection import Search, bisect
from gpuforest._preparation.black_box import BlackBox, column_of, differing_columns
from gpuforest._preparation.columns import Column, Data, Trace, constant
from gpuforest._preparation.constants import Constants
from gpuforest._preparation.domain import Domain, find_domains, numbers_among, refused_levels
from gpuforest._preparation.features import StartAgain
from gpuforest._preparation.nulls import learn_nulls
from gpuforest._preparation.raw_types import (
    learn_booleans,
    learn_names,
    learn_spelled_integers,
    numbers_in_names,
)

PROBES = 300
FEWEST_ROWS = 256
ROWS_OF_CONSTANTS = 512


def _is_same(before: Any, after: Any) -> bool:
    """A number may be spelled out, and still be the same category."""
    return bool(before == after) or (isinstance(after, str) and after == str(before))


def _sources(
    box: BlackBox, probes: dict[int, Array], turns: dict[int, Floats]
) -> tuple[Array, Any, dict[int, Array]]:
    """The input that each output depends on, or -1; a run's output; and the probes' rows in it.

    One bit of each input's number says whether it is moved down a row in one run. An output of one
    input then either moves or stays, and so spells that number. The last rows bring the step's
    constants together, for a rule such as `a == 5 and b == 17`.
    """
    rng = np.random.default_rng(0)
    n_rows = max([FEWEST_ROWS, *map(len, probes.values())])
    inputs, rows = {}, {}
    for position, values in probes.items():
        # The last is the missing value, if there is one, and it must meet many of the others.
        more = np.minimum(rng.integers(len(values) * 9 // 8 + 1, size=n_rows), len(values) - 1)
        order = rng.permutation(np.concatenate([np.arange(len(values)), more])[: n_rows + 64])
        special = np.arange(len(values))
        if position in turns:
            special = np.append(np.flatnonzero(np.isin(values, turns[position])), len(values) - 1)
        order = np.append(np.resize(order, n_rows + 64), rng.choice(special, ROWS_OF_CONSTANTS))
        inputs[position], rows[position] = values[order], np.unique(order, return_index=True)[1]
    output = box.run(inputs)
    moved = output[np.roll(np.arange(output.shape[0]), 1)]
    numbers = np.zeros(output.shape[1], dtype=np.int64)
    for bit in range(len(box.base).bit_length()):
        other = box.run({at: np.roll(v, (at + 1) >> bit & 1) for at, v in inputs.items()})
        has_changed = differing_columns(other, output)
        if (has_changed & differing_columns(other, moved)).any():
            raise box.refusal("combines several columns, which a split on one cannot do")
        numbers |= has_changed.astype(np.int64) << bit
    for some in (slice(0, 1), slice(1, 40)):
        alone = box.run({position: values[some] for position, values in inputs.items()})
        if differing_columns(alone, output[some]).any():
            raise box.refusal("makes a row's values depend on the other rows")
    return numbers - 1, output, rows


def _distinct(values: Array) -> tuple[Array, Array]:
    """The distinct values, and each value's position among them. NaN is one value, None another."""
    if values.dtype != object:
        levels, positions = np.unique(values, return_inverse=True)
        return levels.astype(object), positions
    found: dict[Any, int] = {}
    ids = [found.setdefault(np.nan if value != value else value, len(found)) for value in values]
    return objects(list(found)), np.array(ids)


class Step:
    def __init__(self, label: str, step: Any, data: Data, trace: Trace) -> None:
        self._trace, self._inputs = trace, data.columns
        constants = Constants(step, _frames.names(data.rows), len(data.columns))
        learn_nulls(step, constants, data.columns)
        learn_names(constants, data.columns)
        spelled = [
            c.feature and c.feature.is_spelled_out and c.passes_unknown for c in self._inputs
        ]
        self._box = BlackBox(label, step, data.rows, {at for at, is_ in enumerate(spelled) if is_})
        learn_booleans(self._box, constants, data.columns)
        learn_spelled_integers(self._box, data.columns)
        self._searches: list[Search] = []
        self._unchanged: list[Column] = []
        self._probes = self._probe_levels() | self._probe_numbers(constants, data.rows)
        turns = {at: domain.turns() for at, domain in self._domains.items()}
        sources, self._matrix, self._rows = _sources(self._box, self._probes, turns)
        if _frames.is_sparse(self._matrix):
            self._matrix = self._matrix.tocsc()
        self._find_encoded_numbers(sources)
        columns = [self._output(at, source) for at, source in enumerate(sources.tolist())]
        self.output = Data(self._box.output, columns)
        del self._matrix, self._rows, self._probes
        trace.note_read(data.columns)
        trace.steps.append((self._box, data.columns, columns))
        trace.bisections.append(self._bisect)

    def _probe_levels(self) -> dict[int, Array]:
        """A level that the step refuses is replaced by one that it takes."""
        probes = {}
        for at, is_refused in refused_levels(self._box, dict(enumerate(self._inputs))).items():
            levels = self._inputs[at].levels
            assert levels is not None
            self._trace.refuse_levels(self._inputs[at], is_refused)
            probes[at] = levels.copy()
            probes[at][is_refused] = self._box.base[at]
        return probes

    def _probe_numbers(self, constants: Constants, rows: Any) -> dict[int, Array]:
        positions = [at for at, column in enumerate(self._inputs) if column.levels is None]
        real = rows.tocsc() if _frames.is_sparse(rows) else rows
        read = column_of if _frames.is_sparse(rows) else _frames.column
        shared = numbers_among(constants.shared)
        shared = np.append(shared, -shared)  # x + 3 is zero at -3
        self._own = {at: numbers_among(constants.own.get(at, [])) for at in positions}
        self._domains = {
            at: Domain(
                self._box.float_type(at),
                np.concatenate(
                    [self._own[at], shared, numbers_in_names(constants, self._inputs[at])]
                ),
                numbers_among(read(real, at)[:2000].tolist()),
            )
            for at in positions
        }
        find_domains(self._box, self._domains, self._own)
        for at, domain in self._domains.items():
            missing = not domain.takes_missing
            self._trace.refuse_numbers(self._inputs[at], domain.low, domain.high, missing=missing)
        return {
            at: np.append(domain.grid(PROBES), [np.nan] * domain.takes_missing)
            for at, domain in self._domains.items()
        }

    def _find_encoded_numbers(self, sources: Array) -> None:
        """A raw number is a category if the step treats all but its own constants alike."""
        is_news = False
        for at, domain in self._domains.items():
            column, own, probes = self._inputs[at], self._own[at], self._probes[at]
            assert column.feature is not None
            is_settled = column.feature.must_be_number or at in self._box.booleans
            if column.changed_by or is_settled or not len(own):
                continue
            known = domain.only
            if known is None:
                is_own = np.isin(probes, own)
                others = self._rows[at][~is_own & ~np.isnan(probes)]
                outputs = self._matrix[:, np.flatnonzero(sources == at)]
                if differing_columns(outputs[others], outputs[np.roll(others, 1)]).any():
                    continue
                rows = self._rows[at][is_own]
                differs = differing_columns(outputs[rows].T, outputs[others[[0] * len(rows)]].T)
                known = probes[is_own][differs]
            if len(known):
                names = [int(v) if v.is_integer() else v for v in known.tolist()]
                is_news |= column.feature.learn_categories(names, are_certain=True)
        if is_news:
            raise StartAgain

    def _output(self, position: int, source: int) -> Column:
        if source < 0:
            return constant(self._matrix[0, position])
        if source not in self._probes:
            raise self._box.refusal("combines several columns, which a split on one cannot do")
        parent = self._inputs[source]
        column = Column(parent.feature, parent, parent.changed_by or self._box.label)
        outputs = column_of(self._matrix, position)[self._rows[source]]
        if parent.levels is None:
            self._follow_numbers(Search(source, position, column), outputs)
        else:
            self._follow_levels(column, self._probes[source], outputs)
        return column

    def _follow_levels(self, column: Column, inputs: Array, outputs: Array) -> None:
        parent, feature = column.parent, column.feature
        assert parent is not None and feature is not None
        # Zero comes first, so that a one-hot column has one exception.
        rows = np.flatnonzero(outputs != 0) if outputs.dtype != object else np.arange(len(outputs))
        has_zero = len(rows) < len(outputs)
        levels, level_of = _distinct(outputs[rows])
        column.levels = objects([0.0] * has_zero + levels.tolist())
        column.exceptions = (rows, level_of + has_zero)
        if not parent.passes_unknown:
            return
        before, after = inputs[parent.unknown_levels], outputs[parent.unknown_levels]
        if (after == after[0]).all() or all(map(is_missing, after)):
            return
        if not all(map(_is_same, before, after)):
            if not feature.is_text:
                feature.keep_as_number()
            raise self._box.refusal(
                f"computes with the {'text' if feature.is_plain else 'values'} of feature "
                f"{feature.label}, so what it gives cannot be listed for all of them"
            )
        column.unknown_levels = column.exceptions[1][np.isin(rows, parent.unknown_levels)]
        if has_zero and (after == 0).any():
            column.unknown_levels = np.append(column.unknown_levels, 0)
        if all(is_missing(a) or _is_same(a, b) for a, b in zip(inputs, outputs, strict=True)):
            column.changed_by = parent.changed_by

    def _follow_numbers(self, search: Search, outputs: Array) -> None:
        column, parent, inputs = (
            search.column,
            self._inputs[search.source],
            self._probes[search.source],
        )
        feature = column.feature
        assert feature is not None
        fill = outputs[-1] if np.isnan(inputs[-1]) else np.nan
        inputs, given = inputs[~np.isnan(inputs)], outputs[~np.isnan(inputs)]
        if (given == inputs).all():
            column.changed_by, column.fill = parent.changed_by, np.nan if fill is None else fill
            self._unchanged.append(column)
            return
        if outputs.dtype != object or all(is_number(v) or v is None for v in outputs):
            column.fill = np.nan if fill is None else float(fill)
        elif parent.changed_by is None and sum(map(_is_same, inputs.tolist(), given)) > PROBES / 2:
            if feature.must_be_number:
                raise self._box.refusal(
                    f"spells out feature {feature.label}, which is also a number"
                )
            feature.is_spelled_out = True
            feature.learn_categories(feature.values, are_certain=True)
            raise StartAgain
        else:
            column.levels, level_of = _distinct(outputs)
            column.fill = level_of[-1]
        self._searches.append(search)

    def _bisect(self) -> None:
        for column in self._unchanged:
            assert column.parent is not None
            column.parent.cuts += column.cuts
        needed = [s for s in self._searches if s.column.cuts or s.column.levels is not None]
        bisect(self._box, needed, self._domains, self._trace)
