"""Finds indices that PyTorch would refuse, and that ncc's ops would clamp."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import fx

from .._ir import I32, Function, Value, where
from .graph import location_of
from .ops.table import name_of

# These take a tensor, an axis and indices.
_ALONG_AXIS = "gather index_select index_add index_copy scatter scatter_add".split()
_LOSSES = "cross_entropy_loss nll_loss nll_loss_nd nll_loss2d".split()


def index_faults(
    function: Function, nodes: Iterable[fx.Node], values: Mapping[fx.Node, Any]
) -> tuple[Value, list[str]]:
    """Gives the number of the message for the first wrong index, from 1, and the messages."""
    checks = [
        (node, ids, low, size)
        for node in nodes
        for ids, low, size in _indices(node, values)
        if ids.element == I32 and ids.size
    ]
    fault, messages = function.full((), 0, I32), []
    for node, ids, low, size in reversed(checks):
        place = location_of(node)
        messages.append(
            f"{f'{place[0]}:{place[1]}: ' if place else ''}an index of {name_of(node.target)} is "
            f"out of range for a size of {size}"
        )
        is_wrong = ((ids < low) | (ids >= size)).to(I32).reduce("max", range(ids.rank))
        fault = where(is_wrong > 0, len(messages), fault)
    return fault, messages


def _indices(node: fx.Node, values: Mapping[fx.Node, Any]) -> Iterator[tuple[Value, int, int]]:
    """Each with its least value, and the size that it must stay below."""
    name = name_of(node.target).partition(".")[0]
    args: Any = fx.node.map_arg(node.args, values.__getitem__)
    if name == "embedding":
        yield args[1], 0, args[0].shape[0]
    elif name == "one_hot":
        yield args[0], 0, values[node].shape[-1]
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
