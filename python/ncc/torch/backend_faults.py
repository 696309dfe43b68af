"""Checks at run time for what would give another number than PyTorch's, without a word.

PyTorch refuses an index out of range, which ncc's ops clamp; and its integers have 64 bits.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import fx

from .._ir import F32, I1, I32, Element, Function, Value, where
from .._programs import Error
from .graph import Program, location_of
from .ops.table import RULES, Call, name_of

# These take a tensor, an axis and indices.
_ALONG_AXIS = "gather index_select index_add index_copy scatter scatter_add".split()
_LOSSES = "cross_entropy_loss nll_loss nll_loss_nd nll_loss2d".split()
_GROWING = "add sub rsub mul pow __lshift__ sum cumsum prod cumprod matmul mm bmm mv dot".split()


class Fault(NamedTuple):
    kind: type[Exception]
    message: str


def find_faults(
    function: Function, program: Program, values: Mapping[fx.Node, Any]
) -> tuple[Value, list[Fault]]:
    """Gives the number of the first fault that happens, from 1, or else 0; and the faults."""
    faults: list[Fault] = []
    first = function.full((), 0, I32)

    def check(node: fx.Node, is_wrong: Value, kind: type[Exception], message: str) -> Value:
        place = location_of(node)
        faults.append(Fault(kind, f"{place[0]}:{place[1]}: {message}" if place else message))
        happens = is_wrong.to(I32).reduce("max", range(is_wrong.rank)) > 0
        return where(happens & (first < 1), len(faults), first)

    varying = set(program.inputs)
    for node in program.nodes:
        name = name_of(node.target).partition(".")[0]
        args: Any = fx.node.map_arg(node.args, values.__getitem__)
        for ids, low, size in _indices(name, args, values[node]):
            if ids.element == I32 and ids.size:
                message = f"an index of {name} is out of range for a size of {size}"
                first = check(node, (ids < low) | (ids >= size), IndexError, message)
        # The importer judges what depends on no input.
        if not varying.isdisjoint(node.all_input_nodes):
            varying.add(node)
            if (rough := _in_floats(_FloatCall(function, node, None), name, args)) is not None:
                message = f"a result of {name} does not fit in int32"
                first = check(node, (rough < -(2.0**31)) | (rough >= 2.0**31), Error, message)
    return first, faults


class _FloatCall(Call):
    @property
    def element(self) -> Element:
        return F32


def _in_floats(call: Call, name: str, args: Any) -> Value | None:
    """Roughly the result of an op that gives int64, if it can be larger than its operands."""
    operands = [x for x in args if isinstance(x, Value)]
    if getattr(call.node.meta["val"], "dtype", None) != torch.int64:
        return None
    if all(x.element == I1 for x in operands) or not all(x.size for x in operands):
        return None
    if name in ("_to_copy", "copy") and (source := operands[-1]).element == F32:
        # Models convert infinities, which have no integer, and then pick something else.
        return where(source.apply("abs") < torch.inf, source, 0)
    if name not in _GROWING:
        return None
    floats = (x.to(F32) if isinstance(x, Value) else x for x in args)
    rough: Value = RULES[name_of(call.node.target)](call, *floats)
    return rough


def _indices(name: str, args: Any, result: Any) -> Iterator[tuple[Value, int, int]]:
    """Each with its least value, and the size that it must stay below."""
    if name == "embedding":
        yield args[1], 0, args[0].shape[0]
    elif name == "one_hot":
        yield args[0], 0, result.shape[-1]
    elif name == "take":
        yield args[1], -args[0].size, args[0].size
    elif name in _ALONG_AXIS and args[0].rank:
        yield args[2], 0, args[0].shape[args[1]]
    elif name in ("index", "index_put"):
        for ids, size in zip(args[1], args[0].shape):
            if ids is not None:
                yield ids, -size, size
    elif name in _LOSSES and args[1].element == I32:
        counted = where(args[1].compare("eq", args[4]), 0, args[1])
        yield counted, 0, args[0].shape[min(args[0].rank - 1, 1)]
