"""How an op is entered in the table.

An op is imported in the first of these ways that it has:

| Way | Written with | Applied by |
| --- | --- | --- |
| A rule | `nc` ops | `translate` |
| A decomposition of ours | other ATen ops | `normalize` |
| Its definition, if autograd too sees only that | other ATen ops | `normalize` |
| PyTorch's decomposition, if it is listed by `borrow` | other ATen ops | `normalize` |

The last are listed one by one, since a decomposition need not have its op's gradient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx import Node

from ..._ir import F32, I1, I32, Element, Function, Number, Shape, Unsupported, Value

Operand = Value | Number
AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])

LARGEST = torch.finfo(torch.float32).max

RULES: dict[str, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}
BORROWED: set[str] = set()
#: The rules that need a seed.
RANDOM: set[str] = set()

_ELEMENTS: dict[torch.dtype, Element] = {
    torch.bool: I1,
    **dict.fromkeys([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64], I32),
    **dict.fromkeys([torch.float16, torch.bfloat16, torch.float32, torch.float64], F32),
    **dict.fromkeys([torch.complex64, torch.complex128], F32),
}


def name_of(op: Any) -> str:
    """As the table spells it: "relu", "add.Tensor" or "prims.iota"."""
    name = str(op) if isinstance(op, torch._ops.OpOverload) else getattr(op, "__name__", str(op))
    return name.removeprefix("aten.").removesuffix(".default")


def rule(names: str, *, random: bool = False) -> Callable[[AnyFunction], AnyFunction]:
    """The function gets a `Call` and all of the op's arguments, in the order of its schema.

    Its results are then converted to the types that PyTorch gives.
    """

    def enter(function: AnyFunction) -> AnyFunction:
        RULES.update(dict.fromkeys(names.split(), function))
        RANDOM.update(names.split() if random else ())
        return function

    return enter


def decomposition(names: str) -> Callable[[AnyFunction], AnyFunction]:
    """The function gets all of the op's arguments in that order, as tensors with no elements."""

    def enter(function: AnyFunction) -> AnyFunction:
        DECOMPOSITIONS.update(dict.fromkeys(names.split(), function))
        return function

    return enter


def borrow(names: str) -> None:
    BORROWED.update(names.split())


def all_arguments(op: Any, args: Any, kwargs: Any) -> list[Any]:
    """In the order of the op's schema, with its defaults."""
    if not isinstance(op, torch._ops.OpOverload):
        return list(args)
    rest = op._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]


def element_of(dtype: torch.dtype) -> Element:
    if dtype not in _ELEMENTS:
        raise Unsupported(f"there are no tensors of {dtype}")
    return _ELEMENTS[dtype]


def type_of(tensor: torch.Tensor | Node) -> tuple[Shape, Element]:
    """Every float is f32 and every integer i32. A complex number is a last axis of 2."""
    known: torch.Tensor = tensor.meta["val"] if isinstance(tensor, Node) else tensor
    if known.layout != torch.strided:
        raise Unsupported(f"there are no tensors of {known.layout}")
    return (*known.shape, *[2] * known.is_complex()), element_of(known.dtype)


def constant(function: Function, tensor: torch.Tensor) -> Value:
    element = type_of(tensor)[1]
    with torch.utils._python_dispatch._disable_current_modes():
        tensor = tensor.detach().cpu().resolve_conj()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        return function.constant(
            (tensor.float() if element == F32 else tensor).cpu().numpy(), element
        )


@dataclass
class Call:
    """What a rule knows besides the arguments."""

    f: Function
    node: Node
    seed: Value | None

    @property
    def result(self) -> torch.Tensor:
        """The first result, without its elements."""
        known = self.node.meta["val"]
        first: torch.Tensor = known if isinstance(known, torch.Tensor) else known[0]
        return first

    @property
    def shape(self) -> Shape:
        return tuple(self.result.shape)

    @property
    def element(self) -> Element:
        return element_of(self.result.dtype)

    def given(self, place: int) -> Any:
        """An argument as PyTorch has it, for its dtype."""
        argument = self.node.args[place]
        return argument.meta["val"] if isinstance(argument, Node) else argument

    def cast(self, x: Operand, element: Element | None = None) -> Value:
        """To the result's element type by default, which is how PyTorch promotes operands."""
        element = element or self.element
        if isinstance(x, float) and math.isfinite(x) and self.result.dtype == torch.float64:
            # A mask of the lowest f64 stays finite.
            x = math.copysign(min(abs(x), LARGEST), x)
        return x.to(element) if isinstance(x, Value) else self.f.full((), x, element)

    def uniform(self, shape: Shape) -> Value:
        if self.seed is None:
            raise Unsupported("it draws random numbers, and this entry has no seed")
        return self.f.random(self.seed, shape)
