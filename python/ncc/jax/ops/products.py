"""Products, convolutions and pools."""

import functools
import math
from collections.abc import Callable

from ..._ir import F32, Unsupported, Value
from ..._ir.arithmetic import numeric
from ..._ir.views import untransposed
from ..._ir.windows import correlation, taps_of
from .shapes import surrounded
from .table import Call, rule


class _Factor:
    def __init__(self, x: Value, summed: list[int], batch: list[int], first: int) -> None:
        self.x, self.summed, self.batch = x, summed, batch
        free = [axis for axis in range(x.rank) if axis not in summed + batch]
        #: The place of each free axis in the result.
        self.places = {axis: first + number for number, axis in enumerate(free)}

    def sizes(self, axes: list[int]) -> list[int]:
        return [self.x.shape[axis] for axis in axes]


def _last_axis_as_read(c: Call) -> int:
    """Which axis of the result is last after the transposes that follow, as in an einsum."""
    var, order = c.eqn.outvars[0], list(range(len(c.shape)))
    while transpose := c.transposes.get(var):
        var, order = transpose.outvars[0], [order[at] for at in transpose.params["permutation"]]
    return order[-1]


def _gives_rows(c: Call, a: _Factor, b: _Factor) -> bool:
    """JAX's two sides are alike. ncc's rules expect tokens, queries and weights on the left."""
    reads = [c.notes.facts[each.x].reads_inputs for each in (a, b)]
    if not a.batch and reads[0] != reads[1]:
        return reads[0]
    return not a.places or _last_axis_as_read(c) not in a.places.values()


@rule("dot_general")
def dot_general(c: Call, lhs: Value, rhs: Value) -> Value:
    summed, batch = ([list(map(int, axes)) for axes in pair] for pair in c["dimension_numbers"])
    a = _Factor(numeric(lhs.to(c.element)), summed[0], batch[0], len(batch[0]))
    b = _Factor(numeric(rhs.to(c.element)), summed[1], batch[1], len(batch[0]) + len(a.places))
    if not _gives_rows(c, a, b):
        a, b = b, a
    pairs = sorted(zip(a.summed, b.summed))
    rows, columns, outer = list(a.places), list(b.places), a.sizes(a.batch)
    if a.batch:
        # Of time and the heads of a group, time is the longer, and attention has it last.
        rows.sort(key=a.x.shape.__getitem__)
    depth, width = math.prod(a.sizes(a.summed)), math.prod(b.sizes(columns))
    x = a.x.transpose(a.batch + rows + [axis for axis, _ in pairs])
    y = b.x.transpose(b.batch + [axis for _, axis in pairs] + columns)
    x, y = x.reshape(outer + (a.sizes(rows) or [1]) + [depth]), y.reshape([*outer, depth, width])
    if c.element == F32 and pairs and (rows or columns):
        product = x @ y
    else:
        y = y.reshape(outer + [1] * max(len(rows), 1) + [depth, width])
        product = (x.reshape((*x.shape, 1)) * y).reduce("sum", [-2])
    places = [*range(len(outer)), *(a.places[axis] for axis in rows), *b.places.values()]
    return untransposed(product.reshape(outer + a.sizes(rows) + b.sizes(columns)), places)


@rule("conv_general_dilated")
def convolution(c: Call, x: Value, weight: Value) -> Value:
    if c["batch_group_count"] != 1:
        raise Unsupported("batch_group_count must be 1")
    given, kernel, wanted = (list(map(int, axes)) for axes in c["dimension_numbers"])
    amounts = [(*ends, step - 1) for ends, step in zip(c["padding"], c["lhs_dilation"])]
    x = surrounded(x.transpose(given), [(0, 0, 0)] * 2 + amounts, c.f.full((), 0, x.element))
    counts, groups = [c.shape[axis] for axis in wanted[2:]], c["feature_group_count"]
    strides, gaps = c.ints("window_strides"), c.ints("rhs_dilation")
    result = correlation(x, weight.transpose(kernel), counts, strides, [0], gaps, groups)
    return untransposed(result, wanted)


def _pool(kind: str, unit: Callable[[Value], float], combine: Callable[..., Value]) -> None:
    @rule(f"reduce_window_{kind}")
    def pool(c: Call, x: Value) -> Value:
        amounts = [(*ends, step - 1) for ends, step in zip(c["padding"], c["base_dilation"])]
        x = x if kind == "sum" else c.signed(x)
        x = surrounded(x, amounts, c.f.full((), unit(x), x.element))
        window, strides = c.ints("window_dimensions"), c.ints("window_strides")
        taps = taps_of(x, c.shape, window, strides, [0], c.ints("window_dilation"))
        result = functools.reduce(combine, taps)
        return result if kind == "sum" else c.signed(result)


# The first of equals gets the gradient.
_pool("max", lambda x: -math.inf if x.element == F32 else -(2**31), lambda a, b: b.apply("max", a))
_pool("min", lambda x: math.inf if x.element == F32 else 2**31 - 1, lambda a, b: b.apply("min", a))
_pool("sum", lambda x: 0, Value.__add__)
