"""Primitives that only make or move elements."""

import itertools
import math
from collections.abc import Sequence

from ..._ir import I1, Value, concat, where
from ..._ir.views import flipped, padded, repeat_axis, spread, stacked, strided
from .table import Call, rule

rule("copy name sharding_constraint reshard", view=True)(lambda c, x: x)
rule("device_put optimization_barrier")(lambda c, *operands: list(operands))
rule("squeeze", view=True)(lambda c, x: x.reshape(c.shape))
rule("transpose", view=True)(lambda c, x: x.transpose(c.ints("permutation")))
rule("concatenate")(lambda c, *parts: concat(parts, int(c["dimension"])))
rule("stack")(lambda c, *parts: stacked(parts, int(c["axis"])))
rule("iota")(lambda c: c.f.iota(c.shape, int(c["dimension"]), c.element))
rule("empty")(lambda c: c.f.full(c.shape, 0, c.element))


@rule("reshape", view=True)
def reshape(c: Call, x: Value) -> Value:
    return (x if c["dimensions"] is None else x.transpose(c.ints("dimensions"))).reshape(c.shape)


@rule("broadcast_in_dim", view=True)
def broadcast(c: Call, x: Value) -> Value:
    axes = c.ints("broadcast_dimensions")
    x = x.transpose(sorted(range(x.rank), key=axes.__getitem__))
    if x.size == math.prod(c.shape):
        return x.reshape(c.shape)
    return x.broadcast(c.shape, sorted(axes))


@rule("tile", view=True)
def tile(c: Call, x: Value) -> Value:
    for axis, times in enumerate(c.ints("reps")):
        x = repeat_axis(x, axis, times, each=False)
    return x


@rule("rev", view=True)
def reverse(c: Call, x: Value) -> Value:
    for axis in c.ints("dimensions"):
        x = flipped(x, axis)
    return x


@rule("slice", view=True)
def slice_(c: Call, x: Value) -> Value:
    steps = c.ints("strides") if c["strides"] else [1] * x.rank
    for axis, settings in enumerate(zip(c.ints("start_indices"), c.shape, steps)):
        x = strided(x, axis, *settings)
    return x


@rule("split", view=True)
def split(c: Call, x: Value) -> list[Value]:
    starts = itertools.accumulate(c.ints("sizes"), initial=0)
    return [x.slice(int(c["axis"]), start, size) for start, size in zip(starts, c.ints("sizes"))]


@rule("unstack", view=True)
def unstack(c: Call, x: Value) -> list[Value]:
    axis = int(c["axis"])
    return [x.slice(axis, at, 1).reshape(c.shape) for at in range(x.shape[axis])]


def surrounded(x: Value, amounts: Sequence[Sequence[int]], fill: Value) -> Value:
    """For each axis: how many elements come before, after, and between each two."""

    def placed(x: Value, number: bool | int | float) -> Value:
        for axis, (before, after, between) in enumerate(amounts):
            x = spread(x, axis, int(between) + 1) if between else x
            x = padded(x, axis, int(before), int(after), number)
        return x

    if fill.number == 0 or (fill.number and not any(between for *_, between in amounts)):
        return placed(x, fill.number)
    return where(placed(x.function.full(x.shape, True, I1), 0), placed(x, 0), fill)


rule("pad")(lambda c, x, fill: surrounded(x, c["padding_config"], fill) if x.size else fill)
