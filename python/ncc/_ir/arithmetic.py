"""Pointwise functions that `nc` has no op for.

A branch that `where` drops is first given a harmless input, since 0 times its infinite derivative
would be NaN.
"""

import math
import operator
from collections.abc import Callable

from .text import F32, I1, I32
from .values import Number, Value, where


def equal(a: Value, b: Value | Number) -> Value:
    return a.compare("eq", b)


def is_nan(x: Value) -> Value:
    return x.compare("ne", x)


def is_infinite(x: Value) -> Value:
    return equal(x.apply("abs"), math.inf)


def numeric(x: Value) -> Value:
    return x.to(I32) if x.element == I1 else x


def scaled(x: Value, factor: Number) -> Value:
    return x if factor == 1 else x * factor


def extreme(kind: str, a: Value, b: Value) -> Value:
    """Equal operands share the gradient."""
    result = numeric(a).apply(kind, numeric(b))
    return where(equal(a, b), a * 0.5 + b * 0.5, result) if a.element == F32 else result


def rounded(how: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: how(x) if x.element == F32 else x


floor = rounded(lambda x: x.apply("floor"))


ceil = rounded(lambda x: -floor(-x))


trunc = rounded(lambda x: where(x < 0, ceil(x), floor(x)))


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


def logaddexp(a: Value, b: Value) -> Value:
    gap = where(equal(a, b) & is_infinite(a), 0, a - b)
    return where(gap < 0, b, a) + log1p(where(gap < 0, gap, -gap).apply("exp"))


#: The elementary functions of one f32, by their names in C.
ELEMENTARY: dict[str, Callable[[Value], Value]] = {
    **{
        name: operator.methodcaller("apply", name)
        for name in ["exp", "log", "tanh", "erf", "sqrt", "rsqrt", "sin", "cos"]
    },
    "log1p": log1p,
    "expm1": expm1,
    "log2": lambda x: x.apply("log") / math.log(2),
    "log10": lambda x: x.apply("log") / math.log(10),
    "exp2": lambda x: x.like(2).apply("pow", x),
    "tan": lambda x: x.apply("sin") / x.apply("cos"),
    "sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "cosh": lambda x: (x.apply("exp") + (-x).apply("exp")) * 0.5,
    "asin": lambda x: atan2(x, _cosine_of_asin(x)),
    "acos": lambda x: atan2(_cosine_of_asin(x), x),
    "atan": lambda x: atan2(x, x.like(1)),
    "asinh": asinh,
    "atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "erfc": lambda x: 1 - x.apply("erf"),
}


def whole_power(x: Value, exponent: int) -> Value:
    """By products. The exponent is not negative."""
    result = x if exponent else x.like(1)
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


def xor(a: Value, b: Value) -> Value:
    return (a | b) & ~(a & b)


def bitwise(combine: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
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
