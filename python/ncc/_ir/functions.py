"""Functions and modules, and their text."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import text
from .text import F32, I32, Attributes, Element, Location, Shape, Unsupported, tensor_type
from .values import Number, Value

_LONG_LINE = 100


class Op(NamedTuple):
    #: With `{}` for each operand, and `{callee}`.
    text: str
    operands: Sequence[Value]
    results: Sequence[Value]
    location: Location | None
    callee: "Function | None"


class Function:
    """Ops that no result needs are left out of its text."""

    def __init__(
        self, name: str, *, public: bool = True, attributes: Attributes | None = None
    ) -> None:
        self.name = name
        self.public = public
        self.attributes = attributes
        self.arguments: list[Value] = []
        self.results: list[Value] = []
        #: Given to the ops that follow.
        self.location: Location | None = None
        #: Whether the matmuls that follow round their operands to bf16.
        self.reads_bf16 = False
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._argument_attributes: list[Attributes] = []
        self._result_attributes: Sequence[Attributes] = []
        self.ops: list[Op] = []
        self._streams = 0

    def argument(
        self,
        shape: Sequence[int],
        element: Element,
        attributes: Attributes | None = None,
        name: str = "",
    ) -> Value:
        """In the text it is called after `name`, or else its `nc.name`."""
        value = Value(self, tuple(shape), element)
        _check(value)
        attributes = attributes or {}
        name = re.sub(r"[^\w.]", "_", name or attributes.get("nc.name", ""), flags=re.ASCII)
        name = f"_{name}" if name[:1].isdigit() else name or f"arg{len(self.arguments)}"
        while name in self._taken:
            name += f"_{len(self.arguments)}"
        self._taken.add(name)
        self._names[value] = f"%{name}"
        self.arguments.append(value)
        self._argument_attributes.append(attributes)
        return value

    def returns(self, values: Sequence[Value], attributes: Sequence[Attributes] = ()) -> None:
        for value in values:
            _check(value)
        self.results = list(values)
        self._result_attributes = attributes or [{}] * len(values)

    def op(self, spelling: str, operands: Sequence[Value], shape: Shape, element: Element) -> Value:
        """Any op with one result. `spelling` has `{}` for each operand."""
        result = Value(self, shape, element)
        # An empty tensor has no op, and can only be dropped, as by `concat`.
        if result.size:
            self._append(spelling, operands, [result])
        return result

    def _append(
        self,
        spelling: str,
        operands: Sequence[Value],
        results: Sequence[Value],
        callee: "Function | None" = None,
    ) -> None:
        for value in (*operands, *results):
            assert value.function is self, "a value of another function"
            _check(value)
        self.ops.append(Op(spelling, operands, results, self.location, callee))

    def full(self, shape: Sequence[int], number: Number, element: Element) -> Value:
        array = text.as_elements(number, element)
        spelling = f"nc.constant {text.dense(array)} : {tensor_type(tuple(shape), element)}"
        result = self.op(spelling, [], tuple(shape), element)
        result.number = array.item()
        return result

    def copy_of(self, value: Value) -> Value | None:
        """A splat or an empty tensor is made again on the other side of a call."""
        if value.size and value.number is None:
            return None
        return self.full(value.shape, 0 if value.number is None else value.number, value.element)

    def constant(self, values: Any, element: Element) -> Value:
        """From a NumPy array or nested lists."""
        array = text.as_elements(values, element)
        if text.is_splat(array):
            return self.full(array.shape, array.flat[0] if array.size else 0, element)
        spelling = f"nc.constant {text.dense(array)} : {tensor_type(array.shape, element)}"
        return self.op(spelling, [], array.shape, element)

    def iota(self, shape: Sequence[int], axis: int = 0, element: Element = I32) -> Value:
        shape = tuple(shape)
        spelling = f"nc.iota axis {axis % len(shape)} : {tensor_type(shape, element)}"
        return self.op(spelling, [], shape, element)

    def _next_stream(self) -> Value:
        self._streams += 1
        return self.full((), self._streams - 1, I32)

    def random(self, seed: Value, shape: Sequence[int]) -> Value:
        """Uniform in (0, 1), and independent of this function's other draws."""
        shape = tuple(shape)
        spelling = f"nc.random {{}}, {{}} : tensor<i32>, tensor<i32> -> {tensor_type(shape, F32)}"
        return self.op(spelling, [seed, self._next_stream()], shape, F32)

    def split_seed(self, seed: Value) -> Value:
        """A new seed, for one call of a function that draws numbers."""
        return (seed + self._next_stream() + 1) * 0x2C1B3C6D

    def call(self, callee: "Function", operands: Sequence[Value]) -> list[Value]:
        return self._invoke("call", callee, operands, "", callee.results)

    def grad(
        self, callee: "Function", operands: Sequence[Value], wrt: Sequence[int]
    ) -> list[Value]:
        """The callee's results, then the first one's gradient by each argument that `wrt` numbers."""
        results = [*callee.results, *(operands[place] for place in wrt)]
        return self._invoke("nc.grad", callee, operands, f" wrt {list(wrt)}", results)

    def _invoke(
        self, op: str, callee: "Function", operands: Sequence[Value], rest: str, like: list[Value]
    ) -> list[Value]:
        results = [Value(self, x.shape, x.element) for x in like]
        spelling = f"{op} @{{callee}}({', '.join(['{}'] * len(operands))}){rest}"
        spelling += f" : ({_types(operands)}) -> ({_types(results)})"
        self._append(spelling, operands, results, callee)
        return results

    def _live_ops(self) -> list[Op]:
        needed = set(self.results)
        live = []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.results):
                needed.update(op.operands)
                live.append(op)
        return live[::-1]

    def _definition(self, module: "Module") -> str:
        """All that follows the name."""

        def typed(value: Value, attributes: Attributes) -> str:
            return f"{value.type} {text.dictionary(attributes)}" if attributes else value.type

        def listed(items: list[str]) -> str:
            line = ", ".join(items)
            return line if len(line) < _LONG_LINE / 2 else ",".join(f"\n      {x}" for x in items)

        names = dict(self._names)
        arguments = [
            f"{names[x]}: {typed(x, attributes)}"
            for x, attributes in zip(self.arguments, self._argument_attributes)
        ]
        results = list(map(typed, self.results, self._result_attributes))
        own = f" attributes {text.dictionary(self.attributes)}" if self.attributes else ""
        lines = [f"({listed(arguments)}) -> ({listed(results)}){own} {{"]
        for op in self._live_ops():
            for result in op.results:
                names[result] = f"%{len(names) - len(self.arguments)}"
            left = ", ".join(names[x] for x in op.results)
            callee = op.callee and text.identifier(module.add(op.callee).name)
            right = op.text.format(*(names[x] for x in op.operands), callee=callee)
            lines.append(f"    {left} = {right}{text.origin(op.location)}")
        returned = f" {', '.join(names[x] for x in self.results)} : {_types(self.results)}"
        return "\n".join([*lines, f"    return{returned if self.results else ''}", "  }"])


