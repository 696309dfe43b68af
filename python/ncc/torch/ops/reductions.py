"""Sums, extremes, scans and sorting."""

import math
import operator
from typing import Any

from ..._ir import F32, I1, I32, Value, where
from ..._ir.arithmetic import equal, is_infinite, is_nan, logaddexp, numeric
from ..._ir.reductions import (
    Axes,
    any_of,
    axes_of,
    count,
    largest,
    mean,
    product_along,
    ranked,
    reverse_order,
    running,
    smallest,
)
from .table import Call, Operand, borrow, rule

borrow("dist trace")


@rule("sum.dim_IntList")
def total(c: Call, x: Value, axes: Axes = None, keep: bool = False, *_: Any) -> Value:
    return numeric(c.cast(x)).reduce("sum", axes_of(x, axes), keep)


rule("sum")(lambda c, x, _: total(c, x))
rule("nansum")(lambda c, x, *rest: total(c, where(is_nan(numeric(x)), 0, x), *rest))
rule("mean")(lambda c, x, _: mean(c.cast(x)))
rule("mean.dim")(lambda c, x, axes, keep, _: mean(c.cast(x), axes, keep))
rule("count_nonzero.dim_IntList")(lambda c, x, axes: total(c, x.to(I1), axes))
rule("count_nonzero")(lambda c, x, axis: total(c, x.to(I1), axis))


rule("max amax")(lambda c, *arguments: largest(*arguments))
rule("min amin")(lambda c, *arguments: smallest(*arguments))
rule("aminmax")(lambda c, *arguments: (smallest(*arguments), largest(*arguments)))
rule("any any.dim any.dims")(lambda c, *arguments: any_of(*arguments))
rule("all all.dim all.dims")(lambda c, x, *rest: ~any_of(~x.to(I1), *rest))


def guarded_root(x: Value, degree: float = 2) -> Value:
    """With the gradient that PyTorch gives a norm at 0, which is 0."""
    safe = where(equal(x, 0), 1, x)
    return where(
        equal(x, 0), 0, safe.apply("sqrt") if degree == 2 else safe.apply("pow", 1 / degree)
    )


@rule("linalg_vector_norm")
def vector_norm(c: Call, x: Value, order: float, axes: Axes, keep: bool, *_: Any) -> Value:
    if order == 0:
        return total(c, x.to(I1), axes, keep)
    if order == 1:
        return total(c, x.apply("abs"), axes, keep)
    if math.isinf(order):
        return (largest if order > 0 else smallest)(x.apply("abs"), axes, keep)
    if order == 2:
        return guarded_root(total(c, x * x, axes, keep))
    powers = where(equal(x, 0), 1, x).apply("abs").apply("pow", order)
    powers = where(equal(x, 0), 0 if order > 0 else math.inf, powers)
    return guarded_root(total(c, powers, axes, keep), order)


@rule("norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype")
def norm(c: Call, x: Value, order: Any, axes: Axes = None, keep: bool = False, *_: Any) -> Value:
    return vector_norm(c, x, 2 if order is None else order, axes, keep)


@rule("cdist")
def cdist(c: Call, a: Value, b: Value, order: float, _: Any) -> Value:
    gaps = a.reshape((*a.shape[:-1], 1, -1)) - b.reshape((*b.shape[:-2], 1, *b.shape[-2:]))
    return vector_norm(c, gaps, order, -1, False)


@rule("var.correction")
def variance(c: Call, x: Value, axes: Axes, correction: float | None, keep: bool) -> Value:
    axes = axes_of(x, axes)
    centred = x - mean(x, axes, True)
    freedom = count(x, axes, keep)
    if correction != 0:
        freedom = (freedom - (1 if correction is None else correction)).apply("max", 0)
    return (centred * centred).reduce("sum", axes, keep) / freedom


rule("std.correction")(lambda c, *arguments: guarded_root(variance(c, *arguments)))


@rule("var_mean.correction")
def var_mean(c: Call, x: Value, axes: Axes, correction: Any, keep: bool) -> tuple[Value, Value]:
    return variance(c, x, axes, correction, keep), mean(x, axes, keep)


@rule("std_mean.correction")
def std_mean(c: Call, *arguments: Any) -> tuple[Value, Value]:
    spread, centre = var_mean(c, *arguments)
    return guarded_root(spread), centre


@rule("logsumexp")
def logsumexp(c: Call, x: Value, axes: Axes, keep: bool) -> Value:
    x = c.cast(x)
    top = largest(x, axes, True).stop_gradient()
    top = where(is_infinite(top), 0, top)
    return (total(c, (x - top).apply("exp"), axes, True).apply("log") + top).reshape(c.shape)


# Scans and products

rule("cumsum")(lambda c, x, axis, _: numeric(c.cast(x)).cumsum(axis) if x.rank else x)


