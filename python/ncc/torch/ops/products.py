"""Matmuls, and the convolutions and pools that are made of slices and matmuls."""

import math
from collections.abc import Sequence
from typing import Any

from ..._ir import F32, I32, Number, Unsupported, Value, broadcast_shapes, concat, where
from ..._ir.arithmetic import scaled
from ..._ir.reductions import mean
from ..._ir.views import padded, picked, spread, stacked
from ..._ir.windows import correlation, per_axis, taps_of
from .shapes import flip
from .table import Call, borrow, rule

borrow("addr linalg_cross")


def product(a: Value, b: Value) -> Value:
    """As `torch.matmul`."""
    if b.rank == 1:
        result = product(a, b.reshape([-1, 1]))
        return result.reshape(result.shape[:-1])
    if a.rank == 1:
        result = product(a.reshape([1, -1]), b)
        return result.reshape(result.shape[:-2] + result.shape[-1:])
    if b.rank > 2:
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
    if a.element == F32:
        return a @ b
    columns = b.reshape((*b.shape[:-2], 1, *b.shape[-2:]))
    return (a.reshape((*a.shape, 1)) * columns).reduce("sum", [-2])


rule("matmul mm bmm mv dot")(lambda c, a, b: product(a, b))


@rule("linear")
def linear(c: Call, x: Value, weight: Value, bias: Value | None) -> Value:
    result = product(x, weight.move_axis(0, -1))
    return result + bias if bias else result


@rule("addmm addmv baddbmm")
def addmm(c: Call, bias: Value, a: Value, b: Value, beta: Number, alpha: Number) -> Value:
    result = scaled(product(a, b), alpha)
    return result + scaled(bias, beta) if beta else result


