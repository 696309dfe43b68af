"""From a PyTorch graph to `nc` ops.

with tracing():
    exported = torch.export.export(module, example)
program = normalize(exported.graph_module)
values = {node: function.argument(*type_of(node)) for node in program.inputs}
translate(function, program.nodes, values)
function.returns([values[node] for node in program.outputs])
"""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .._ir import I32, Function, Unsupported, Value
from .._ir.arithmetic import remainder
from .decompose import tensors_in
from .normalize import Program, normalize
from .ops.complex import apply_to_complex
from .ops.table import RANDOM, RULES, Call, constant, name_of, type_of
from .refusals import Refusals, location_of
from .tracing import tracing

__all__ = [
    "Program",
    "constant",
    "is_random",
    "location_of",
    "normalize",
    "tracing",
    "translate",
    "type_of",
]

#: The rules that know what to do with an empty operand.
_TAKE_EMPTY = ("cat", "slice_scatter")


def is_random(node: Node) -> bool:
    name = name_of(node.target)
    return name in RANDOM or (name == "scaled_dot_product_attention" and bool(node.args[4]))


def translate(
    function: Function,
    nodes: Iterable[Node],
    values: dict[Node, Any],
    seed: Value | None = None,
    *,
    bf16: bool = False,
) -> None:
    """Appends the ops of some nodes of a `Program`, and enters their results in `values`.

    With `bf16`, matmuls read that type where PyTorch's result has it, as under autocast.
    """
    refusals = Refusals()
    for node in nodes:
        function.location = location_of(node)
        function.reads_bf16 = bf16 and node.meta["is_bf16"]
        try:
            values[node] = _translated(Call(function, node, seed), values)
        except Unsupported as error:
            refusals.add(node, str(error))
            values[node] = None
    function.location, function.reads_bf16 = None, False
    refusals.check()


def _translated(c: Call, values: dict[Node, Any]) -> Any:
    node, known = c.node, c.node.meta["val"]
    operands = [values[each] for each in node.all_input_nodes]
    types = [type_of(each) for each in tensors_in(known)]
    # After a refusal, zeros stand in, so that the ops that follow are still tried.
    if any(x is None for x in operands) or not any(x.numel() for x in tensors_in(known)):
        zeros = [c.f.full(shape, 0, element) for shape, element in types]
        return zeros[0] if isinstance(known, torch.Tensor) else zeros
    if node.target is operator.getitem:
        return operands[0][node.args[1]]
    name = name_of(node.target)
    if name not in _TAKE_EMPTY and not all(x.size for x in operands):
        raise Unsupported("an operand is empty")
    involved = tensors_in([known, *(each.meta["val"] for each in node.all_input_nodes)])
    if any(x.is_complex() for x in involved):
        results = apply_to_complex(c, lambda x: values[x] if isinstance(x, Node) else x)
    else:
        results = RULES[name](c, *map_arg(node.args, values.__getitem__))
    if isinstance(known, torch.Tensor):
        return _typed(results, known)
    return [_typed(*pair) for pair in zip(results, known, strict=True)]


def _typed(x: Value, known: torch.Tensor) -> Value:
    shape, element = type_of(known)
    assert x.shape == shape, f"a rule gives {x.shape} where PyTorch has {shape}"
    x = x.to(element)
    if element == I32 and known.itemsize < 4:
        low = torch.iinfo(known.dtype).min
        return remainder(x - low, x.like(256**known.itemsize)) + low
    return x
