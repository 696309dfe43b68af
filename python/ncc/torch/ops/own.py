"""Ops of our own, for what ATen cannot say. In PyTorch they only give shapes."""

from collections.abc import Sequence

import torch

from ..._ir import Unsupported, Value, straight_through, with_backward
from .table import Call, constant, rule

_library = torch.library.Library("ncc", "FRAGMENT")
_library.define("literal() -> Tensor")
_library.define("straight_through(Tensor value, Tensor x) -> Tensor")
_library.define("dropout(Tensor x, float rate) -> Tensor")
_library.define("result_gradient(Tensor result) -> Tensor")
_library.define(
    "with_backward(Tensor[] results, Tensor[] result_gradients, Tensor[] inputs,"
    " Tensor[] input_gradients, str name, str refusal) -> Tensor[]"
)
_library.impl("dropout", lambda x, _: torch.empty_like(x), "CompositeExplicitAutograd")
_library.impl("result_gradient", torch.empty_like, "CompositeExplicitAutograd")
_library.impl(
    "with_backward", lambda xs, *_: list(map(torch.empty_like, xs)), "CompositeExplicitAutograd"
)

rule("ncc.literal")(lambda c: constant(c.f, c.node.meta["tensor"]))
rule("ncc.straight_through")(lambda c, value, x: straight_through(value, x))
# Any new value of this shape will do.
rule("ncc.result_gradient")(lambda c, x: x.apply("stop_gradient"))


@rule("ncc.with_backward")
def custom_function(
    c: Call,
    results: Sequence[Value],
    result_gradients: Sequence[Value],
    inputs: Sequence[Value],
    input_gradients: Sequence[Value],
    name: str,
    refusal: str,
) -> list[Value]:
    try:
        if refusal:
            raise Unsupported(refusal)
        return with_backward(results, result_gradients, inputs, input_gradients)
    except Unsupported as error:
        raise Unsupported(f"the autograd.Function {name}: {error}") from None
