"""Reading and writing at places that a tensor gives, in each of JAX's modes for those outside."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._ir import F32, I1, I32, Unsupported, Value, concat, where
from ..._ir.arithmetic import numeric
from ..._ir.reductions import last_writers
from ..._ir.views import untransposed
from .spans import within
from .table import RULES, Call, rule, stored

#: An axis of the indices, or of the operand.
Label = tuple[str, int]


def _index(c: Call, x: Value, place: int) -> Value:
    """A uint32 with its top bit set lies past any end."""
    is_unsigned = c.given(place) == np.uint32 and not within(c.notes.span(x), 0, 2**31)
    return where(x < 0, 2**31 - 1, x) if is_unsigned else x


def _window(x: Value, axis: int, start: Value, size: int) -> Value:
    if start.number is None and size < x.shape[axis]:
        return x.dynamic_slice(axis, start, size)
    return x.slice(axis, min(max(int(start.number or 0), 0), x.shape[axis] - size), size)


def _cropped(x: Value, starts: Sequence[Value], sizes: Sequence[int]) -> Value:
    for axis, (start, size) in enumerate(zip(starts, sizes)):
        x = _window(x, axis, start, size)
    return x


def _updated(x: Value, part: Value, starts: Sequence[Value]) -> Value:
    axis = next((axis for axis in range(x.rank) if x.shape[axis] != part.shape[axis]), None)
    if axis is None:
        return part
    start, size, whole = starts[axis], part.shape[axis], x.shape[axis]
    part = _updated(_window(x, axis, start, size), part, starts)
    if start.number is None:
        return x.update(axis, start, part)
    first = min(max(int(start.number), 0), whole - size)
    after = x.slice(axis, first + size, whole - first - size)
    return concat([x.slice(axis, 0, first), part, after], axis)


@rule("dynamic_slice", view=True)
def dynamic_slice(c: Call, x: Value, *starts: Value) -> Value:
    return _cropped(x, [_index(c, start, 1) for start in starts], c.shape)


@rule("dynamic_update_slice")
def dynamic_update_slice(c: Call, x: Value, part: Value, *starts: Value) -> Value:
    return _updated(x, part, [_index(c, start, 2) for start in starts]) if part.size else x


class _Dimensions(NamedTuple):
    """In the order of JAX's dimension numbers, for gather and for scatter."""

    #: The axes of the result, or of the updates, that run inside a window.
    inside: list[int]
    #: The axes of the operand that those lack.
    collapsed: list[int]
    indexed: list[int]
    batch: list[int]
    index_batch: list[int]

    @classmethod
    def of(cls, c: Call) -> "_Dimensions":
        return cls(*(list(map(int, axes)) for axes in c["dimension_numbers"]))

    def kept(self, rank: int) -> list[int]:
        return [axis for axis in range(rank) if axis not in self.collapsed + self.batch]


def _arranged(x: Value, have: Sequence[Label], want: Sequence[Label]) -> Value:
    """An axis that only one side has is of size 1."""
    sizes = dict(zip(have, x.shape))
    shared = [label for label in have if label in want]
    x = x.reshape([sizes[label] for label in shared])
    x = x.transpose(shared.index(label) for label in want if label in shared)
    return x.reshape([sizes.get(label, 1) for label in want])


def _counting_axis(c: Call, x: Value) -> int | None:
    """The axis along which `x` is an iota."""
    origin = c.origin(x, "iota broadcast_in_dim")
    if not origin or not origin.operands:
        return origin and int(origin.eqn.params["dimension"])
    (inner,) = origin.operands
    if (axis := _counting_axis(c, inner)) is None:
        return None
    outer = int(origin.eqn.params["broadcast_dimensions"][axis])
    return outer if x.shape[outer] == inner.shape[axis] else None


