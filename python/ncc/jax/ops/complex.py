"""Complex numbers as pairs of tensors, as far as rotary embeddings use them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._ir import F32, Unsupported, Value
from .table import RULES, VIEWS, Call, is_complex


class Pair(NamedTuple):
    real: Value
    imag: Value


def _product(a: Pair, b: Pair) -> Pair:
    return Pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _exp(z: Pair) -> Pair:
    return Pair(*(z.real.apply("exp") * z.imag.apply(name) for name in ("cos", "sin")))


_RULES: dict[str, Callable[..., Pair | Value]] = {
    "complex": Pair,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "conj": lambda z: Pair(z.real, -z.imag),
    "mul": _product,
    "exp": _exp,
}
#: These treat both parts alike, as views do.
_LINEAR = {"add", "sub", "neg", "concatenate", "stack", "select_n", "stop_gradient", "gather"}


def apply_to_complex(c: Call, *operands: Any) -> Pair | Value | list[Pair]:
    name = c.eqn.primitive.name
    if name in _RULES:
        return _RULES[name](*operands)
    if name == "convert_element_type" and is_complex(c.dtype):
        (x,) = operands
        return x if isinstance(x, Pair) else Pair(x.to(F32), c.f.full(x.shape, 0, F32))
    if name not in _LINEAR | VIEWS:
        raise Unsupported("it takes no complex numbers")
    real, imag = (
        RULES[name](c, *(x[part] if isinstance(x, Pair) else x for x in operands))
        for part in range(2)
    )
    return list(map(Pair, real, imag)) if isinstance(real, list) else Pair(real, imag)
