"""Arithmetic, comparisons and activations.

Where a function has a kink, each rule gives the gradient that PyTorch defines there. `nc.max` and
`nc.min` send a tie to their right operand. A branch that `where` drops is first given a harmless
input, since 0 times its infinite derivative would be NaN.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ..._ir import F32, I1, I32, Number, Unsupported, Value, where
from .table import LARGEST, Call, Operand, borrow, element_of, rule

borrow("""
    addcdiv addcmul celu deg2rad frac hardshrink hardsigmoid hardswish heaviside isneginf isposinf
    lerp.Scalar lerp.Tensor logit mish rad2deg softshrink threshold
""")


def unary(names: str, function: Callable[[Value], Value]) -> None:
    rule(names)(lambda c, x: function(c.cast(x)))


def binary(names: str, function: Callable[[Value, Value], Value]) -> None:
    rule(names)(lambda c, a, b: function(c.cast(a), c.cast(b)))


def equal(a: Value, b: Operand) -> Value:
    return a.compare("eq", b)


def is_nan(x: Value) -> Value:
    return x.compare("ne", x)


def is_infinite(x: Value) -> Value:
    return equal(x.apply("abs"), math.inf)


def numeric(x: Value) -> Value:
    return x.to(I32) if x.element == I1 else x


def scaled(x: Value, factor: Number) -> Value:
    return x if factor == 1 else x * factor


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


def rounded(how: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: how(x) if x.element == F32 else x


floor = rounded(lambda x: x.apply("floor"))
ceil = rounded(lambda x: -floor(-x))
trunc = rounded(lambda x: where(x < 0, ceil(x), floor(x)))
unary("floor", floor)
unary("ceil", ceil)
unary("trunc", trunc)
unary("round", rounded(lambda x: x.apply("round")))
rule("round.decimals")(lambda c, x, places: (x * 10.0**places).apply("round") / 10.0**places)


def fmod(a: Value, b: Value) -> Value:
    return a - trunc(a / b) * (where(is_infinite(b), 0, b) if b.element == F32 else b)


def _rounds_up(rest: Value, b: Value) -> Value:
    """Whether the quotient that left this rest lies above the true one."""
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return where(_rounds_up(rest, b), rest + b, rest)


def floor_divide(a: Value, b: Value) -> Value:
    return trunc(a / b) - _rounds_up(fmod(a, b), b).to(a.element)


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
    result = x.like(1)
    for bit in f"{int(exponent):b}":
        result = result * result * x if bit == "1" else result * result
    return result


# Elementary functions


def expm1(x: Value) -> Value:
    is_small = x.apply("abs") < 1
    small = where(is_small, x, 0)
    return where(
        is_small, (small * 0.5).apply("tanh") * (small.apply("exp") + 1), x.apply("exp") - 1
    )


def log1p(x: Value) -> Value:
    """Adds back what rounding `1 + x` loses."""
    small = where(x.apply("abs") < 0.5, x, 0).stop_gradient()
    rounding = (small - ((1 + small) - 1)) / (1 + small)
    return (1 + x).apply("log") + rounding


def log_sigmoid(x: Value) -> Value:
    # At 0 both parts take the negative side, whose derivative is right there too.
    return where(x > 0, 0, x) - log1p(where(x > 0, -x, x).apply("exp"))


for _name in ["exp", "log", "tanh", "sigmoid", "erf", "sqrt", "rsqrt", "sin", "cos", "abs"]:
    unary(_name, operator.methodcaller("apply", _name))
unary("log1p", log1p)
unary("expm1", expm1)
unary("log2", lambda x: x.apply("log") / math.log(2))
unary("log10", lambda x: x.apply("log") / math.log(10))
unary("exp2", lambda x: x.like(2).apply("pow", x))
unary("tan", lambda x: x.apply("sin") / x.apply("cos"))
unary("sinh", lambda x: (expm1(x) - expm1(-x)) * 0.5)
unary("cosh", lambda x: (x.apply("exp") + (-x).apply("exp")) * 0.5)
unary("atanh", lambda x: (log1p(x) - log1p(-x)) * 0.5)
unary("sign sgn", lambda x: (numeric(x) > 0).to(I32) - (numeric(x) < 0).to(I32))


unary("erfc", lambda x: 1 - x.apply("erf"))


def has_sign_bit(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)


def asinh(x: Value) -> Value:
    size = where(x < 0, -x, x)
    # Above this, the square would overflow and the 1 is lost beside it.
    small = size.apply("min", 1e9)
    result = log1p(small + small * small / (1 + (1 + small * small).apply("sqrt")))
    result += (size.apply("max", 1e9) / 1e9).apply("log")
    return where(x < 0, -result, result)


def atan2(y: Value, x: Value) -> Value:
    """A guess within 0.08, and then the tangent of its error, three times. Each step cubes the error."""
    scale = x.apply("abs").apply("max", y.apply("abs")).stop_gradient()
    is_zero = equal(scale, 0)
    across, up = (
        where(is_infinite(v), v.apply("max", -1).apply("min", 1), v / where(is_zero, 1, scale))
        for v in (x, y)
    )
    across = where(is_zero, where(has_sign_bit(x), -1, 1), across)
    angle = (1 - across / (across.apply("abs") + up.apply("abs"))) * (math.pi / 2)
    angle = where(has_sign_bit(y), -angle, angle)
    for _ in range(3):
        angle = angle.stop_gradient()
        cos, sin = angle.apply("cos"), angle.apply("sin")
        angle += (up * cos - across * sin) / (across * cos + up * sin)
    return where(is_zero, angle.stop_gradient(), angle)


def _cosine_of_asin(x: Value) -> Value:
    return ((1 - x) * (1 + x)).apply("sqrt")


binary("atan2", atan2)
unary("atan", lambda x: atan2(x, x.like(1)))
unary("asin", lambda x: atan2(x, _cosine_of_asin(x)))
unary("acos", lambda x: atan2(_cosine_of_asin(x), x))
unary("asinh", asinh)
binary(
    "copysign.Tensor copysign.Scalar", lambda x, y: where(has_sign_bit(y), -1, 1) * x.apply("abs")
)
rule("signbit")(lambda c, x: has_sign_bit(x.to(F32)))


@rule("logaddexp")
def logaddexp(c: Call, a: Value, b: Value) -> Value:
    a, b = c.cast(a), c.cast(b)
    gap = where(equal(a, b) & is_infinite(a), 0, a - b)
    return where(gap < 0, b, a) + log1p(where(gap < 0, gap, -gap).apply("exp"))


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


def extreme(kind: str, a: Value, b: Value) -> Value:
    """Equal operands share the gradient."""
    result = numeric(a).apply(kind, numeric(b))
    return where(equal(a, b), a * 0.5 + b * 0.5, result) if a.element == F32 else result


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


def _xor(a: Value, b: Value) -> Value:
    return (a | b) & ~(a & b)


def _bitwise(combine: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    if a.element == I1:
        return combine(a, b)
    if combine is operator.and_ and isinstance(b.number, int) and 0 <= b.number < 2**30:
        if b.number & (b.number + 1) == 0:
            return remainder(a, b + 1)
    # A product with a power of 2 wraps, and so moves one bit into the sign.
    powers = [2**bit for bit in range(31)] + [-(2**31)]
    places, shifts = (a.function.constant(each, I32) for each in (powers, powers[::-1]))
    left, right = (x.reshape((*x.shape, 1)) * shifts < 0 for x in (a, b))
    return where(combine(left, right), places, 0).reduce("sum", [-1])


def _logic(name: str, combine: Callable[[Value, Value], Value]) -> None:
    binary(f"logical_{name}", combine)
    names = f"bitwise_{name}.Tensor bitwise_{name}.Scalar"
    binary(names, lambda a, b: _bitwise(combine, a, b))


_logic("and", operator.and_)
_logic("or", operator.or_)
_logic("xor", _xor)
unary("logical_not", operator.invert)
unary("bitwise_not", lambda x: ~x if x.element == I1 else -1 - x)


def _shifted(how: Callable[[Value, Value], Value]) -> Callable[[Call, Value, int], Value]:
    return lambda c, x, bits: how(x, c.cast(2**bits))


rule("__lshift__.Scalar bitwise_left_shift.Tensor_Scalar")(_shifted(operator.mul))
rule("__rshift__.Scalar bitwise_right_shift.Tensor_Scalar")(_shifted(floor_divide))

# Gradients

rule("detach")(lambda c, x: x.stop_gradient())
