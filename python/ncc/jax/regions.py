"""Primitives that hold jaxprs: calls, loops, branches, and functions with a gradient of their own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, DropVar, JaxprEqn, Literal, jaxpr_as_fun

from .._ir import F32, Unsupported, Value, where, with_backward
from .._ir.arithmetic import equal, logaddexp
from .._ir.views import stacked
from .lines import function_of
from .ops.table import element_of
from .walk import REGIONS, Fault, Item, Known, Scope, require_no_fault

#: Loops are unrolled.
MAX_STEPS = 4096

Region = Callable[[Scope, JaxprEqn, list[Item]], list[Item]]


def region(names: str) -> Callable[[Region], Region]:
    def enter(function: Region) -> Region:
        REGIONS.update(dict.fromkeys(names.split(), function))
        return function

    return enter


def _real(scope: Scope, items: Sequence[Item]) -> list[Value]:
    require_no_fault(items)
    values = list(map(scope.value, items))
    if not all(isinstance(each, Value) for each in values):
        raise Unsupported("it takes no complex numbers")
    return values


def _in_place(scope: Scope, closed: Any, items: Sequence[Item]) -> list[Item]:
    """JAX traces its own functions once, so their equations have the lines of the first call."""
    before, scope.keeps_location = scope.keeps_location, function_of(closed)[1]
    try:
        return scope.run(closed, items)
    finally:
        scope.keeps_location = before


region("jit pjit")(lambda scope, eqn, items: _in_place(scope, eqn.params["jaxpr"], items))
region("closed_call")(lambda scope, eqn, items: scope.run(eqn.params["call_jaxpr"], items))
# ncc decides for itself what to compute again.
region("remat2")(lambda scope, eqn, items: scope.call("checkpoint", eqn.params["jaxpr"], items))

# Loops


def _slices(scope: Scope, item: Item, aval: Any) -> list[Item]:
    """Along the first axis. Layers' numbers become constants, which masks and indices need."""
    if isinstance(item, Fault):
        return [item] * aval.shape[0]
    if isinstance(item, Known):
        return list(map(Known, item.array))
    if scope.is_fixed(item) and len(aval.shape) == 1:
        return [scope.item(each, aval.dtype) for each in scope.evaluate(item, aval)]
    (x,) = _real(scope, [item])
    return [scope.derive(x.slice(0, at, 1).reshape(x.shape[1:]), [x]) for at in range(x.shape[0])]


@region("scan")
def scan(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    body, length = eqn.params["jaxpr"], eqn.params["length"]
    if length > MAX_STEPS:
        raise Unsupported(f"it has {length} steps, and the limit is {MAX_STEPS}")

    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.shape == b.aval.shape for a, b in zip(outer, inner, strict=True))

    whole = unstacked(eqn.invars, body.jaxpr.invars)
    carried = unstacked(eqn.outvars, body.jaxpr.outvars)
    shared, carry = items[: whole - carried], items[whole - carried : whole]
    slices = [_slices(scope, x, var.aval) for x, var in zip(items[whole:], eqn.invars[whole:])]
    steps: list[list[Item]] = [[]] * length
    for at in reversed(range(length)) if eqn.params["reverse"] else range(length):
        results = scope.call("step", body, [*shared, *carry, *(each[at] for each in slices)])
        carry, steps[at] = results[:carried], results[carried:]

    def joined(place: int, aval: Any) -> Item:
        if not length:
            return scope.f.full(aval.shape, 0, element_of(aval.dtype))
        parts = [step[place] for step in steps]
        if fault := next((each for each in parts if isinstance(each, Fault)), None):
            return fault
        values = _real(scope, parts)
        return scope.derive(stacked(values, 0), values)

    return [*carry, *(joined(at, var.aval) for at, var in enumerate(eqn.outvars[carried:]))]


def _number(scope: Scope, item: Item) -> Any:
    """Of a scalar that constants give, or else None."""
    require_no_fault([item])
    return item.array.item() if isinstance(item, Known) else scope.value(item).number