class _Windows:
    """The windows of a gather or a scatter, as rows of a `table` of `[batch..., rows, rest...]`."""

    def __init__(self, c: Call, x: Value, indices: Value, sizes: Sequence[int]) -> None:
        self._c, self._whole, self._sizes = c, x, sizes
        self._dimensions = dimensions = _Dimensions.of(c)
        self._shape = indices.shape[:-1]
        #: Whether each window lies in the operand, unless all are known to.
        self._fits: Value | None = None
        columns = dict(zip(dimensions.indexed, self._columns(indices)))
        for axis, column in columns.items():
            if c.notes.tokens and c.notes.span(column) is c.notes.tokens:
                c.notes.vocabularies.add(x.shape[axis])
            if not self._is_inside(axis, column):
                start = _index(c, column.reshape(self._shape), 1)
                fits = (start >= 0) & (start <= x.shape[axis] - sizes[axis])
                self._fits = self._fits & fits if self._fits else fits

        batch, index_batch = list(dimensions.batch), list(dimensions.index_batch)
        for axis, column in list(columns.items()):
            # In `x[arange(n), ids]` the first axis is a batch, whose size may then change.
            along = _counting_axis(c, column)
            has_other = sum(each.number is None for each in columns.values()) > 1
            if along is not None and along not in index_batch and has_other:
                if indices.shape[along] == x.shape[axis] > sizes[axis] == 1:
                    batch.append(axis)
                    index_batch.append(along)
                    del columns[axis]

        # An index that is a number is a slice.
        varying = {axis: ids for axis, ids in columns.items() if ids.number is None}
        self._varying = varying or (columns if math.prod(self._shape) > 1 else {})
        self._starts = [
            c.f.full((), columns[axis].number or 0 if axis in columns else 0, I32)
            for axis in range(x.rank)
        ]
        indexed = sorted(self._varying)
        rest = [axis for axis in range(x.rank) if axis not in batch + indexed]
        part = [sizes[axis] if axis in rest else size for axis, size in enumerate(x.shape)]
        self._order = batch + indexed + rest
        self._moved = _cropped(x, self._starts, part).transpose(self._order)
        self.axis = len(batch)
        shape = self._moved.shape
        self.table = self._moved.reshape((*shape[: self.axis], -1, *(part[axis] for axis in rest)))

        free = [axis for axis in range(len(self._shape)) if axis not in index_batch]
        self._index_order = index_batch + free
        self._wide = [axis for axis in indexed if sizes[axis] > 1]
        self._labels = [("index", axis) for axis in self._index_order]
        self._labels += [("operand", axis) for axis in self._wide + rest]
        self._outer_labels = [("index", axis) for axis in range(len(self._shape))]
        for place, axis in zip(dimensions.inside, dimensions.kept(x.rank)):
            self._outer_labels.insert(place, ("operand", axis))

    def _columns(self, indices: Value) -> list[Value]:
        """The operands of a concat keep what is known of each."""
        if indices.shape[-1] == 1:
            return [indices]
        joined = self._c.origin(indices, "concatenate")
        if joined and all(part.shape == (*self._shape, 1) for part in joined.operands):
            return joined.operands
        return [indices.slice(-1, at, 1) for at in range(indices.shape[-1])]

    def _is_inside(self, axis: int, column: Value) -> bool:
        return within(self._c.notes.span(column), 0, self._whole.shape[axis] - self._sizes[axis])

    def ids(self, *, clamped: bool) -> Value:
        """The row of each element of each window. Unless `clamped`, the op may be left to clamp."""
        outer = [self._shape[axis] for axis in self._index_order]
        shape = outer + [self._sizes[axis] for axis in self._wide]
        clamped |= len(self._varying) > 1 or bool(self._wide)
        ids = None
        for axis, column in sorted(self._varying.items()):
            start, size = _index(self._c, column.reshape(self._shape), 1), self._whole.shape[axis]
            if clamped and not self._is_inside(axis, column):
                start = start.apply("max", 0).apply("min", size - self._sizes[axis])
            start = start.transpose(self._index_order).broadcast(shape, range(len(outer)))
            if axis in self._wide:
                start += self._c.f.iota(shape, len(outer) + self._wide.index(axis))
            ids = ids * size + start if ids else start
        return ids or self._c.f.full(shape, 0, I32)

    def lined(self, ids: Value) -> Value:
        """As `[batch..., count]`."""
        return ids.reshape((*ids.shape[: self.axis], -1))

    def along(self, ids: Value) -> Value:
        """The same, repeated along a row."""
        ids = self.lined(ids)
        return ids.broadcast(ids.shape + self.table.shape[ids.rank :], range(ids.rank))

    def read(self, table: Value, ids: Value) -> Value:
        shape = ids.shape + table.shape[self.axis + 1 :]
        if not self._varying:
            return table.reshape(shape)
        if not self.axis:
            return table.gather(ids)
        return table.take(self.along(ids), self.axis).reshape(shape)

    def fits(self, shape: Sequence[int]) -> Value | None:
        """For rows of this shape."""
        if not self._fits:
            return None
        return self._fits.transpose(self._index_order).broadcast(shape, range(len(self._shape)))

    def result_of(self, rows: Value) -> Value:
        return _arranged(rows, self._labels, self._outer_labels)

    def rows_of(self, updates: Value) -> Value:
        return _arranged(updates, self._outer_labels, self._labels)

    def operand_with(self, table: Value) -> Value:
        part = untransposed(table.reshape(self._moved.shape), self._order)
        return _updated(self._whole, part, self._starts)


