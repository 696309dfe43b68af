"""Arithmetic, comparisons and conversions, with the gradients that JAX defines at kinks."""

import math
import operator
from collections.abc import Callable

import numpy as np

from ..._ir import F32, I1, I32, Unsupported, Value, where
from ..._ir.arithmetic import (
    ELEMENTARY,
    atan2,
    bitwise,
    ceil,
    equal,
    extreme,
    floor,
    floor_divide,
    fmod,
    is_nan,
    log1p,
    numeric,
    trunc,
    whole_power,
    xor,
)
from ..._ir.reductions import count
from .spans import within
from .table import Call, rule


def plain(names: str, function: Callable[..., Value]) -> None:
    rule(names)(lambda c, *operands: function(*operands))


# Arithmetic

plain("add add_any", lambda a, b: numeric(a) + numeric(b))
plain("sub", operator.sub)
plain("neg", operator.neg)
plain("square", lambda x: x * x)
plain("one_minus_square", lambda x: (1 - x) * (1 + x))
plain("floor", floor)
plain("ceil", ceil)
plain("stop_gradient", Value.stop_gradient)
rule("mul")(lambda c, a, b: numeric(a.to(c.element)) * numeric(b.to(c.element)))
rule("pow")(lambda c, x, exponent: x.apply("pow", exponent.to(F32)))


def _divisor(c: Call, total: Value, divisor: Value) -> Value:
    """A mean's divisor follows its axes, so that it stays right under another batch size."""
    while view := c.origin(total, "broadcast_in_dim"):
        total = view.operands[0]
    if origin := c.origin(total, "reduce_sum"):
        (terms,), axes = origin.operands, list(map(int, origin.eqn.params["axes"]))
        if divisor.number == terms.size // total.size and c.notes.facts[terms].reads_inputs:
            terms = count(terms, axes, False)
            if terms.size == math.prod(c.shape):
                return terms.reshape(c.shape)
    return divisor


def _unsigned_quotient(c: Call, a: Value, b: Value) -> Value:
    """Halves `a`, which clears its sign, and then mends the last bit."""
    doubled = where(b < 0, 0, _shifted_right(a, a.like(1)) / b * 2)
    return doubled + (c.signed(a - doubled * b) >= c.signed(b)).to(I32)


@rule("div")
def divide(c: Call, a: Value, b: Value) -> Value:
    if a.element == F32:
        return a / _divisor(c, a, b)
    quotient = _unsigned_quotient(c, a, b) if c.dtype == np.uint32 else a / b
    return quotient if b.number else where(equal(b, 0), -1, quotient)


@rule("rem")
def rest(c: Call, a: Value, b: Value) -> Value:
    return a - _unsigned_quotient(c, a, b) * b if c.dtype == np.uint32 else fmod(a, b)


@rule("integer_pow")
def integer_pow(c: Call, x: Value) -> Value:
    if c.dtype == np.int64 and c["y"] > 1:
        limit = int((2**31 - 1) ** (1 / c["y"]))
        if not within(c.notes.span(x), -limit, limit):
            raise Unsupported("its 64-bit result may not fit in the 32 bits that ncc has")
    return whole_power(x, c["y"]) if c["y"] >= 0 else 1 / whole_power(x, -c["y"])


@rule("abs")
def absolute(c: Call, x: Value) -> Value:
    """Its gradient at 0 is 1, where that of `nc.abs` is 0. `logsumexp` takes it of a sum."""
    total = c.origin(x, "reduce_sum")
    if total and c.origin(total.operands[0], "exp"):
        return x
    return where(x >= 0, x, -x) if x.element == F32 else x.apply("abs")


@rule("sign")
def sign(c: Call, x: Value) -> Value:
    below = 1 if c.dtype == np.uint32 else -1
    return where(x > 0, 1, where(x < 0, below, x.stop_gradient()))


@rule("round")
def rounded(c: Call, x: Value) -> Value:
    if c["rounding_method"].name == "TO_NEAREST_EVEN":
        return x.apply("round")
    return where(equal((x - trunc(x)).apply("abs"), 0.5), trunc(x) + sign(c, x), x.apply("round"))


# Elementary functions


def _inverse_erf(x: Value) -> Value:
    """Winitzki's estimate, and then Newton's steps where `erf` still has the digits for them."""
    fixed = x.stop_gradient()
    log = log1p(fixed) + log1p(-fixed)
    middle = log * 0.5 + 2 / (math.pi * 0.147)
    y = ((middle * middle - log / 0.147).apply("sqrt") - middle).apply("max", 0).apply("sqrt")
    size = fixed.apply("abs")
    y = where(size < 0.1, fixed, where(x < 0, -y, y))
    for _ in range(2):
        slope = (y * y).apply("exp") * (math.sqrt(math.pi) / 2)
        y = where(size < 0.9999, y + (fixed - y.apply("erf")) * slope, y)
    return where(equal(size, 1), fixed * math.inf, y + (x - fixed) * slope)


for _name in ELEMENTARY.keys() - {"log10"}:
    plain(_name, ELEMENTARY[_name])
