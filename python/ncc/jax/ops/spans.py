"""The ranges of integers. They spare most indices JAX's wrapping, clamping and filling."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ..._ir import Unsupported, Value
from ..._ir.arithmetic import remainder
from .table import VIEWS, Call, Span

_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
    "shift_left": lambda x, bits: x << min(max(bits, 0), 64),
}
_INT32 = Span(-(2**31), 2**31 - 1)
#: What a 64-bit integer of unknown range is taken to hold: ids and positions.
_LIKELY = Span(-(2**17), 2**17)


def within(span: Span | None, low: int, high: int) -> bool:
    return span is not None and low <= span.low and span.high <= high


def _corners(name: str, a: Span, b: Span) -> Span:
    ends = list(itertools.starmap(_CORNERS[name], itertools.product(a, b)))
    return Span(min(ends), max(ends))


def _exact(c: Call, spans: Sequence[Span | None]) -> Span | None:
    """Of the result, were it never to wrap."""
    name = c.eqn.primitive.name
    if name in VIEWS or name == "convert_element_type":
        return spans[0]
    if name == "iota":
        return Span(0, c.shape[c["dimension"]] - 1)
    if name in ("max", "min"):
        return _corners(name, *(each or _INT32 for each in spans))
    known = [each for each in spans[name == "select_n" :] if each]
    if len(known) < len(spans[name == "select_n" :]):
        return None
    if name in ("select_n", "concatenate"):
        return Span(min(each.low for each in known), max(each.high for each in known))
    if name == "rem" and known[0].low >= 0 and known[1].low > 0:
        return Span(0, known[1].high - 1)
    return _corners(name, *known) if name in _CORNERS else None


def fitted(c: Call, x: Value, dtype: np.dtype, operands: Sequence[Value]) -> Value:
    """An integer result, wrapped as its dtype wraps. Notes its span."""
    name, spans = c.eqn.primitive.name, list(map(c.notes.span, operands))
    if np.uint32 in (var.aval.dtype for var in c.eqn.invars):
        if not all(within(each, 0, _INT32.high) for each in spans):
            spans = [None] * len(spans)
    if dtype == np.int64 and name in _CORNERS:
        likely = (each if within(each, -(2**31) + 1, 2**31 - 2) else None for each in spans)
        if not within(_corners(name, *(each or _LIKELY for each in likely)), *_INT32):
            raise Unsupported("its 64-bit result may not fit in the 32 bits that ncc has")
    span, info = _exact(c, spans), np.iinfo(dtype)
    if within(span, max(info.min, _INT32.low), min(info.max, _INT32.high)):
        facts = c.notes.facts[x]
        facts.span = facts.span or span
    elif info.bits < 32 and name not in VIEWS:
        x = remainder(x - info.min, x.like(2**info.bits)) + info.min
        c.notes.facts[x].span = Span(info.min, info.max)
    return x
