"""Views, copies and other ops that only move elements."""

from collections.abc import Sequence
from typing import Any

import torch

from ..._ir import Number, Value, concat, where
from ..._ir.arithmetic import equal
from ..._ir.views import flipped, padded, picked, repeat_axis, replaced, spread, strided
from .table import Call, borrow, decomposition, rule

borrow("block_diag channel_shuffle pixel_shuffle pixel_unshuffle rot90")

rule("alias clone _to_copy lift_fresh lift_fresh_copy")(lambda c, x, *_: x)
rule("copy")(lambda c, x, source, *_: source.broadcast(c.shape))
rule("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")(
    lambda c, x, *_: x.reshape(c.shape)
)
rule("expand")(lambda c, x, *_: x.broadcast(c.shape))
rule("permute")(lambda c, x, order: x.transpose(order))
rule("t")(lambda c, x: x.move_axis(0, -1))
rule("cat")(lambda c, parts, axis: concat([c.cast(x) for x in parts], axis))


@rule("transpose.int")
def transpose(c: Call, x: Value, a: int, b: int) -> Value:
    swap = {x.axis(a): b, x.axis(b): a}
    return x.transpose(swap.get(axis, axis) for axis in range(x.rank))


@rule("stack")
def stack(c: Call, parts: Sequence[Value], axis: int) -> Value:
    axis %= len(c.shape)
    return concat([c.cast(x).reshape(replaced(x.shape, axis, 0, 1)) for x in parts], axis)


@rule("slice.Tensor")
def slice_(c: Call, x: Value, axis: int, start: Any, end: Any, step: int) -> Value:
    places = range(x.shape[axis])[start:end:step]
    return strided(x, x.axis(axis), places.start, len(places), step)


@rule("select.int")
def select(c: Call, x: Value, axis: int, index: int) -> Value:
    return x.slice(axis, index % x.shape[axis], 1).reshape(c.shape)


@rule("slice_scatter")
def slice_scatter(
    c: Call, x: Value, part: Value, axis: int, start: Any, end: Any, step: int
) -> Value:
    axis, part, size = x.axis(axis), c.cast(part), x.shape[axis]
    places = range(size)[start:end:step]
    if not places:
        return x
    if step == 1:
        before, after = (
            x.slice(axis, 0, places.start),
            x.slice(axis, places.stop, size - places.stop),
        )
        return concat([before, part, after], axis)
    written = spread(c.f.full(part.shape, True, "i1"), axis, step).pad(axis, places.start, size)
    return where(written, spread(part, axis, step).pad(axis, places.start, size), x)


@rule("select_scatter")
def select_scatter(c: Call, x: Value, part: Value, axis: int, index: int) -> Value:
    index %= x.shape[axis]
    return slice_scatter(c, x, part.reshape(x.shape_with(axis, 1)), axis, index, index + 1, 1)


# Each part is a view of its own, so that it can be written to.
@decomposition("split_with_sizes unsafe_split_with_sizes")
def split_with_sizes(x: torch.Tensor, sizes: Sequence[int], axis: int) -> list[torch.Tensor]:
    return [x.narrow(axis, sum(sizes[:place]), size) for place, size in enumerate(sizes)]


@decomposition("split.Tensor unsafe_split.Tensor")
def split(x: torch.Tensor, size: int, axis: int) -> list[torch.Tensor]:
    total = x.shape[axis]
    return [x.narrow(axis, at, min(size, total - at)) for at in range(0, total or 1, size or 1)]


@decomposition("unbind.int")
def unbind(x: torch.Tensor, axis: int) -> list[torch.Tensor]:
    return [x.select(axis, index) for index in range(x.shape[axis])]


@rule("repeat")
def repeat(c: Call, x: Value, repeats: Sequence[int]) -> Value:
    x = x.reshape((1,) * (len(repeats) - x.rank) + x.shape)
    for axis, times in enumerate(repeats):
        x = repeat_axis(x, axis, times, each=False)
    return x


@rule("flip")
def flip(c: Call, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = flipped(x, axis)
    return x


@rule("roll")
def roll(c: Call, x: Value, shifts: Sequence[int], axes: Sequence[int]) -> Value:
    x = x if axes else x.reshape([-1])
    for shift, axis in zip(shifts, axes or [0]):
        kept = -shift % x.shape[axis]
        x = concat([x.slice(axis, kept, x.shape[axis] - kept), x.slice(axis, 0, kept)], axis)
    return x.reshape(c.shape)


@rule("constant_pad_nd")
def constant_pad(c: Call, x: Value, amounts: Sequence[int], fill: Number) -> Value:
    for back, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        x = padded(x, -1 - back, before, after, fill)
    return x


def _edge_padding(kind: str) -> None:
    @rule(f"{kind}_pad1d {kind}_pad2d {kind}_pad3d")
    def pad(c: Call, x: Value, amounts: Sequence[int]) -> Value:
        for back, before in enumerate(amounts[::2]):
            last = x.shape[-1 - back] - 1
            place = c.f.iota([c.shape[-1 - back]]) - before
            if kind == "reflection":
                place = last - (last - place.apply("abs")).apply("abs")
            # `nc.gather` clamps, which repeats the edge.
            x = picked(x, -1 - back, place)
        return x


_edge_padding("reflection")
_edge_padding("replication")


def _diagonal_number(c: Call, shape: Sequence[int]) -> Value:
    return c.f.iota(shape[-2:], 1) - c.f.iota(shape[-2:], 0)


rule("tril")(lambda c, x, k: where(_diagonal_number(c, x.shape) <= min(k, x.shape[-1]), x, 0))
rule("triu")(lambda c, x, k: where(_diagonal_number(c, x.shape) >= min(k, x.shape[-1]), x, 0))


def _matrices_last(x: Value, a: int, b: int) -> list[int]:
    a, b = x.axis(a), x.axis(b)
    return [*(axis for axis in range(x.rank) if axis not in (a, b)), a, b]


@rule("diagonal")
def diagonal(c: Call, x: Value, offset: int, a: int, b: int) -> Value:
    x = x.transpose(_matrices_last(x, a, b))
    width = x.shape[-1]
    flat = x.reshape((*x.shape[:-2], -1))
    return strided(flat, flat.rank - 1, max(offset, -offset * width), c.shape[-1], width + 1)


@rule("diagonal_scatter")
def diagonal_scatter(c: Call, x: Value, part: Value, offset: int, a: int, b: int) -> Value:
    order = _matrices_last(x, a, b)
    x = x.transpose(order)
    rows = c.cast(part).pad(-1, max(-offset, 0), x.shape[-2])
    x = where(equal(_diagonal_number(c, x.shape), offset), rows.reshape((*rows.shape, 1)), x)
    return x.transpose(order.index(axis) for axis in range(x.rank))


@rule("diag_embed")
def diag_embed(c: Call, part: Value, offset: int, a: int, b: int) -> Value:
    return diagonal_scatter(c, c.f.full(c.shape, 0, c.element), part, offset, a, b)


@rule("unfold")
def unfold(c: Call, x: Value, axis: int, size: int, step: int) -> Value:
    if not x.rank:
        return x.reshape(c.shape)
    axis = x.axis(axis)
    shape = (c.shape[axis], size)
    return picked(x, axis, c.f.iota(shape, 0) * step + c.f.iota(shape, 1)).move_axis(axis + 1, -1)
