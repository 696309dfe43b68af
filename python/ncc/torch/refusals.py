"""What cannot be imported, and where in Python it stands."""

import functools
import os
import re
import sys
from typing import Any

import torch
from torch.fx import Node

from .._ir import Location
from .._programs import Error
from .decompose import tensors_in
from .ops.table import name_of

_FRAME = re.compile(r'File "(.*)", line (\d+)')
LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<eval")
_MAX_LISTED = 40
#: Token ids stay below 2^31 when they are multiplied by less than this.
_MAX_FACTOR = 2**14


def location_of(node: Node) -> Location | None:
    """The innermost line that is not PyTorch's own."""
    return _innermost(node.meta.get("stack_trace") or "")


@functools.lru_cache(4096)
def _innermost(stack: str) -> Location | None:
    frames = _FRAME.findall(stack)
    if not frames:
        return None
    file, line = ([each for each in frames if not each[0].startswith(LIBRARIES)] or frames)[-1]
    # As it is imported, so that a model file holds no folder of the machine that wrote it.
    roots = [os.path.join(os.path.abspath(root), "") for root in sys.path]
    return min((file.removeprefix(root) for root in roots), key=len, default=file), int(line)


def has_fixed_shape(known: Any) -> bool:
    if isinstance(known, torch.Tensor):
        return all(isinstance(size, int) for size in known.shape)
    if isinstance(known, tuple | list):
        return all(map(has_fixed_shape, known))
    return not isinstance(known, torch.SymInt | torch.SymFloat | torch.SymBool)


class Refusals:
    """Gathers them, so that one error can list all."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}

    def add(self, node: Node, reason: str) -> None:
        place = "{}:{}: ".format(*location) if (location := location_of(node)) else ""
        op = (
            str(node.target)
            if isinstance(node.target, torch._ops.OpOverload)
            else name_of(node.target)
        )
        within = node.meta.get("within", node.target)
        whole = "" if within is node.target else f", in {within}"
        self._lines[f"  {place}{op}{whole}: {reason}".replace(".default", "")] = None

    def check(self) -> None:
        if lines := list(self._lines):
            more = [f"  and {len(lines) - _MAX_LISTED} more"] * (len(lines) > _MAX_LISTED)
            raise Error("\n".join(["cannot import these ops:", *lines[:_MAX_LISTED], *more]))


def refuse_leaking_gradients(nodes: list[Node], refusals: Refusals) -> None:
    """An autograd.Function's backward may do nothing with a gradient but give others."""
    gradients: set[Node] = set()
    for node in nodes:
        name = name_of(node.target)
        if name == "ncc.result_gradient" or (
            name != "ncc.with_backward" and not gradients.isdisjoint(node.all_input_nodes)
        ):
            gradients.add(node)
            if any(user.op == "output" for user in node.users):
                refusals.add(node, "the backward of an autograd.Function keeps a gradient")


def refuse_overflows(nodes: list[Node], refusals: Refusals) -> None:
    """Refuses products of int64, as in a hash of token ids, that would wrap in 32 bits."""
    # For each node: the constant factor on what the inputs give, and a bound on the rest.
    sizes: dict[Any, tuple[float, float]] = {}

    def size(x: Any) -> tuple[float, float]:
        return sizes.get(x, (1, 0)) if isinstance(x, Node) else (0, abs(x))

    for node in nodes:
        known, name = node.meta["val"], name_of(node.target).partition(".")[0]
        if getattr(known, "dtype", None) != torch.int64 or "refusal" in node.meta:
            continue
        factors, bounds = zip((0, 0), *map(size, tensors_in(node.args, Node)))
        factor, bound = max(factors), max(bounds)
        arguments: Any = node.args
        if name == "arange":
            bound = max(abs(x) for x in arguments[:2] if isinstance(x, int | float))
        elif name == "ncc" and known.numel():
            with torch.utils._python_dispatch._disable_current_modes():
                bound = node.meta["tensor"].double().abs().max().item()
        elif name in ("full", "scalar_tensor"):
            bound = abs(arguments[name == "full"])
        elif name in ("remainder", "fmod", "bitwise_and") and not isinstance(arguments[1], Node):
            factor, bound = min(factor, 1), min(bound, abs(arguments[1]))
        elif name in ("div", "floor_divide") and not isinstance(arguments[1], Node):
            factor, bound = (each / max(abs(arguments[1]), 1) for each in (factor, bound))
        elif name in ("mul", "__lshift__", "bitwise_left_shift"):
            other = arguments[1] if name == "mul" else 2 ** arguments[1]
            (a, a_rest), (b, b_rest) = size(arguments[0]), size(other)
            factor, bound = max(a * b, a * b_rest, b * a_rest), a_rest * b_rest
            if factor >= _MAX_FACTOR or bound >= 2**31:
                refusals.add(
                    node,
                    "integers have 32 bits, which this product may pass; if it fits, use int32",
                )
                factor, bound = 1, 0
        sizes[node] = (factor, bound)