@region("while")
def while_loop(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    first = eqn.params["cond_nconsts"]
    second = first + eqn.params["body_nconsts"]
    carry = items[second:]
    for _ in range(MAX_STEPS + 1):
        (goes_on,) = scope.run(eqn.params["cond_jaxpr"], [*items[:first], *carry])
        if (number := _number(scope, goes_on)) is None:
            raise Unsupported("its steps must be counted by integers that depend on no input")
        if not number:
            return carry
        carry = scope.call("step", eqn.params["body_jaxpr"], [*items[first:second], *carry])
    raise Unsupported(f"it has more than {MAX_STEPS} steps")


# Branches


@region("platform_index")
def platform_index(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    """The CPU's branch is the one without kernels of a vendor."""
    for number, platforms in enumerate(eqn.params["platforms"]):
        if platforms is None or "cpu" in platforms:
            return [scope.item(number, eqn.outvars[0].aval.dtype)]
    raise Unsupported("it has no branch for the CPU")


@region("cond")
def cond(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    """All branches run. One that is not taken sends no gradient, not even a NaN."""
    branches, index, operands = eqn.params["branches"], items[0], items[1:]
    if (number := _number(scope, index)) is not None:
        return scope.run(branches[min(max(int(number), 0), len(branches) - 1)], operands)
    results: list[Value] = []
    for number, branch in enumerate(branches):
        taken = scope.derive(equal(scope.value(index), number), [scope.value(index)])
        guarded = [
            scope.derive(where(taken, x, x.stop_gradient()), [x, taken])
            if _has_gradient(scope, x) and isinstance(x, Value) and not scope.is_backward
            else x
            for x in operands
        ]
        own = _real(scope, scope.run(branch, guarded))
        results = [
            scope.derive(where(taken, a, b), [taken, a, b]) for a, b in zip(own, results)
        ] or own
    return list(results)


# Gradients


def _has_gradient(scope: Scope, item: Item) -> bool:
    parts = item if isinstance(item, tuple) else [item]
    return any(isinstance(x, Value) and scope.notes.facts[x].has_gradient for x in parts)


#: Functions of JAX with a rule, spelled so that ncc's gradient is that rule.
_RULES_OF_JAX: dict[str, Callable[..., Value]] = {
    "relu": lambda x: x.apply("max", 0),
    "relu6": lambda x: x.apply("max", 0).apply("min", 6),
    "logaddexp": logaddexp,
}


def _alone(eqn: JaxprEqn, variables: list[Any], outputs: list[Any]) -> Callable[..., Any]:
    """The equation as a function."""
    empty = jax.make_jaxpr(lambda: ())().jaxpr
    jaxpr = empty.replace(invars=variables, outvars=outputs, eqns=[eqn], effects=eqn.effects)
    function: Callable[..., Any] = jaxpr_as_fun(ClosedJaxpr(jaxpr, []))
    return function


def _examples(variables: Iterable[Any]) -> list[Any]:
    avals = [var.aval for var in variables]
    return [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in avals]


@contextmanager
def _tracing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unsupported(str(error).strip().partition("\n")[0]) from error


def _pullback(eqn: JaxprEqn, variables: list[Any], active: list[Any], outputs: list[Any]) -> Any:
    """The jaxpr from the variables and the outputs' gradients to those of the active variables."""
    function = _alone(eqn, variables, outputs)

    def backward(given: list[Any], gradients: list[Any]) -> Any:
        def forward(*varied: Any) -> Any:
            return function(*(dict(zip(variables, given)) | dict(zip(active, varied))).values())

        return jax.vjp(forward, *(given[variables.index(var)] for var in active))[1](gradients)

    with _tracing():
        return jax.make_jaxpr(backward)(_examples(variables), _examples(outputs))


def _operands(eqn: JaxprEqn, items: Sequence[Item]) -> dict[Any, Item]:
    return {var: x for var, x in zip(eqn.invars, items) if not isinstance(var, Literal)}


@region("custom_jvp_call custom_vjp_call")
def custom(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    closed = eqn.params["call_jaxpr"]
    name, is_jaxs = function_of(closed)
    # A user's rule around one of JAX's functions takes that function's name.
    is_jaxs &= not any(each.primitive.name == "custom_jvp_call" for each in closed.jaxpr.eqns)
    if is_jaxs and name in _RULES_OF_JAX and any(_has_gradient(scope, x) for x in items):
        operands = _real(scope, items)
        return [scope.derive(_RULES_OF_JAX[name](*operands), operands)]
    results = _in_place(scope, closed, items)
    # The rule of softmax is the derivative of its ops.
    if is_jaxs and name == "_softmax":
        return results
    return _with_own_gradient(scope, eqn, items, results, name)


@region("call_hi_primitive")
def high_level(scope: Scope, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
    """JAX expands such a primitive into others, but differentiates it by its own rule."""
    given = _operands(eqn, items)
    with _tracing():
        traced = jax.jit(_alone(eqn, list(given), eqn.outvars)).trace(*_examples(given))
        closed = traced.lojax.jaxpr
    results = _in_place(scope, closed, list(given.values()))
    return _with_own_gradient(scope, eqn, items, results, " ".join(map(str, eqn.params.values())))


def _with_own_gradient(
    scope: Scope, eqn: JaxprEqn, items: list[Item], results: list[Item], name: str
) -> list[Item]:
    """The equation's results, with the gradient that JAX takes of it."""
    given = _operands(eqn, items)
    active = [var for var, x in given.items() if _has_gradient(scope, x)]
    places = [
        place
        for place, var in enumerate(eqn.outvars)
        if not isinstance(var, DropVar) and element_of(var.aval.dtype) == F32
    ]
    if scope.is_backward or not active or not places:
        return results
    try:
        values = _real(scope, [results[place] for place in places])
        inputs = _real(scope, [given[var] for var in active])
        pullback = _pullback(eqn, list(given), active, [eqn.outvars[place] for place in places])
        # Any new values of these shapes will do.
        gradients = [x.apply("stop_gradient") for x in values]
        scope.is_backward = True
        found = _real(scope, scope.run(pullback, [*given.values(), *gradients]))
        for place, x in zip(places, with_backward(values, gradients, inputs, found)):
            results[place] = scope.derive(x, inputs)
    except Unsupported as error:
        raise Unsupported(f"{name}: {error}") from None
    finally:
        scope.is_backward = False
    return results
