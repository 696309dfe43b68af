"""Tensors, and the `nc` ops on them. Operands broadcast as in NumPy; types are never promoted."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .text import F32, I1, I32, Element, Shape, Unsupported, as_elements, dense, tensor_type

if TYPE_CHECKING:
    from .functions import Function

Number = bool | int | float


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in zip(*padded))


@dataclass(eq=False)
class Value:
    """An argument or a result of an op. `==` is identity: use `compare` for elements."""

    function: Function
    shape: Shape
    element: Element
    #: What every element is, if this is a splat constant.
    number: Number | None = None
    #: The value that this one reshapes.
    reshaped: Value | None = None
    #: The value that this one transposes, and the order.
    transposed: tuple[Value, list[int]] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.element)

    def axis(self, axis: int) -> int:
        """Counts a negative axis from the end."""
        return axis % max(self.rank, 1)

    def shape_with(self, axis: int, size: int) -> Shape:
        axis = self.axis(axis)
        return (*self.shape[:axis], size, *self.shape[axis + 1 :])

    def like(self, number: Number) -> Value:
        return self.function.full(self.shape, number, self.element)

    # Pointwise ops

    def apply(self, op: str, *others: Value | Number) -> Value:
        """`nc.OP` of operands that have the result's type, such as "exp", "max" or "softmax"."""
        operands = _broadcast(self, *others)
        x = operands[0]
        text = f"nc.{op} {', '.join(['{}'] * len(operands))} : {x.type}"
        return self.function.op(text, operands, x.shape, x.element)

    def compare(self, predicate: str, other: Value | Number) -> Value:
        a, b = _broadcast(self, other)
        text = f"nc.compare {predicate} {{}}, {{}} : {a.type}"
        return self.function.op(text, [a, b], a.shape, I1)

    def to(self, element: Element) -> Value:
        if element == self.element:
            return self
        if self.number is not None and self.element != F32:
            return self.function.full(self.shape, self.number, element)
        return self._map("nc.convert {}", self.shape, element)

    def stop_gradient(self) -> Value:
        return self.apply("stop_gradient") if self.element == F32 and self.number is None else self

    def __add__(self, other: Value | Number) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Value | Number) -> Value:
        return self.apply("sub", other)

    def __mul__(self, other: Value | Number) -> Value:
        return self.apply("mul", other)

    def __truediv__(self, other: Value | Number) -> Value:
        """Integers round toward zero."""
        return self.apply("div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: Number) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: Number) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.apply("neg")

    def __and__(self, other: Value | bool) -> Value:
        return self.apply("and", other)

    def __or__(self, other: Value | bool) -> Value:
        return self.apply("or", other)

    def __invert__(self) -> Value:
        return self.apply("not")

    def __lt__(self, other: Value | Number) -> Value:
        return self.compare("lt", other)

    def __le__(self, other: Value | Number) -> Value:
        return self.compare("le", other)

    def __gt__(self, other: Value | Number) -> Value:
        return self.compare("gt", other)

    def __ge__(self, other: Value | Number) -> Value:
        return self.compare("ge", other)

    # Moving elements

    def _map(self, text: str, shape: Shape, element: Element | None = None) -> Value:
        element = element or self.element
        text += f" : {self.type} -> {tensor_type(shape, element)}"
        return self.function.op(text, [self], shape, element)

    def _view(self, text: str, shape: Shape) -> Value:
        if self.number is not None:
            return self.function.full(shape, self.number, self.element)
        return self._map(text, shape)

    def broadcast(self, shape: Sequence[int], axes: Iterable[int] | None = None) -> Value:
        """Axis `i` becomes `axes[i]`; by default the last axes meet."""
        shape = tuple(shape)
        if shape == self.shape:
            return self
        axes = range(len(shape) - self.rank, len(shape)) if axes is None else axes
        return self._view(f"nc.broadcast {{}} axes {list(axes)}", shape)

    def reshape(self, shape: Sequence[int]) -> Value:
        """One size may be -1."""
        shape = tuple(size if size >= 0 else self.size // -math.prod(shape) for size in shape)
        if shape == self.shape:
            return self
        if self.reshaped:
            return self.reshaped.reshape(shape)
        result = self._view("nc.reshape {}", shape)
        result.reshaped = self
        return result

    def transpose(self, order: Iterable[int]) -> Value:
        order = [self.axis(axis) for axis in order]
        if order == sorted(order):
            return self
        if self.transposed:
            source, first = self.transposed
            return source.transpose(first[axis] for axis in order)
        shape = tuple(self.shape[axis] for axis in order)
        result = self._view(f"nc.transpose {{}} order {order}", shape)
        result.transposed = self, order
        return result

    def move_axis(self, source: int, target: int) -> Value:
        order = list(range(self.rank))
        if order:
            order.insert(self.axis(target), order.pop(source))
        return self.transpose(order)

    def slice(self, axis: int, start: int, length: int) -> Value:
        if length == self.shape[axis]:
            return self
        text = f"nc.slice {{}} axis {self.axis(axis)} from {start}"
        return self._view(text, self.shape_with(axis, length))

    def pad(self, axis: int, start: int, length: int) -> Value:
        """Among zeros, in an axis of this length."""
        if length == self.shape[axis]:
            return self
        text = f"nc.pad {{}} axis {self.axis(axis)} from {start}"
        return self._map(text, self.shape_with(axis, length))

    def dynamic_slice(self, axis: int, start: Value, length: int) -> Value:
        shape = self.shape_with(axis, length)
        types = _signature([self, start], shape, self.element)
        text = f"nc.dynamic_slice {{}} axis {self.axis(axis)} from {{}} : {types}"
        return self.function.op(text, [self, start], shape, self.element)

    def update(self, axis: int, start: Value, part: Value) -> Value:
        types = f"{self.type}, {part.type}, {start.type}"
        text = f"nc.update {{}}, {{}} axis {self.axis(axis)} from {{}} : {types}"
        return self.function.op(text, [self, part, start], self.shape, self.element)

    def gather(self, ids: Value) -> Value:
        """The rows with these ids."""
        if self.element == I1:
            return self.to(I32).gather(ids).to(I1)
        shape = ids.shape + self.shape[1:]
        text = f"nc.gather {{}}, {{}} : {_signature([self, ids], shape, self.element)}"
        return self.function.op(text, [self, ids], shape, self.element)

    def scatter_add(self, ids: Value, rows: Value) -> Value:
        text = f"nc.scatter_add {{}}, {{}}, {{}} : {self.type}, {ids.type}, {rows.type}"
        return self.function.op(text, [self, ids, rows], self.shape, self.element)

    def take(self, indices: Value, axis: int) -> Value:
        types = _signature([self, indices], indices.shape, self.element)
        text = f"nc.take {{}}, {{}} axis {self.axis(axis)} : {types}"
        return self.function.op(text, [self, indices], indices.shape, self.element)

    def scatter(self, indices: Value, updates: Value, axis: int) -> Value:
        """Adds the updates along an axis."""
        types = f"{self.type}, {indices.type}, {updates.type}"
        text = f"nc.scatter {{}}, {{}}, {{}} axis {self.axis(axis)} : {types}"
        return self.function.op(text, [self, indices, updates], self.shape, self.element)

    # Sums and composites

    def reduce(self, kind: str, axes: Iterable[int], keep: bool = False) -> Value:
        """The "sum" or "max". With `keep`, the axes stay, with a size of 1."""
        axes = sorted({self.axis(axis) for axis in axes})
        if not axes or not self.rank:
            return self
        shape = tuple(size for axis, size in enumerate(self.shape) if axis not in axes)
        result = self._map(f"nc.reduce {kind} {{}} axes {axes}", shape)
        kept = [1 if axis in axes else size for axis, size in enumerate(self.shape)]
        return result.reshape(kept) if keep else result

    def count(self, axes: Iterable[int], keep: bool = False) -> Value:
        """How many elements these axes hold, as f32.

        A constant would keep the old size under another batch size. This follows the axes when
        they are resized, and then folds, so the elements are never read.
        """
        present = self if self.element == I1 else self.compare("eq", self)
        return (present | True).to(F32).reduce("sum", axes, keep)

    def cumsum(self, axis: int) -> Value:
        text = f"nc.cumsum {{}} axis {self.axis(axis)} : {self.type}"
        return self.function.op(text, [self], self.shape, self.element)

    def topk(self, k: int) -> Value:
        """The indices of the largest elements along the last axis."""
        return self._map("nc.topk {}", self.shape_with(-1, k), I32)

    def norm(self, op: str, eps: float) -> Value:
        """The "rms_norm", "layer_norm" or "l2_norm" over the last axis."""
        if not 0 <= eps < math.inf:
            raise Unsupported(f"eps is {eps}")
        digits = dense(as_elements(eps, F32)).removeprefix("dense<").removesuffix(">")
        return self.function.op(f"nc.{op} {{}} eps {digits} : {self.type}", [self], self.shape, F32)

    def __matmul__(self, other: Value) -> Value:
        """`[batch..., rows..., k]` times `[batch..., k, n]`, with no broadcasting."""
        if self.element != F32:
            raise Unsupported("a matmul takes no integers")
        shape = self.shape[:-1] + other.shape[-1:]
        reads = " reads bf16" if self.function.reads_bf16 else ""
        text = f"nc.matmul {{}}, {{}}{reads} : {_signature([self, other], shape, F32)}"
        return self.function.op(text, [self, other], shape, F32)


def _signature(operands: Iterable[Value], shape: Shape, element: Element) -> str:
    return f"{', '.join(x.type for x in operands)} -> {tensor_type(shape, element)}"


def _broadcast(first: Value, *others: Value | Number) -> list[Value]:
    shape = broadcast_shapes(first.shape, *(x.shape for x in others if isinstance(x, Value)))
    return [
        x.broadcast(shape) if isinstance(x, Value) else first.function.full(shape, x, first.element)
        for x in (first, *others)
    ]


def where(condition: Value, a: Value | Number, b: Value | Number) -> Value:
    """Two numbers give f32."""
    element = next((x.element for x in (a, b) if isinstance(x, Value)), F32)
    full = condition.function.full
    operands = _broadcast(
        condition, *(x if isinstance(x, Value) else full((), x, element) for x in (a, b))
    )
    text = f"nc.select {{}}, {{}}, {{}} : {operands[1].type}"
    return condition.function.op(text, operands, operands[1].shape, element)


def concat(parts: Sequence[Value], axis: int) -> Value:
    """Empty parts are left out."""
    parts = [x for x in parts if x.size] or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    shape = first.shape_with(axis, sum(x.shape[axis] for x in parts))
    text = f"nc.concat {', '.join(['{}'] * len(parts))} axis {first.axis(axis)}"
    text += f" : {_signature(parts, shape, first.element)}"
    return first.function.op(text, parts, shape, first.element)
