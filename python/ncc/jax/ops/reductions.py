"""Sums, extremes, scans and sorting."""

import math
import operator
from collections.abc import Callable

from ..._ir import I1, I32, Unsupported, Value, concat
from ..._ir.arithmetic import extreme, logaddexp, numeric
from ..._ir.reductions import (
    any_of,
    largest,
    product_along,
    ranked,
    reverse_order,
    running,
    smallest,
)
from ..._ir.views import flipped, picked, strided
from .table import Call, rule


def _reduction(name: str, function: Callable[[Call, Value, list[int]], Value]) -> None:
    rule(name)(lambda c, x: function(c, x, c.ints("axes")) if c["axes"] else x)


def _truths(x: Value) -> Value:
    if x.element != I1:
        raise Unsupported("it takes only booleans")
    return x


def _product(c: Call, x: Value, axes: list[int]) -> Value:
    for axis in axes:
        x = product_along(x, axis)
    return x.reshape(c.shape)


_reduction("reduce_sum", lambda c, x, axes: x.reduce("sum", axes))
_reduction("reduce_max", lambda c, x, axes: c.signed(largest(c.signed(x), axes)))
_reduction("reduce_min", lambda c, x, axes: c.signed(smallest(c.signed(x), axes)))
_reduction("reduce_or", lambda c, x, axes: any_of(_truths(x), axes))
_reduction("reduce_and", lambda c, x, axes: ~any_of(~_truths(x), axes))
_reduction("reduce_prod", _product)

# Scans


def _scan(name: str, function: Callable[[Call, Value, int], Value]) -> None:
    @rule(name)
    def scan(c: Call, x: Value) -> Value:
        axis = int(c["axis"])
        if c["reverse"]:
            return flipped(function(c, flipped(x, axis), axis), axis)
        return function(c, x, axis)


def _running_extreme(kind: str, x: Value, axis: int) -> Value:
    """In pairs, as JAX differentiates it, so that ties get the same shares."""
    size = x.shape[axis]
    if size == 1:
        return x
    evens, odds = strided(x, axis, 0, (size + 1) // 2, 2), strided(x, axis, 1, size // 2, 2)
    odds = _running_extreme(kind, extreme(kind, evens.slice(axis, 0, size // 2), odds), axis)
    parts = [evens.slice(axis, 0, 1), odds]
    if later := (size - 1) // 2:
        parts.append(extreme(kind, odds.slice(axis, 0, later), evens.slice(axis, 1, later)))
    order = [0] + [(at + 1) // 2 if at % 2 else size // 2 + at // 2 for at in range(1, size)]
    return picked(concat(parts, axis), axis, x.function.constant(order, I32))


_scan("cumsum", lambda c, x, axis: x.cumsum(axis))
_scan("cumprod", lambda c, x, axis: running(x, axis, operator.mul, 1))
_scan("cumlogsumexp", lambda c, x, axis: running(x, axis, logaddexp, -math.inf))
_scan("cummax", lambda c, x, axis: c.signed(_running_extreme("max", c.signed(x), axis)))
_scan("cummin", lambda c, x, axis: c.signed(_running_extreme("min", c.signed(x), axis)))

# Order


def _first(c: Call, keys: Value) -> Value:
    return keys.stop_gradient().move_axis(c.ints("axes")[0], -1).topk(1).reshape(c.shape)


rule("argmax")(lambda c, x: _first(c, c.signed(numeric(x))))
rule("argmin")(lambda c, x: _first(c, reverse_order(c.signed(x))))


@rule("top_k")
def top_k(c: Call, x: Value) -> list[Value]:
    values, indices = ranked(c.signed(x), int(c["k"]), int(c.eqn.params.get("axis", -1)), True)
    return [c.signed(values), indices]


@rule("sort")
def sort(c: Call, *operands: Value) -> list[Value]:
    """By the last key first, since each sort is stable."""
    axis, results = int(c["dimension"]), list(operands)
    for place in reversed(range(c["num_keys"])):
        keys = c.signed(results[place], place)
        _, order = ranked(keys, keys.shape[axis], axis, False)
        results = [x.take(order, axis) for x in results]
    return results
