"""Decides which tensors that are not parameters stand in the model file, and writes those."""

from typing import Any, NamedTuple

import numpy as np

from .functions import Function
from .text import Element
from .values import Value, where

Array = np.ndarray[Any, Any]

#: Larger tensors with no structure become frozen parameters, which keeps the text short.
MAX_CONSTANT_ELEMENTS = 1024


class _Band(NamedTuple):
    """One value where `low <= row - column <= high`, and another elsewhere: a mask."""

    low: int
    high: int
    inside: float
    outside: float


def _band_of(array: Array) -> _Band | None:
    if array.ndim < 2 or min(array.shape[-2:]) < 2 or not array.size:
        return None
    matrices = array.reshape(-1, *array.shape[-2:])
    first = matrices[0]
    diagonals = np.concatenate([first[0, ::-1], first[1:, 0]])
    starts = np.flatnonzero(diagonals[1:] != diagonals[:-1]) + 1
    values = diagonals[[0, *starts]].tolist()
    if len(values) < 2 or values[2:] not in ([], values[:1]):
        return None
    if not np.array_equal(first[1:, 1:], first[:-1, :-1]) or not (matrices == first).all():
        return None
    low, end = ([*starts.tolist(), len(diagonals)][at] - first.shape[1] + 1 for at in (0, 1))
    return _Band(low, end - 1, values[1], values[0])


def _counts_up(array: Array) -> bool:
    return array.ndim > 0 and array.size > 1 and bool((array == np.arange(array.shape[-1])).all())


def stands_in_text(array: Array) -> bool:
    """Masks and positions must, or the compiler could not turn them into ranges."""
    if array.size <= MAX_CONSTANT_ELEMENTS:
        return True
    return bool((array == array.flat[0]).all()) or _counts_up(array) or _band_of(array) is not None


def write(function: Function, array: Array, element: Element) -> Value:
    shape = array.shape
    if band := _band_of(array):
        distance = function.iota(shape[-2:], 0) - function.iota(shape[-2:], 1)
        inside = distance >= band.low
        if band.high < shape[-2] - 1:
            inside &= distance <= band.high
        on, off = (function.full(shape[-2:], each, element) for each in band[2:])
        return where(inside, on, off).broadcast(shape)
    if _counts_up(array):
        return function.iota(shape, -1).to(element)
    return function.constant(array, element)
