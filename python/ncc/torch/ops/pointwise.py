"""Arithmetic, comparisons and activations.

Where a function has a kink, each rule gives the gradient that PyTorch defines there. `nc.max` and
`nc.min` send a tie to their right operand.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..._ir import F32, I1, I32, Number, Unsupported, Value, where
from ..._ir.arithmetic import (
    ELEMENTARY,
    atan2,
    bitwise,
    ceil,
    equal,
    expm1,
    extreme,
    floor,
    floor_divide,
    fmod,
    has_sign_bit,
    is_infinite,
    is_nan,
    log_sigmoid,
    logaddexp,
    numeric,
    remainder,
    rounded,
    scaled,
    trunc,
    whole_power,
    xor,
)
from .table import LARGEST, Call, Operand, borrow, element_of, rule

borrow("""
    addcdiv addcmul celu deg2rad frac hardshrink hardsigmoid hardswish heaviside isneginf isposinf
    lerp.Scalar lerp.Tensor logit mish rad2deg softshrink threshold
""")


def unary(names: str, function: Callable[[Value], Value]) -> None:
    rule(names)(lambda c, x: function(c.cast(x)))


def binary(names: str, function: Callable[[Value, Value], Value]) -> None:
    rule(names)(lambda c, a, b: function(c.cast(a), c.cast(b)))


# Arithmetic


@rule("add.Tensor add.Scalar")
def add(c: Call, a: Operand, b: Operand, alpha: Number) -> Value:
    return numeric(c.cast(a)) + scaled(numeric(c.cast(b)), alpha)


@rule("sub.Tensor sub.Scalar")
def sub(c: Call, a: Operand, b: Operand, alpha: Number) -> Value:
    return c.cast(a) - scaled(c.cast(b), alpha)


rule("rsub.Tensor rsub.Scalar")(lambda c, a, b, alpha: sub(c, b, a, alpha))
binary("mul.Tensor mul.Scalar", lambda a, b: a & b if a.element == I1 else a * b)
binary("div.Tensor div.Scalar", operator.truediv)
unary("neg", operator.neg)
unary("reciprocal", lambda x: 1 / x)


unary("floor", floor)
unary("ceil", ceil)
unary("trunc", trunc)
unary("round", rounded(lambda x: x.apply("round")))
rule("round.decimals")(lambda c, x, places: (x * 10.0**places).apply("round") / 10.0**places)


binary("fmod.Tensor fmod.Scalar", fmod)
binary("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", remainder)
binary("floor_divide", floor_divide)


@rule("div.Tensor_mode div.Scalar_mode")
def divide(c: Call, a: Operand, b: Operand, mode: str | None) -> Value:
    a, b = c.cast(a), c.cast(b)
    return floor_divide(a, b) if mode == "floor" else trunc(a / b) if mode else a / b


@rule("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(c: Call, base: Operand, exponent: Operand) -> Value:
    x = numeric(c.cast(base))
    if c.element == F32:
        if not isinstance(exponent, Value) and abs(exponent) == 0.5:
            return x.apply("sqrt" if exponent > 0 else "rsqrt")
        return x.apply("pow", c.cast(exponent))
    if isinstance(exponent, Value):
        raise Unsupported("a power of integers needs a number as its exponent")
    return whole_power(x, int(exponent))


# Elementary functions


for _name, _function in ELEMENTARY.items():
    unary(_name, _function)
for _name in ["sigmoid", "abs"]:
    unary(_name, operator.methodcaller("apply", _name))
unary("sign sgn", lambda x: (numeric(x) > 0).to(I32) - (numeric(x) < 0).to(I32))


binary("atan2", atan2)
binary(
    "copysign.Tensor copysign.Scalar", lambda x, y: where(has_sign_bit(y), -1, 1) * x.apply("abs")
)
rule("signbit")(lambda c, x: has_sign_bit(x.to(F32)))


binary("logaddexp", logaddexp)


@rule("xlogy.Tensor xlogy.Scalar_Self xlogy.Scalar_Other")
def xlogy(c: Call, x: Operand, y: Operand) -> Value:
    x, y = c.cast(x), c.cast(y)
    return x * where(equal(x, 0) & (y <= 0), 1, y).apply("log")


# Activations

unary("relu", lambda x: x.apply("max", 0))
unary("silu", lambda x: x * x.apply("sigmoid"))
unary("log_sigmoid", log_sigmoid)
rule("leaky_relu")(lambda c, x, slope: where(x > 0, x, x * slope))
rule("_prelu_kernel")(lambda c, x, slope: where(x > 0, x, x * slope))
rule("hardtanh")(lambda c, x, low, high: x.apply("max", low).apply("min", high))


@rule("gelu")
def gelu(c: Call, x: Value, approximate: str) -> Value:
    if approximate == "tanh":
        return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply("tanh") + 1)
    return x * 0.5 * ((x * math.sqrt(0.5)).apply("erf") + 1)


@rule("softplus")
def softplus(c: Call, x: Value, beta: float, threshold: float) -> Value:
    steep = scaled(x, beta)
    return where(steep > threshold, x, scaled(-log_sigmoid(-steep), 1 / beta))


@rule("elu")
def elu(c: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    below = expm1(scaled(where(x > 0, 0, x), input_scale))
    return where(x > 0, scaled(x, scale), scaled(below, alpha * scale))


@rule("glu")
def glu(c: Call, x: Value, axis: int) -> Value:
    half = x.shape[axis] // 2
    return x.slice(axis, 0, half) * x.slice(axis, half, half).apply("sigmoid")


# Comparing and choosing


def _comparison(predicate: str) -> None:
    @rule(f"{predicate}.Tensor {predicate}.Scalar")
    def compare(c: Call, a: Value, b: Operand) -> Value:
        element = element_of(torch.result_type(c.given(0), c.given(1)))
        if element != F32 and not isinstance(b, Value) and not -(2**31) <= b < 2**31:
            return c.f.full(c.shape, getattr(operator, predicate)(0, b), I1)
        return numeric(a.to(element)).compare(predicate, numeric(c.cast(b, element)))


for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    _comparison(_name)
rule("isnan")(lambda c, x: is_nan(x.to(F32)))
rule("isinf")(lambda c, x: is_infinite(x.to(F32)))
rule("where.self")(lambda c, condition, a, b: where(condition.to(I1), c.cast(a), c.cast(b)))
rule("masked_fill.Scalar masked_fill.Tensor")(lambda c, x, mask, fill: where(mask, c.cast(fill), x))


binary("maximum", lambda a, b: extreme("max", a, b))
binary("fmax", lambda a, b: where(is_nan(numeric(b)) | (numeric(a) >= numeric(b)), a, b))
binary("fmin", lambda a, b: where(is_nan(numeric(b)) | (numeric(a) <= numeric(b)), a, b))
binary("minimum", lambda a, b: extreme("min", a, b))


@functools.cache
def _share_at_bound(op: torch._ops.OpOverload) -> float:
    """How much of the gradient a clamp lets through there. Releases of PyTorch differ."""
    with _disable_current_modes(), torch.inference_mode(False):
        x = torch.zeros((), device="cpu", requires_grad=True)
        bound = x.detach() if op._overloadname == "Tensor" else 0
        return float(torch.autograd.grad(op(x, bound), x)[0])


@rule("clamp clamp.Tensor")
def clamp(c: Call, x: Value, low: Operand | None, high: Operand | None) -> Value:
    x, share = numeric(c.cast(x)), _share_at_bound(c.node.target)
    for kind, bound, widest in [("max", low, -(2**31)), ("min", high, 2**31 - 1)]:
        # Such as the limits of int64, which no i32 passes.
        is_idle = x.element == I32 and isinstance(bound, int) and bound / widest >= 1
        if bound is not None and not is_idle:
            bound = numeric(c.cast(bound))
            a, b = (bound, x) if share else (x, bound)
            x = extreme(kind, a, b) if share == 0.5 else a.apply(kind, b)
    return x


rule("clamp_min clamp_min.Tensor")(lambda c, x, low: clamp(c, x, low, None))
rule("clamp_max clamp_max.Tensor")(lambda c, x, high: clamp(c, x, None, high))


@rule("nan_to_num")
def nan_to_num(c: Call, x: Value, nan: Any, high: Any, low: Any) -> Value:
    if x.element != F32:
        return x
    largest = min(torch.finfo(c.result.dtype).max, LARGEST)
    x = where(is_nan(x), nan or 0, x)
    x = where(equal(x, math.inf), largest if high is None else high, x)
    return where(equal(x, -math.inf), -largest if low is None else low, x)


# Logic and bits


def _logic(name: str, combine: Callable[[Value, Value], Value]) -> None:
    binary(f"logical_{name}", combine)
    names = f"bitwise_{name}.Tensor bitwise_{name}.Scalar"
    binary(names, lambda a, b: bitwise(combine, a, b))


_logic("and", operator.and_)
_logic("or", operator.or_)
_logic("xor", xor)
unary("logical_not", operator.invert)
unary("bitwise_not", lambda x: ~x if x.element == I1 else -1 - x)


def _shifted(how: Callable[[Value, Value], Value]) -> Callable[[Call, Value, int], Value]:
    return lambda c, x, bits: how(x, c.cast(2**bits))


rule("__lshift__.Scalar bitwise_left_shift.Tensor_Scalar")(_shifted(operator.mul))
rule("__rshift__.Scalar bitwise_right_shift.Tensor_Scalar")(_shifted(floor_divide))

# Gradients

rule("detach")(lambda c, x: x.stop_gradient())
