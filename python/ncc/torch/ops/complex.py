"""Complex numbers, as far as rotary embeddings need them. Each is a last axis of 2."""

from collections.abc import Callable
from typing import Any

from torch.fx.node import map_aggregate

from ..._ir import F32, Unsupported, Value, concat
from .table import RULES, Call, name_of, rule

#: These treat the real and the imaginary parts alike, in so many of their first arguments.
_LINEAR = dict.fromkeys(
    """
    _to_copy _unsafe_view alias cat clone detach expand flip index.Tensor index_select neg permute
    repeat select.int slice.Tensor squeeze squeeze.dim squeeze.dims stack sum.dim_IntList t
    transpose.int unsqueeze view
    """.split(),
    1,
) | dict.fromkeys(["add.Tensor", "sub.Tensor", "copy", "select_scatter", "slice_scatter"], 2)
_OWN = "view_as_real view_as_complex polar complex _conj ncc.literal".split()


def _parts(z: Value) -> list[Value]:
    return [z.slice(-1, place, 1).reshape(z.shape[:-1]) for place in (0, 1)]


def _joined(c: Call, real: Value, imaginary: Value) -> Value:
    return concat([x.broadcast(c.shape).reshape((*c.shape, 1)) for x in (real, imaginary)], -1)


rule("view_as_real view_as_complex")(lambda c, x: x)
rule("complex")(_joined)
rule("polar")(lambda c, r, angle: _joined(c, r * angle.apply("cos"), r * angle.apply("sin")))
rule("_conj")(lambda c, z: z * c.f.constant([1, -1], F32))


def apply_to_complex(c: Call, value_of: Callable[[Any], Any]) -> Any:
    """Translates a node that has a complex operand or result."""
    name = name_of(c.node.target)
    if name in _OWN:
        return RULES[name](c, *map(value_of, c.node.args))

    def parts(argument: Any) -> Any:
        x = value_of(argument)
        if not isinstance(x, Value):
            return x.real, x.imag
        return _parts(x) if argument.meta["val"].is_complex() else (x, x.like(0))

    if name == "mul.Tensor":
        a, b, x, y = (c.cast(part) for each in c.node.args for part in parts(each))
        return _joined(c, a * x - b * y, a * y + b * x)
    data, rest = c.node.args[: _LINEAR.get(name)], c.node.args[_LINEAR.get(name) :]
    if name not in _LINEAR or not c.result.is_complex() or complex in map(type, rest):
        raise Unsupported("it is not supported on complex numbers")
    settings = map_aggregate(rest, value_of)
    real, imaginary = (
        c.cast(RULES[name](c, *map_aggregate(data, lambda x: parts(x)[place]), *settings))  # noqa: B023
        for place in (0, 1)
    )
    return _joined(c, real, imaginary)
