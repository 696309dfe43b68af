"""Translates a jaxpr, one equation after another."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from .._ir import F32, I1, I32, Function, Location, Unsupported, Value, concat, constants
from .._ir.text import as_elements
from .lines import location_of
from .ops.complex import Pair, apply_to_complex
from .ops.spans import fitted
from .ops.table import (
    RULES,
    Call,
    Facts,
    Notes,
    Origin,
    Span,
    element_of,
    is_complex,
    is_float,
    is_key,
    stored,
)

#: A mask with no simple structure still stands in the text up to this size, so that it can fold.
MAX_MASK_ELEMENTS = 1 << 20

#: The rules of primitives that hold jaxprs. Each gets the scope, the equation and its items.
REGIONS: dict[str, Callable[..., list["Item"]]] = {}


@dataclass(eq=False)
class Known:
    """A fixed key, or what comes of one. JAX works it out, so the numbers are its own."""

    array: Any


@dataclass(frozen=True)
class Fault:
    """A result that cannot be had. It is an error only if a result of the model needs it."""

    causes: frozenset[tuple[str, Location | None]]


class Blocked(Exception):
    """By the `Fault` that is its argument."""


Item = Value | Pair | Known | Fault


def require_no_fault(items: Iterable[Item]) -> None:
    if causes := [each.causes for each in items if isinstance(each, Fault)]:
        raise Blocked(Fault(frozenset().union(*causes)))


class Captured:
    """The large constants of a model, which become frozen parameters. Equal ones are one."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._names: dict[tuple[Any, ...], str] = {}

    def name(self, array: np.ndarray[Any, Any], preferred: str = "") -> str:
        key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
        name = self._names.setdefault(key, preferred or f"captured.{len(self._names)}")
        self.arrays.setdefault(name, array)
        return name


@dataclass
class _Callee:
    scope: "Scope"
    results: list[Item]


