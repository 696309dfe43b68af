"""Sliding windows as slices, for convolutions and pools."""

import itertools
import math
from collections.abc import Sequence

from .values import Number, Value
from .views import padded, stacked, strided


def per_axis(setting: Sequence[int], rank: int) -> list[int]:
    return list(setting) * rank if len(setting) == 1 else list(setting)


def taps_of(
    x: Value,
    counts: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    before: Sequence[int],
    dilation: Sequence[int],
    fill: Number = 0,
) -> list[Value]:
    """For each place in a window over the last axes, the element there of every window."""
    rank = len(counts)
    settings = zip(counts, *(per_axis(s, rank) for s in (window, stride, before, dilation)))
    taps = [x]
    for axis, (count, size, step, margin, gap) in enumerate(settings, x.rank - rank):
        after = (count - 1) * step + (size - 1) * gap + 1 - margin - x.shape[axis]
        wholes = [padded(tap, axis, margin, max(after, 0), fill) for tap in taps]
        places = itertools.product(wholes, range(size))
        taps = [strided(whole, axis, place * gap, count, step) for whole, place in places]
    return taps


def _patches(x: Value, counts: Sequence[int], window: Sequence[int]) -> Value:
    """Windows that tile `x` are a view of it: `[batch, channel, window..., counts...]`."""
    for axis, (count, size) in enumerate(zip(counts, window), 2):
        x = x.slice(axis, 0, count * size)
    x = x.reshape([*x.shape[:2], *itertools.chain(*zip(counts, window))])
    return x.transpose([0, 1, *range(3, x.rank, 2), *range(2, x.rank, 2)])


def correlation(
    x: Value,
    weight: Value,
    counts: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Value:
    """`[batch, in, places...]` and `[out, in / groups, window...]` give `[batch, out, counts...]`."""
    batch, (channels, _, *window), rank = x.shape[0], weight.shape, len(counts)
    if list(window) == per_axis(stride, rank) and not any(padding) and set(dilation) == {1}:
        columns = _patches(x, counts, window)
    else:
        taps = taps_of(x, counts, window, stride, padding, dilation)
        if groups == channels == x.shape[1]:
            weight = weight.reshape([channels, -1])
            shape = [channels, *[1] * rank]
            terms = [tap * weight.slice(1, at, 1).reshape(shape) for at, tap in enumerate(taps)]
            return sum(terms[1:], terms[0])
        columns = stacked(taps, 2)
    columns = columns.reshape([batch, groups, -1, math.prod(counts)]).transpose([1, 0, 3, 2])
    weight = weight.reshape([groups, channels // groups, -1]).transpose([0, 2, 1])
    if groups == 1:
        result = (columns.reshape(columns.shape[1:]) @ weight.reshape(weight.shape[1:])).move_axis(
            2, 1
        )
    else:
        result = (columns @ weight).transpose([1, 0, 3, 2])
    return result.reshape([batch, channels, *counts])