@rule("linalg_solve_triangular")
def solve_triangular(c: Call, a: Value, b: Value, upper: bool, left: bool, unit: bool) -> Value:
    """By substitution, in halves."""
    if not left:
        turned = solve_triangular(
            c, a.move_axis(-1, -2), b.move_axis(-1, -2), not upper, True, unit
        )
        return turned.move_axis(-1, -2)
    size = a.shape[-1]
    if size == 1:
        return b.broadcast(broadcast_shapes(a.shape, b.shape)) if unit else b / a
    halves = [(0, size // 2), (size // 2, size - size // 2)]
    first, second = halves[::-1] if upper else halves
    x = solve_triangular(
        c, a.slice(-2, *first).slice(-1, *first), b.slice(-2, *first), upper, True, unit
    )
    rest = b.slice(-2, *second) - product(a.slice(-2, *second).slice(-1, *first), x)
    y = solve_triangular(c, a.slice(-2, *second).slice(-1, *second), rest, upper, True, unit)
    return concat([y, x] if upper else [x, y], -2)


@rule("_grouped_mm transformers.grouped_mm_fallback")
def grouped_mm(
    c: Call, x: Value, weights: Value, ends: Value | None, bias: Any = None, *_: Any
) -> Value:
    """Rows up to `ends[i]` meet `weights[i]`.

    Each group is filled up to whole blocks of the mean group's size. Twice as many blocks as
    groups always suffice, so this takes twice the products, however the rows are dealt.
    """
    if bias is not None or weights.rank != 3 or (ends is not None and x.rank != 2):
        raise Unsupported("only rows can be grouped, and without a bias")
    if ends is None:
        return x @ weights
    rows, groups = x.shape[0], weights.shape[0]
    block = -(-rows // groups)

    def group_of(places: Value, limits: Value) -> Value:
        return (limits <= places.reshape([-1, 1])).to(I32).reduce("sum", [1])

    starts = padded(ends, 0, 1, -1)
    blocks = (ends - starts + (block - 1)) / block
    block_ends = blocks.cumsum(0)
    # How far each group's rows move.
    moves = (block_ends - blocks) * block - starts
    owners = group_of(c.f.iota([2 * groups]), block_ends)
    slots = c.f.iota([2 * groups, 1]) * block + c.f.iota([block])
    sources = slots - moves.gather(owners).reshape([-1, 1])
    results = (x.gather(sources) @ weights.gather(owners)).reshape([-1, weights.shape[2]])
    places = c.f.iota([rows])
    group = group_of(places, ends)
    return where((group < groups).reshape([-1, 1]), results.gather(places + moves.gather(group)), 0)


# Windows


@rule("convolution")
def convolution(
    c: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    (_, channels, *counts), window = c.shape, weight.shape[2:]
    rank = len(window)
    if transposed:
        for axis, step in enumerate(per_axis(stride, rank), 2):
            x = spread(x, axis, step)
        settings = zip(window, per_axis(dilation, rank), per_axis(padding, rank))
        stride, padding = [1], [(size - 1) * gap - margin for size, gap, margin in settings]
        weight = flip(c, weight, range(2, weight.rank))
        weight = weight.reshape([groups, -1, channels // groups, math.prod(window)])
        weight = weight.transpose([0, 2, 1, 3])
    weight = weight.reshape([channels, -1, *window])
    result = correlation(x, weight, counts, stride, padding, dilation, groups)
    return result + bias.broadcast(c.shape, [1]) if bias else result


@rule("im2col")
def im2col(c: Call, x: Value, window: Any, dilation: Any, padding: Any, stride: Any) -> Value:
    settings = zip(x.shape[-2:], *(per_axis(s, 2) for s in (window, dilation, padding, stride)))
    counts = [
        (n + 2 * pad - gap * (size - 1) - 1) // step + 1 for n, size, gap, pad, step in settings
    ]
    return stacked(taps_of(x, counts, window, stride, padding, dilation), x.rank - 2).reshape(
        c.shape
    )


def _pools(rank: int) -> None:
    @rule(f"max_pool{rank}d")
    def max_pool(
        c: Call, x: Value, window: Any, stride: Any, padding: Any, gaps: Any, _: bool
    ) -> Value:
        lowest = -math.inf if x.element == F32 else -(2**31)
        result, *taps = taps_of(x, c.shape[-rank:], window, stride or window, padding, gaps, lowest)
        for tap in taps:
            # The first of equals gets the gradient.
            result = tap.apply("max", result)
        return result

    @rule(f"avg_pool{rank}d")
    def avg_pool(
        c: Call,
        x: Value,
        window: Any,
        stride: Any,
        padding: Any,
        _: bool,
        with_pad: bool,
        by: Any = None,
    ) -> Value:
        def sums(x: Value, padding: Sequence[int]) -> Value:
            first, *taps = taps_of(x, c.shape[-rank:], window, stride or window, padding, [1])
            return sum(taps, first)

        sizes = [n + 2 * pad * with_pad for n, pad in zip(x.shape[-rank:], per_axis(padding, rank))]
        return sums(x, padding) / (
            by or sums(c.f.full(sizes, 1, x.element), [0] if with_pad else padding)
        )

    @rule(f"adaptive_avg_pool{rank}d")
    def adaptive_avg_pool(c: Call, x: Value, *_: Any) -> Value:
        for axis in range(x.rank - rank, x.rank):
            size, count = x.shape[axis], c.shape[axis]
            spans = [(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
            x = concat([mean(x.slice(axis, a, b - a), axis, True) for a, b in spans], axis)
        return x

    @rule(f"upsample_nearest{rank}d")
    def upsample_nearest(c: Call, x: Value, sizes: Sequence[int], *scales: float | None) -> Value:
        for axis, (size, scale) in enumerate(zip(sizes, scales), 2):
            if size != x.shape[axis]:
                step = 1 / scale if scale and size != 2 * x.shape[axis] else x.shape[axis] / size
                x = picked(x, axis, (c.f.iota([size], 0, F32) * step).to(I32))
        return x


for _rank in (1, 2, 3):
    _pools(_rank)
