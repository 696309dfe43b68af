"""Decides which tensors that are not parameters stand in the model file, and writes those."""

from typing import NamedTuple

import torch

from .._ir import Function, Value, where
from .graph import constant, type_of

#: Larger tensors with no structure become frozen parameters, which keeps the text short.
MAX_CONSTANT_ELEMENTS = 1024


class _Band(NamedTuple):
    """One value where `low <= row - column <= high`, and another elsewhere: a mask."""

    low: int
    high: int
    inside: float
    outside: float


def _band_of(tensor: torch.Tensor) -> _Band | None:
    if tensor.dim() < 2 or tensor.is_complex():
        return None
    matrices = tensor.reshape(-1, *tensor.shape[-2:])
    first = matrices[0]
    diagonals = torch.cat([first[0].flip(0), first[1:, 0]])
    values, counts = (each.tolist() for each in diagonals.unique_consecutive(return_counts=True))
    if len(values) < 2 or values[2:] not in ([], values[:1]) or min(first.shape) == 1:
        return None
    if not torch.equal(first[1:, 1:], first[:-1, :-1]) or not (matrices == first).all():
        return None
    low = counts[0] - first.shape[1] + 1
    return _Band(low, low + counts[1] - 1, values[1], values[0])


def _counts_up(tensor: torch.Tensor) -> bool:
    return tensor.dim() > 0 and bool((tensor == torch.arange(tensor.shape[-1])).all())


def _is_splat(tensor: torch.Tensor) -> bool:
    return bool((tensor == tensor.flatten()[0]).all())


def stands_in_text(tensor: torch.Tensor) -> bool:
    """Masks and positions must, or the compiler could not turn them into ranges."""
    tensor = tensor.detach().cpu()
    if tensor.numel() <= MAX_CONSTANT_ELEMENTS:
        return True
    return _is_splat(tensor) or _counts_up(tensor) or _band_of(tensor) is not None


def write(function: Function, tensor: torch.Tensor) -> Value:
    tensor = tensor.detach().cpu()
    shape, element = type_of(tensor)
    if tensor.numel() > 1 and not tensor.is_complex():
        if band := _band_of(tensor):
            distance = function.iota(shape[-2:], 0) - function.iota(shape[-2:], 1)
            inside = distance >= band.low
            if band.high < shape[-2] - 1:
                inside &= distance <= band.high
            on, off = (function.full(shape[-2:], each, element) for each in band[2:])
            return where(inside, on, off).broadcast(shape)
        if _counts_up(tensor):
            return function.iota(shape, -1).to(element)
    return constant(function, tensor)