class Scope:
    """The function that is being written."""

    def __init__(
        self, f: Function, notes: Notes, captured: Captured, frozen: Mapping[str, Value]
    ) -> None:
        self.f, self.notes, self._captured = f, notes, captured
        self._frozen = dict(frozen)
        self._callees: dict[tuple[Any, ...], _Callee] = {}
        #: Whether this is a user's rule for a gradient, which must be one run of plain ops.
        self.is_backward = False
        #: Whether the equations take the line of the call that they are in.
        self.keeps_location = False

    # Constants

    def item(self, array: Any, dtype: Any) -> Item:
        if is_key(dtype):
            return Known(array)
        array = np.asarray(array).astype(dtype, copy=False)
        # Such may be the words of a key.
        if dtype == np.uint32 and array.ndim:
            return Known(array)
        return self._constant(array)

    def _constant(self, array: Any) -> Value | Pair:
        if is_key(array.dtype):
            words = np.asarray(jax.random.key_data(array))
            array = words[..., 0] * np.uint32(0x3C6EF35F) + words[..., -1]
        array = np.asarray(array)
        if is_complex(array.dtype):
            return Pair(self._tensor(array.real), self._tensor(array.imag))
        return self._tensor(array)

    def _tensor(self, given: np.ndarray[Any, Any]) -> Value:
        array, element = stored(given), element_of(given.dtype)
        half = array.shape[-1] // 2 if array.ndim > 1 else 0
        if not array.size:
            value = self.f.full(array.shape, 0, element)
        elif constants.stands_in_text(array) or (element == I1 and array.size <= MAX_MASK_ELEMENTS):
            value = constants.write(self.f, array, element)
        elif np.array_equal(array[..., :half], array[..., half:]):
            # RoPE is raised only if it shows that its doubled tables are.
            value = concat([self._tensor(given[..., :half])] * 2, -1)
        else:
            # Checkpoints hold no booleans.
            array = as_elements(array, F32 if element == I1 else element)
            value = self._frozen_parameter(self._captured.name(array)).to(element)
        span = Span(int(array.min()), int(array.max())) if element == I32 and array.size else None
        self.notes.facts[value] = Facts(span=span, array=given, is_fixed=True)
        return value

    def _frozen_parameter(self, name: str) -> Value:
        if name not in self._frozen:
            array = self._captured.arrays[name]
            self._frozen[name] = self.f.argument(array.shape, element_of(array.dtype), name=name)
        return self._frozen[name]

    def value(self, item: Item) -> Any:
        """As a `Value` or a `Pair`."""
        require_no_fault([item])
        if not isinstance(item, Known):
            return item
        return self._constant(item.array)

    def is_fixed(self, item: Item) -> bool:
        if isinstance(item, Value):
            return item.number is not None or self.notes.facts[item].is_fixed
        return isinstance(item, Known)

    def evaluate(self, item: Any, aval: Any) -> Any:
        """The elements of a fixed item."""
        if isinstance(item, Known):
            return item.array
        if item.number is not None:
            return np.full(aval.shape, item.number).astype(aval.dtype)
        facts = self.notes.facts[item]
        if facts.array is None:
            assert facts.origin
            facts.array = self._bind(facts.origin.eqn, facts.origin.operands)[facts.origin.place]
        return facts.array if is_key(aval.dtype) else np.asarray(facts.array).astype(aval.dtype)

    def _bind(self, eqn: JaxprEqn, items: Sequence[Item]) -> list[Any]:
        arrays = [self.evaluate(item, var.aval) for item, var in zip(items, eqn.invars)]
        results = eqn.primitive.bind(*arrays, **eqn.params)
        return results if eqn.primitive.multiple_results else [results]

    # Equations

    def run(self, closed: Any, arguments: Sequence[Item]) -> list[Item]:
        """Writes a jaxpr, with its constants or without, in place."""
        jaxpr, outer = getattr(closed, "jaxpr", closed), self.f.location
        items: dict[Any, Item] = dict(zip(jaxpr.invars, arguments, strict=True))
        arrays = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))

        def read(var: Any) -> Item:
            try:
                if isinstance(var, Literal):
                    return self.item(var.val, var.aval.dtype)
                if var not in items:
                    items[var] = self.item(arrays[var], var.aval.dtype)
                return items[var]
            except Unsupported as error:
                return self._fault(f"a constant: {error}")

        transposes = {
            eqn.invars[0]: eqn
            for eqn in jaxpr.eqns
            if eqn.primitive.name == "transpose" and not isinstance(eqn.invars[0], Literal)
        }
        for eqn in jaxpr.eqns:
            self.f.location = outer if self.keeps_location else location_of(eqn) or outer
            results = self._apply(eqn, list(map(read, eqn.invars)), transposes)
            items.update(zip(eqn.outvars, results, strict=True))
        self.f.location = outer
        return list(map(read, jaxpr.outvars))

    def _fault(self, cause: str, items: Iterable[Item] = ()) -> Fault:
        earlier = (each.causes for each in items if isinstance(each, Fault))
        return Fault(frozenset({(cause, self.f.location)}).union(*earlier))

    def _apply(self, eqn: JaxprEqn, items: list[Item], transposes: Any) -> list[Item]:
        name = eqn.primitive.name
        try:
            if not eqn.outvars:
                return []
            if name in REGIONS:
                return REGIONS[name](self, eqn, items)
            return self._work_out(eqn, items) or self._translate(eqn, items, transposes)
        except Blocked as blocked:
            fault = blocked.args[0]
        except Unsupported as error:
            fault = self._fault(f"{name}: {error}" if str(error) else name, items)
        return [fault] * len(eqn.outvars)

    def _work_out(self, eqn: JaxprEqn, items: list[Item]) -> list[Item]:
        """Has JAX run what comes of a fixed key, and arithmetic on counters."""
        avals = [var.aval for var in (*eqn.invars, *eqn.outvars)]
        if not items or not all(map(self.is_fixed, items)) or any(jaxprs_in_params(eqn.params)):
            return []
        if any(isinstance(each, Known) for each in items) or is_key(avals[-1].dtype):
            if eqn.primitive.name == "lt" and avals[-1].shape and is_float(avals[0].dtype):
                warnings.warn(
                    "a mask is drawn from a fixed key, so it is the same in every step; "
                    "give the function a parameter named `key` to draw anew",
                    stacklevel=1,
                )
            return list(map(Known, self._bind(eqn, items)))
        if eqn.primitive.name in RULES and all(_is_counter(aval) for aval in avals):
            return list(map(self._constant, self._bind(eqn, items)))
        return []

    def _translate(self, eqn: JaxprEqn, items: list[Item], transposes: Any) -> list[Item]:
        name, avals = eqn.primitive.name, [var.aval for var in eqn.outvars]
        variables = (*eqn.invars, *eqn.outvars)
        has_pairs = any(is_complex(getattr(var.aval, "dtype", bool)) for var in variables)
        if name not in RULES and not has_pairs:
            raise Unsupported("")
        require_no_fault(items)
        if not any(aval.size for aval in avals):
            return [self.f.full(aval.shape, 0, element_of(aval.dtype)) for aval in avals]
        c = Call(self.f, eqn, self.notes, transposes, self.is_backward)
        operands = list(map(self.value, items))
        results: Any = (apply_to_complex if has_pairs else RULES[name])(c, *operands)
        results = results if isinstance(results, list) else [results]
        sources = [x for each in operands for x in (each if isinstance(each, Pair) else [each])]
        for place, (x, aval) in enumerate(zip(results, avals, strict=True)):
            parts = []
            for part in x if isinstance(x, Pair) else [x]:
                part = part.to(element_of(aval.dtype)).broadcast(tuple(map(int, aval.shape)))
                if not is_key(aval.dtype) and part.element == I32:
                    part = fitted(c, part, aval.dtype, operands)
                if all(part is not source for source in sources):
                    self.derive(part, sources, None if has_pairs else Origin(eqn, operands, place))
                parts.append(part)
            results[place] = Pair(*parts) if isinstance(x, Pair) else parts[0]
        return results

    def derive(self, x: Value, sources: Sequence[Value], origin: Origin | None = None) -> Value:
        """Notes what `x` is computed from."""
        facts, others = self.notes.facts[x], [self.notes.facts[each] for each in sources]
        if facts.origin is None:
            stops = origin is not None and origin.eqn.primitive.name == "stop_gradient"
            facts.origin = origin
            facts.is_fixed = origin is not None and all(map(self.is_fixed, sources))
            facts.reads_inputs |= any(each.reads_inputs for each in others)
            facts.has_gradient |= (
                x.element == F32 and not stops and any(each.has_gradient for each in others)
            )
        return x

    # Calls

    def call(self, name: str, closed: Any, arguments: Sequence[Item]) -> list[Item]:
        """Writes a jaxpr as a function of its own, once for arguments that are alike."""
        values = [each for each in arguments if isinstance(each, Value)]
        gives_pairs = any(
            is_complex(var.aval.dtype) for var in getattr(closed, "jaxpr", closed).outvars
        )
        if self.is_backward or len(values) < len(arguments) or gives_pairs:
            return self.run(closed, arguments)
        facts = [_passed_on(self.notes.facts[x]) for x in values]
        key = (id(closed), repr([(x.number, each) for x, each in zip(values, facts)]))
        if key not in self._callees:
            self._callees[key] = self._write_callee(name, closed, values, facts)
        callee, inner = self._callees[key].scope, self._callees[key].results
        operands = [x for x in values if x.size and x.number is None]
        operands += map(self._frozen_parameter, callee._frozen)
        outer = iter(self.f.call(callee.f, operands) if callee.f.results else ())
        results: list[Item] = []
        for x in inner:
            if isinstance(x, Value):
                results.append(result := self.f.copy_of(x) or next(outer))
                self.notes.facts[result] = _passed_on(self.notes.facts[x])
            else:
                results.append(x)
        return results

    def _write_callee(
        self, name: str, closed: Any, values: Sequence[Value], facts: Sequence[Facts]
    ) -> _Callee:
        f = Function(name, public=False)
        f.location = self.f.location
        scope = Scope(f, self.notes, self._captured, {})
        arguments = [f.copy_of(x) or f.argument(x.shape, x.element) for x in values]
        self.notes.facts.update(zip(arguments, facts))
        results = scope.run(closed, arguments)
        f.returns([x for x in results if isinstance(x, Value) and x.size and x.number is None])
        return _Callee(scope, results)


def _passed_on(facts: Facts) -> Facts:
    """Those that hold on the other side of a call."""
    return replace(facts, origin=None, array=None, is_fixed=False)


def _is_counter(aval: Any) -> bool:
    return not aval.shape and not is_key(aval.dtype) and aval.dtype.kind in "biu"