plain("logistic", lambda x: x.apply("sigmoid"))
plain("cbrt", lambda x: where(x < 0, -1, 1) * x.apply("abs").apply("pow", 1 / 3))
plain("acosh", lambda x: log1p(x - 1 + (x - 1).apply("sqrt") * (x + 1).apply("sqrt")))
plain("atan2", atan2)
plain("erf_inv", _inverse_erf)

# Comparing and choosing


def _comparison(predicate: str) -> None:
    @rule(predicate)
    def compare(c: Call, a: Value, b: Value) -> Value:
        if predicate in ("lt", "ge") and b.number == 0 and within(c.notes.span(a), 0, 2**31):
            return c.f.full(c.shape, predicate == "ge", I1)
        return c.signed(numeric(a)).compare(predicate, c.signed(numeric(b)))


def _extreme(kind: str, unit: float) -> None:
    @rule(kind)
    def choose(c: Call, a: Value, b: Value) -> Value:
        """A reduction starts from the unit."""
        if a.number == unit:
            return b
        return c.signed(extreme(kind, c.signed(a), c.signed(b)))


for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    _comparison(_name)
_extreme("max", -math.inf)
_extreme("min", math.inf)
plain("is_finite", lambda x: x.apply("abs") < math.inf)


@rule("lt_to")
def sorts_before(c: Call, a: Value, b: Value) -> Value:
    """NaN comes last."""
    a, b = c.signed(numeric(a)), c.signed(numeric(b))
    return (a < b) | (is_nan(b) & ~is_nan(a))


rule("le_to")(lambda c, a, b: ~sorts_before(c, b, a))


@rule("select_n")
def select(c: Call, which: Value, *cases: Value) -> Value:
    if which.number is not None:
        return cases[min(max(int(which.number), 0), len(cases) - 1)]
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        result = where(which if which.element == I1 else which >= number, case, result)
    return result


@rule("clamp")
def clamp(c: Call, low: Value, x: Value, high: Value) -> Value:
    """On a bound, no operand gets a gradient."""
    low, x, high = map(c.signed, (low, x, high))
    result = x.apply("max", low).apply("min", high)
    if x.element == F32 and (low.number is None or high.number is None):
        result = where(high < x, high, result.stop_gradient())
        result = where((x < low) & (low < high), low, where((low < x) & (x < high), x, result))
    return c.signed(result)


# Bits

plain("and", lambda a, b: bitwise(operator.and_, a, b))
plain("or", lambda a, b: bitwise(operator.or_, a, b))
plain("xor", lambda a, b: bitwise(xor, a, b))
plain("not", lambda x: ~x if x.element == I1 else -1 - x)


def _power_of_two(bits: Value) -> Value:
    """It wraps to 0 outside of 0 to 31."""
    powers = [0, *(2**bit for bit in range(31)), -(2**31), 0]
    if bits.number is not None:
        return bits.like(powers[min(max(int(bits.number) + 1, 0), 33)])
    return bits.function.constant(powers, I32).gather(bits + 1)


def _shifted_in_sign(x: Value, bits: Value) -> Value:
    step = _power_of_two(bits)
    return where(step > 0, floor_divide(x, step), -(x < 0).to(I32))


def _shifted_right(x: Value, bits: Value) -> Value:
    """Of 32 bits, with zeros coming in. The sign's copies are carried out by adding to them."""
    shifted = _shifted_in_sign(x, bits) + where(x < 0, _power_of_two(32 - bits), 0)
    return where((bits >= 0) & (bits < 32), shifted, 0)


def _width(c: Call) -> int:
    return int(np.iinfo(c.dtype).bits)


plain("shift_left", lambda x, bits: x * _power_of_two(bits))


@rule("shift_right_arithmetic")
def shift_right_arithmetic(c: Call, x: Value, bits: Value) -> Value:
    if _width(c) < 32:
        x = where(x >= 2 ** (_width(c) - 1), x - 2 ** _width(c), x)
    return _shifted_in_sign(x, bits)


@rule("shift_right_logical")
def shift_right_logical(c: Call, x: Value, bits: Value) -> Value:
    if _width(c) > 32 and not within(c.notes.span(x), 0, 2**31):
        raise Unsupported("its 64-bit result may not fit in the 32 bits that ncc has")
    return _shifted_right(where(x < 0, x + 2 ** _width(c), x) if _width(c) < 32 else x, bits)


# Types


@rule("convert_element_type")
def convert(c: Call, x: Value) -> Value:
    if c.given() == np.uint32 and not within(c.notes.span(x), 0, 2**31):
        if c.dtype == np.int64:
            raise Unsupported("its 64-bit result may not fit in the 32 bits that ncc has")
        if c.element == F32:
            upper = _shifted_right(x, x.like(16))
            return upper.to(F32) * 2**16 + (x - upper * 2**16).to(F32)
    if x.element == F32 and c.dtype == np.uint32:
        wrapped = where(x >= 2**32, -1, (x - 2**32).to(I32))
        return where(x >= 2**31, wrapped, x.apply("max", 0).to(I32))
    if x.element == F32 and c.element == I32 and _width(c) < 32:
        limits = np.iinfo(c.dtype)
        return x.to(I32).apply("max", limits.min).apply("min", limits.max)
    return x.to(c.element)
