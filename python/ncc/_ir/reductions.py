"""Means, extremes, products, scans and sorting."""

from collections.abc import Callable, Sequence

from .arithmetic import equal, numeric
from .text import F32, I1, I32
from .values import Number, Value, concat, where
from .views import flipped, padded

Axes = Sequence[int] | int | None


def axes_of(x: Value, axes: Axes) -> list[int]:
    """No axis means all."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.rank)
    return [x.axis(axis) for axis in listed] if x.rank else []


def count(x: Value, axes: Sequence[int], keep: bool) -> Value:
    # The last axis of several is not the batch, and norms are raised only with a constant.
    if x.rank > 1 and list(axes) == [x.rank - 1]:
        return x.function.full((), x.shape[-1], F32)
    return x.count(axes, keep) if axes else x.function.full((), 1, F32)


def mean(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    axes = axes_of(x, axes)
    return x.reduce("sum", axes, keep) / count(x, axes, keep)


def reverse_order(x: Value) -> Value:
    """The smallest integer has no negation."""
    return -x if x.element == F32 else -1 - numeric(x)


def largest(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return numeric(x).reduce("max", axes_of(x, axes), keep)


def smallest(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return reverse_order(largest(reverse_order(x), axes, keep))


def any_of(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return x.to(I1) if axes == [] else largest(x.to(I1), axes, keep).to(I1)


def ranked(x: Value, k: int, axis: int, descending: bool) -> tuple[Value, Value]:
    """The first `k` in sorted order, and their indices. NaN is largest, and equals stay in order."""
    if not x.rank:
        return x, x.function.full((), 0, I32)
    rows = x.move_axis(axis, -1)
    keys, size = numeric(rows).stop_gradient(), x.shape[axis]
    if descending or x.element != F32:
        indices = (keys if descending else reverse_order(keys)).topk(k)
    else:
        # Negating would leave NaN in front.
        indices = size - 1 - flipped(flipped(keys, -1).topk(size), -1).slice(-1, 0, k)
    return rows.take(indices, -1).move_axis(-1, axis), indices.move_axis(-1, axis)


def last_writers(ids: Value, axis: int, size: int) -> Value:
    """For each of `size` places, the last position along the axis that names it, or else -1."""
    lined = ids.move_axis(axis, -1)
    # Equal ids stay in order, so the last of each run has come last.
    order = lined.topk(lined.shape[-1])
    lined = lined.take(order, -1)
    marks = where(equal(lined, padded(lined, -1, -1, 1, -1)), 0, order + 1)
    unwritten = ids.function.full(lined.shape_with(-1, size), -1, I32)
    return unwritten.scatter(lined, marks, -1).move_axis(-1, axis)


def product_along(x: Value, axis: int) -> Value:
    """By halves, which keeps the gradient right at zeros. The axis stays, with a size of 1."""
    while x.rank and (size := x.shape[axis]) > 1:
        half = size // 2
        pairs = x.slice(axis, 0, half) * x.slice(axis, half, half)
        x = concat([pairs, x.slice(axis, 2 * half, size % 2)], axis)
    return x


def running(x: Value, axis: int, combine: Callable[[Value, Value], Value], unit: Number) -> Value:
    """Each element combined with all before it, by doubling the distance."""
    for bit in range((x.shape[axis] - 1).bit_length() if x.rank else 0):
        x = combine(x, padded(x, axis, 2**bit, -(2**bit), unit))
    return x