@rule("gather")
def gather(c: Call, x: Value, indices: Value) -> Value:
    windows = _Windows(c, x, indices, c.ints("slice_sizes"))
    rows = windows.read(windows.table, windows.ids(clamped=False))
    fits, mode = windows.fits(rows.shape), c["mode"].name
    if fits and mode == "FILL_OR_DROP":
        rows = where(fits, rows, stored(np.asarray(c["fill_value"], c.dtype).real).item())
    elif fits and mode != "CLIP" and x.element == F32 and not c.is_backward:
        # The read is clamped, and its gradient dropped.
        rows = where(fits, rows, rows.stop_gradient())
    return windows.result_of(rows)


def _scattered(c: Call, x: Value, indices: Value, updates: Value) -> tuple[_Windows, Value, Value]:
    dimensions = _Dimensions.of(c)
    sizes = [1] * x.rank
    for place, axis in zip(dimensions.inside, dimensions.kept(x.rank)):
        sizes[axis] = updates.shape[place]
    windows = _Windows(c, x, indices, sizes)
    return windows, windows.ids(clamped=True), windows.rows_of(updates)


@rule("scatter-add")
def scatter_add(c: Call, x: Value, indices: Value, updates: Value) -> Value:
    if not updates.size:
        return x
    windows, ids, rows = _scattered(c, numeric(x), indices, numeric(updates))
    if c["mode"].name != "CLIP" and (fits := windows.fits(rows.shape)):
        rows = where(fits, rows, 0)
    if x.element == F32 and not windows.axis:
        return windows.operand_with(windows.table.scatter_add(ids, rows))
    ids = windows.along(ids)
    return windows.operand_with(windows.table.scatter(ids, rows.reshape(ids.shape), windows.axis))


rule("scatter-sub")(lambda c, x, indices, updates: scatter_add(c, x, indices, -updates))


def _scatter(name: str, combine: Callable[[Call, Value, Value], Any] | None) -> None:
    @rule(name)
    def scatter(c: Call, x: Value, indices: Value, updates: Value) -> Value:
        """Each row looks up the last update that names it."""
        if not updates.size:
            return x
        is_unique = c["unique_indices"] or math.prod(indices.shape[:-1]) == 1
        if (combine and not is_unique) or (not combine and c["update_jaxpr"] is not None):
            raise Unsupported("it can add or overwrite; anything else needs unique_indices=True")
        windows, ids, rows = _scattered(c, x, indices, updates)
        table, axis = windows.table, windows.axis
        size = table.shape[axis]
        if c["mode"].name != "CLIP" and (fits := windows.fits(ids.shape)):
            ids = where(fits, ids, size)
        ids = windows.lined(ids)
        rows = rows.reshape(table.shape_with(axis, ids.shape[-1]))
        if ids.number == 0 and ids.shape[-1] == size == 1:
            written = c.f.full((), True, I1)
        else:
            last = last_writers(ids, axis, size + 1).slice(axis, 0, size)
            rows = windows.read(rows, last)
            written = (last >= 0).broadcast(table.shape, range(axis + 1))
        rows = combine(c, table, rows).to(x.element) if combine else rows
        return windows.operand_with(rows if written.number else where(written, rows, table))


_scatter("scatter", None)
_scatter("scatter-mul", lambda c, a, b: numeric(a) * numeric(b))
_scatter("scatter-max", lambda *operands: RULES["max"](*operands))
_scatter("scatter-min", lambda *operands: RULES["min"](*operands))