rule("cumprod")(lambda c, x, axis, *_: running(numeric(c.cast(x)), axis, operator.mul, 1))
rule("logcumsumexp")(lambda c, x, axis: running(c.cast(x), axis, logaddexp, -math.inf))


def _running_extreme(x: Value, axis: int, predicate: str) -> tuple[Value, Value]:
    """Of equals the last counts, and a NaN stays."""
    if not x.rank:
        return x, x.function.full((), 0, I32)
    places, keys = x.function.iota(x.shape, axis), numeric(x).stop_gradient()
    for bit in range((x.shape[axis] - 1).bit_length()):
        earlier = places.take(x.function.iota(x.shape, axis) - 2**bit, axis)
        own = keys.take(places, axis)
        places = where(
            is_nan(own) | own.compare(predicate, keys.take(earlier, axis)), places, earlier
        )
    return x.take(places, axis), places


rule("cummax")(lambda c, x, axis: _running_extreme(x, axis, "ge"))
rule("cummin")(lambda c, x, axis: _running_extreme(x, axis, "le"))


@rule("prod.dim_int")
def prod(c: Call, x: Value, axis: int, *_: Any) -> Value:
    return product_along(numeric(c.cast(x)), axis).reshape(c.shape)


rule("prod")(lambda c, x, _: prod(c, x.reshape([-1]), 0))

# Order


rule("topk")(lambda c, x, k, axis, descending, _: ranked(x, k, axis, descending))


@rule("sort")
def sort(c: Call, x: Value, axis: int, descending: bool) -> tuple[Value, Value]:
    return ranked(x, x.shape[axis] if x.rank else 1, axis, descending)


rule("sort.stable")(lambda c, x, stable, axis, descending: sort(c, x, axis, descending))


def _extreme(c: Call, x: Value, axis: int | None, is_max: bool) -> tuple[Value, Value]:
    """A NaN counts as the largest and as the smallest."""
    rows = x.reshape([-1]) if axis is None or not x.rank else x.move_axis(axis, -1)
    index = (numeric(rows) if is_max else reverse_order(rows)).stop_gradient().topk(1)
    return rows.take(index, -1).reshape(c.shape), index.reshape(c.shape)


rule("max.dim")(lambda c, x, axis, _: _extreme(c, x, axis, True))
rule("min.dim")(lambda c, x, axis, _: _extreme(c, x, axis, False))
rule("argmax")(lambda c, x, axis, _: _extreme(c, x, axis, True)[1])
rule("argmin")(lambda c, x, axis, _: _extreme(c, x, axis, False)[1])


@rule("kthvalue")
def kthvalue(c: Call, x: Value, k: int, axis: int, keep: bool) -> list[Value]:
    firsts = ranked(x, k, axis, False)
    return [(each.slice(axis, k - 1, 1) if x.rank else each).reshape(c.shape) for each in firsts]


@rule("histc")
def histc(c: Call, x: Value, bins: int, low: float, high: float) -> Value:
    x = x.reshape([-1]).to(F32).stop_gradient()
    first, last = c.cast(low, F32), c.cast(high, F32)
    if low == high:
        first, last = smallest(x), largest(x)
        margin = equal(first, last).to(F32)
        first, last = first - margin, last + margin
    # The last bin holds `high` too, since ids are clamped.
    ids = ((x - first) * bins / (last - first)).to(I32)
    return c.f.full([bins], 0, F32).scatter_add(ids, ((x >= first) & (x <= last)).to(F32))


def _places(c: Call, edges: Value, x: Operand, right: bool) -> Value:
    """How many edges lie before each element."""
    x = c.cast(x, F32 if isinstance(x, float) else x.element if isinstance(x, Value) else I32)
    element = F32 if F32 in (x.element, edges.element) else I32
    x = x.to(element).reshape((*x.shape, 1))
    if edges.rank > 1:
        edges = edges.reshape((*edges.shape[:-1], 1, -1))
    after = edges.to(element).compare("gt" if right else "ge", x)
    return (~after).to(I32).reduce("sum", [-1])


rule("bucketize.Tensor")(lambda c, x, edges, _, right: _places(c, edges, x, right))


@rule("searchsorted.Tensor")
def searchsorted(
    c: Call, edges: Value, x: Value, _: bool, right: bool, side: Any, *__: Any
) -> Value:
    return _places(c, edges, x, right or side == "right")


@rule("isin.Tensor_Tensor")
def isin(c: Call, x: Value, members: Value, unique: bool, invert: bool) -> Value:
    element = F32 if F32 in (x.element, members.element) else I32
    found = any_of(
        equal(x.to(element).reshape((*x.shape, 1)), members.to(element).reshape([-1])), -1
    )
    return ~found if invert else found
