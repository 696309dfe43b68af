"""New tensors: constants, ranges and random numbers."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..._ir import F32, Number, Shape, Value, where
from ..._ir.arithmetic import equal, scaled
from .table import Call, Operand, constant, decomposition, rule


def _filled(c: Call, number: Operand) -> Value:
    return c.cast(number).broadcast(c.shape)


rule("full fill.Scalar fill.Tensor")(lambda c, size, number, *_: _filled(c, number))
rule("scalar_tensor")(lambda c, number, *_: _filled(c, number))
rule("ones")(lambda c, *_: _filled(c, 1))
rule("zeros empty.memory_format empty_strided empty_permuted")(lambda c, *_: _filled(c, 0))
rule("eye eye.m")(lambda c, *_: equal(c.f.iota(c.shape, 0), c.f.iota(c.shape, 1)))


# These read no element of `x`, which as rules they would keep alive.
@decomposition("full_like")
def full_like(x: torch.Tensor, number: Number, dtype: Any = None, *_: Any) -> torch.Tensor:
    return torch.full(x.shape, number, dtype=dtype or x.dtype, device=x.device)


@decomposition("new_full")
def new_full(x: torch.Tensor, size: Shape, number: Number, dtype: Any, *_: Any) -> torch.Tensor:
    return torch.full(size, number, dtype=dtype or x.dtype, device=x.device)


decomposition("zero zeros_like empty_like")(lambda x, *rest: full_like(x, 0, *rest))
decomposition("ones_like")(lambda x, *rest: full_like(x, 1, *rest))
decomposition("new_zeros new_empty")(lambda x, size, *rest: new_full(x, size, 0, *rest))
decomposition("new_ones")(lambda x, size, *rest: new_full(x, size, 1, *rest))


@rule("arange.start_step")
def arange(c: Call, start: Number, end: Number, step: Number, *_: Any) -> Value:
    if c.element != F32:
        # Refuses a last element that does not fit.
        c.cast(start + (c.shape[0] - 1) * step)
    steps = scaled(c.f.iota(c.shape, 0, c.element), step)
    return steps + start if start else steps


rule("arange")(lambda c, end, *_: arange(c, 0, end, 1))
rule("arange.start")(lambda c, start, end, *_: arange(c, start, end, 1))


@rule("linspace")
def linspace(c: Call, start: Number, end: Number, steps: int, *_: Any) -> Value:
    if c.element != F32:
        with _disable_current_modes():
            return constant(c.f, torch.linspace(start, end, steps, dtype=c.result.dtype))
    step = (end - start) / max(steps - 1, 1)
    place = c.f.iota(c.shape, 0, F32)
    # Each half counts from its own end, so that both ends are exact.
    return where(place < max(steps // 2, 1), place * step + start, end - (steps - 1 - place) * step)


@rule("tril_indices triu_indices")
def triangle_indices(c: Call, rows: int, columns: int, offset: int, *_: Any) -> Value:
    with _disable_current_modes():
        return constant(c.f, c.node.target(rows, columns, offset))  # type: ignore[operator]


# Random numbers. They have PyTorch's distributions, and are not its numbers.


def _normal(c: Call) -> Value:
    radius = (c.uniform(c.shape).apply("log") * -2).apply("sqrt")
    return radius * (c.uniform(c.shape) * (2 * math.pi)).apply("cos")


def _integers(c: Call, low: int, high: int) -> Value:
    # One draw has 23 bits.
    upper, lower = ((c.uniform(c.shape) * 2**bits).to("i32") for bits in (16, 15))
    bits, span = upper * 2**15 + lower, c.cast(high - low, "i32")
    return bits - bits / span * span + low


def dropped(c: Call, x: Value, rate: float) -> Value:
    return where(c.uniform(x.shape) > rate, x / (1 - rate), 0) if rate < 1 else x * 0


rule("rand rand_like", random=True)(lambda c, *_: c.uniform(c.shape))
rule("randn randn_like", random=True)(lambda c, *_: _normal(c))
rule("randint randint_like", random=True)(
    lambda c, a, b, *_: _integers(c, 0, a if isinstance(a, int) else b)
)
rule("randint.low", random=True)(lambda c, low, high, *_: _integers(c, low, high))
rule("randperm", random=True)(lambda c, *_: c.uniform(c.shape).topk(c.shape[0]))
rule("uniform", random=True)(lambda c, x, low, high, _: c.uniform(c.shape) * (high - low) + low)
rule("normal_functional", random=True)(lambda c, x, mean, std, _: _normal(c) * std + mean)
rule("exponential", random=True)(lambda c, x, rate, _: c.uniform(c.shape).apply("log") / -rate)
rule("bernoulli", random=True)(lambda c, p, _: c.uniform(c.shape) < p)
rule("bernoulli.p bernoulli.Tensor", random=True)(lambda c, x, p, _: c.uniform(c.shape) < p)
rule("ncc.dropout", random=True)(dropped)


@decomposition("dropout")
def dropout(x: torch.Tensor, rate: float, train: bool) -> torch.Tensor:
    return torch.ops.ncc.dropout(x, rate) if train and rate else x
