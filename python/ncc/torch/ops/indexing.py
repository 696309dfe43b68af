"""Reading and writing at places that a tensor gives.

An index past the end, which PyTorch refuses, is clamped.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..._ir import F32, I1, I32, Unsupported, Value, broadcast_shapes, where
from ..._ir.arithmetic import equal, numeric, scaled
from ..._ir.reductions import last_writers
from ..._ir.views import picked, untransposed
from .table import Call, Operand, decomposition, rule


def from_start(ids: Value, size: int) -> Value:
    return where(ids < 0, ids + size, ids)


@rule("embedding")
def embedding(
    c: Call, table: Value, ids: Value, padding: int, by_frequency: bool, _: bool
) -> Value:
    if by_frequency:
        raise Unsupported("scale_grad_by_freq is not supported")
    rows = table.gather(ids)
    if padding < 0:
        return rows
    is_padding = equal(ids, padding).broadcast(rows.shape, range(ids.rank))
    return where(is_padding, rows.stop_gradient(), rows)


@rule("one_hot")
def one_hot(c: Call, ids: Value, classes: int) -> Value:
    return equal(c.f.iota(c.shape, -1), ids.broadcast(c.shape, range(ids.rank)))


@rule("index_select")
def index_select(c: Call, x: Value, axis: int, ids: Value) -> Value:
    return picked(x, axis, ids.reshape([-1])) if x.rank else x


rule("take")(lambda c, x, ids: x.reshape([-1]).gather(from_start(ids, x.size)))


def _cropped(x: Value, shape: Sequence[int], but: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        x = x if axis == but else x.slice(axis, 0, size)
    return x


def _at_least_1d(x: Value) -> Value:
    return x.reshape(x.shape or (1,))


@rule("gather")
def gather(c: Call, x: Value, axis: int, ids: Value, *_: Any) -> Value:
    x, ids = _at_least_1d(x), _at_least_1d(ids)
    return _cropped(x, ids.shape, x.axis(axis)).take(ids, axis).reshape(c.shape)


class _Indexed:
    """`x[indices]` as rows of a table, in which the indexed axes have become the first."""

    def __init__(self, x: Value, indices: Sequence[Value | None]) -> None:
        given = {axis: ids for axis, ids in enumerate(indices) if ids is not None}
        if any(ids.element == I1 for ids in given.values()):
            raise Unsupported("a mask picks a number of elements that depends on data")
        self._order = [*given, *(axis for axis in range(x.rank) if axis not in given)]
        self._moved = x.transpose(self._order)
        self.table = self._moved.reshape((-1, *self._moved.shape[len(given) :]))
        first, *others = given
        self.ids = from_start(given[first], x.shape[first])
        for axis in others:
            self.ids = self.ids * x.shape[axis] + from_start(given[axis], x.shape[axis])
        # The axes of the ids stand where the indexed ones stood, if those are neighbours.
        before = first if max(given) - first == len(others) else 0
        rank = self.ids.rank
        rest = range(rank + before, rank + self.table.rank - 1)
        self._result_order = [*range(rank, rank + before), *range(rank), *rest]

    def read(self) -> Value:
        return self.table.gather(self.ids).transpose(self._result_order)

    def rows(self, values: Value) -> Value:
        """Values that have the shape of `read()`, or broadcast to it, as one row for each id."""
        shape = self.ids.shape + self.table.shape[1:]
        values = values.reshape(values.shape[max(values.rank - len(shape), 0) :])
        values = values.broadcast([shape[axis] for axis in self._result_order])
        return untransposed(values, self._result_order).reshape((-1, *self.table.shape[1:]))

    def restored(self, table: Value) -> Value:
        return untransposed(table.reshape(self._moved.shape), self._order)


rule("index.Tensor _unsafe_index.Tensor")(lambda c, x, indices: _Indexed(x, indices).read())


def _added(x: Value, ids: Value, updates: Value, axis: int) -> Value:
    return numeric(x).scatter(ids, numeric(updates), axis).to(x.element)


@rule("index_put _unsafe_index_put")
def index_put(c: Call, x: Value, indices: Sequence[Any], values: Value, adds: bool) -> Value:
    values = c.cast(values)
    given = [(axis, ids) for axis, ids in enumerate(indices) if ids is not None]
    axis, mask = given[0]
    if len(given) == 1 and mask.element == I1:
        rest = x.rank - axis - mask.rank
        if math.prod(values.shape[: max(values.rank - rest, 0)]) == 1:
            values = values.reshape(values.shape[max(values.rank - rest, 0) :])
            mask = mask.broadcast(x.shape, range(axis, axis + mask.rank))
            return where(mask, (numeric(x) + numeric(values)).to(x.element) if adds else values, x)
    place = _Indexed(x, indices)
    table, ids, rows = place.table, place.ids.reshape([-1]), place.rows(values)
    if not adds:
        last = last_writers(ids, 0, table.shape[0])
        return place.restored(
            where((last >= 0).broadcast(table.shape, [0]), rows.gather(last), table)
        )
    if x.element == F32:
        return place.restored(table.scatter_add(ids, rows))
    return place.restored(_added(table, ids.broadcast(rows.shape, [0]), rows, 0))


def _put_along(c: Call, x: Value, axis: int, ids: Value, values: Value, adds: bool) -> Value:
    indices = [*[None] * x.axis(axis), ids.reshape([-1])]
    if values.rank == x.rank - 1 and not ids.rank:
        values = values.reshape(x.shape_with(axis, 1))
    return index_put(c, _at_least_1d(x), indices, values, adds).reshape(c.shape)


@rule("index_add")
def index_add(c: Call, x: Value, axis: int, ids: Value, values: Value, alpha: Any) -> Value:
    return _put_along(c, x, axis, ids, scaled(numeric(values), alpha), True)


@rule("index_copy index_fill.int_Scalar index_fill.int_Tensor")
def index_copy(c: Call, x: Value, axis: int, ids: Value, values: Operand) -> Value:
    return _put_along(c, x, axis, ids, c.cast(values), False)


def _scatter(c: Call, x: Value, axis: int, ids: Value, source: Operand, how: str | None) -> Value:
    x, ids, source = _at_least_1d(x), _at_least_1d(ids), c.cast(source)
    axis = x.axis(axis)
    updates = _cropped(source, ids.shape) if source.rank else source.broadcast(ids.shape)
    part = _cropped(x, ids.shape, axis)
    if how in ("add", "sum"):
        part = _added(part, ids, updates, axis)
    elif how is not None:
        raise Unsupported(f"it can add or overwrite, but not reduce by '{how}'")
    elif source.number is not None:
        hits = c.f.full(part.shape, 0, F32).scatter(ids, c.f.full(ids.shape, 1, F32), axis)
        part = where(hits > 0, source.number, part)
    else:
        last = last_writers(ids, axis, x.shape[axis])
        part = where(last >= 0, updates.take(last, axis), part)
    if part.shape == x.shape:
        return part.reshape(c.shape)
    inside = c.f.full(part.shape, True, I1)
    for other, size in enumerate(x.shape):
        part, inside = part.pad(other, 0, size), inside.pad(other, 0, size)
    return where(inside, part, x)


rule("scatter.src scatter.value")(lambda c, x, axis, ids, new: _scatter(c, x, axis, ids, new, None))
rule("scatter_add")(lambda c, x, axis, ids, source: _scatter(c, x, axis, ids, source, "add"))
rule("scatter.reduce scatter.value_reduce")(_scatter)


@decomposition("scatter_reduce.two")
def scatter_reduce(
    x: torch.Tensor, axis: int, ids: torch.Tensor, source: torch.Tensor, how: str, with_x: bool
) -> torch.Tensor:
    if how not in ("sum", "mean"):
        raise Unsupported(f"it can take a sum or a mean, but not '{how}'")
    total = (x if with_x else x.scatter(axis, ids, 0)).scatter_add(axis, ids, source)
    if how == "sum":
        return total
    counts = torch.full_like(x, with_x).scatter_add(axis, ids, torch.ones_like(source)).clamp(min=1)
    return total / counts if x.is_floating_point() else total // counts


@rule("masked_scatter")
def masked_scatter(c: Call, x: Value, mask: Value, source: Value) -> Value:
    shape = broadcast_shapes(x.shape, mask.shape)
    ids = mask.broadcast(shape).to(I32).reshape([-1]).cumsum(0) - 1
    return where(mask, source.reshape([-1]).gather(ids).reshape(shape), x)


@rule("repeat_interleave.Tensor")
def repeated_ids(c: Call, repeats: Value, *_: Any) -> Value:
    """It has a fixed shape only with `output_size`."""
    return (repeats.reshape([-1]).cumsum(0) <= c.f.iota([*c.shape, 1])).to(I32).reduce("sum", [1])
