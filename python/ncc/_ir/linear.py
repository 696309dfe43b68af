"""Gives a value the gradient that a user's backward pass computes.

A backward pass maps the gradients `g` of some results to those of the inputs, `B(g)`. Where `B` is
linear, the gradient of `sum(B(g) * t)` by `g` is a tangent `J(t)`, and the gradient of `J(t)` by `t`
is `B` again. So adding `J(t)` to the results, with `t` zero but sending its gradient to the inputs,
changes no value and gives every gradient.
"""

from collections.abc import Sequence

from .functions import Function, Op
from .text import F32, Unsupported
from .values import Value, where

#: Linear in these operands together.
_SUMS = {
    "add": slice(2),
    "sub": slice(2),
    "concat": slice(None),
    "select": slice(1, 3),
    "scatter": slice(0, 3, 2),
    "scatter_add": slice(0, 3, 2),
    **dict.fromkeys(
        "neg div broadcast reshape transpose slice pad gather take cumsum reduce".split(), slice(1)
    ),
}
#: Linear in either operand.
_PRODUCTS = ("mul", "matmul")


def straight_through(value: Value, x: Value) -> Value:
    """`value`, with its gradient going to `x`."""
    return value.stop_gradient() + _zero_with_gradient_of(x)


def _zero_with_gradient_of(x: Value) -> Value:
    finite = where(x.apply("abs") < float("inf"), x, 0)
    return finite - finite.stop_gradient()


def _is_linear(op: Op, linear: dict[Value, bool]) -> bool:
    """`linear` holds the values that depend on the gradients."""
    name, kind, *_ = op.text.removeprefix("nc.").split()
    varying = [x for x in op.operands if x in linear]
    if not all(linear[x] for x in varying) or kind == "max":
        return False
    if name in _PRODUCTS:
        return len(varying) == 1
    terms = op.operands[_SUMS.get(name, slice(0))]
    is_sum = all(x in linear or x.number == 0 for x in terms)
    return is_sum and len(varying) == sum(x in linear for x in terms)


def with_backward(
    results: Sequence[Value],
    result_gradients: Sequence[Value],
    inputs: Sequence[Value],
    input_gradients: Sequence[Value],
) -> list[Value]:
    """The results, with a gradient that follows the ops between the two lists of gradients."""
    f = results[0].function
    pairing = Function("custom_backward", public=False)
    copies: dict[Value, Value] = {}
    passed: list[Value] = []

    def copy(x: Value) -> Value:
        if x.number is not None:
            return pairing.full(x.shape, x.number, x.element)
        if x not in copies:
            passed.append(x)
            copies[x] = pairing.argument(x.shape, x.element)
        return copies[x]

    linear = dict.fromkeys(result_gradients, True)
    for x in linear:
        copy(x)
    for op in f.ops:
        # `Value.count` reads no element.
        counts = op.text.startswith("nc.or") and op.operands[1].number is True
        if not counts and any(x in linear for x in op.operands):
            pairing.location, result = op.location, op.results[0]
            operands = list(map(copy, op.operands))
            copies[result] = pairing.op(op.text, operands, result.shape, result.element)
            linear[result] = _is_linear(op, linear)
    pairing.location = f.location
    total = pairing.full((), 0, F32)
    zeros = list(map(_zero_with_gradient_of, inputs))
    for zero, gradient in zip(zeros, input_gradients):
        if not linear.get(gradient, gradient.number == 0):
            raise Unsupported("its backward is not linear in the gradient that it is given")
        terms = copy(gradient) * copy(zero)
        total = total + terms.reduce("sum", range(terms.rank))
    pairing.returns([total])
    operands = [x if x in zeros else x.stop_gradient() for x in passed]
    _, *tangents = f.grad(pairing, operands, range(len(results)))
    return list(map(straight_through, results, tangents))