class Module:
    """`str` gives the model file."""

    def __init__(self, attributes: Attributes | None = None) -> None:
        self.attributes = {"nc.version": 1, **(attributes or {})}
        self._texts: dict[str, str] = {}
        self._added: dict[Function, Function] = {}
        self._private: dict[tuple[str, str], Function] = {}

    def add(self, function: Function) -> Function:
        """Takes a finished function with those that it calls, and gives the one that stands for it.

        That is an earlier one, if both are private and have one name and text. A private function
        whose name is taken gets a number.
        """
        if function not in self._added:
            self._added[function] = self._enter(function, function._definition(self))
        return self._added[function]

    def _enter(self, function: Function, definition: str) -> Function:
        name = function.name
        if not function.public:
            if (twin := self._private.setdefault((name, definition), function)) is not function:
                return twin
            number = 0
            while function.name in self._texts:
                number += 1
                function.name = f"{name}.{number}"
        assert function.name not in self._texts, f"two functions are named {name}"
        kind = "func.func" if function.public else "func.func private"
        self._texts[function.name] = f"  {kind} @{text.identifier(function.name)}{definition}\n"
        return function

    def __str__(self) -> str:
        functions = "\n".join(self._texts.values())
        return f"module attributes {text.dictionary(self.attributes)} {{\n{functions}}}\n"


def _types(values: Sequence[Value]) -> str:
    return ", ".join(x.type for x in values)


def _check(value: Value) -> None:
    if not math.prod(value.shape):
        raise Unsupported(f"a tensor of shape {list(value.shape)} is empty")
    if value.rank > text.MAX_RANK:
        raise Unsupported(f"a tensor has {value.rank} axes, and the limit is {text.MAX_RANK}")
