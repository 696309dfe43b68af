"""How a primitive is entered in the table, and how JAX's types are held.

Every float is an f32, and every integer an i32: a narrower one by its value, and a uint32 by its
bits. A key is an i32 seed.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from ..._ir import F32, I1, I32, Element, Function, Shape, Unsupported, Value

AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])

RULES: dict[str, Callable[..., Any]] = {}
#: The primitives whose results hold only elements of their first operand.
VIEWS: set[str] = set()


def rule(names: str, *, view: bool = False) -> Callable[[AnyFunction], AnyFunction]:
    """The function gets a `Call` and the operands. Its results get the types that JAX gives."""

    def enter(function: AnyFunction) -> AnyFunction:
        RULES.update(dict.fromkeys(names.split(), function))
        VIEWS.update(names.split() if view else ())
        return function

    return enter


def is_key(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def is_float(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating))


def is_complex(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.complexfloating))


def element_of(dtype: Any) -> Element:
    if is_key(dtype) or (np.issubdtype(dtype, np.integer) and dtype != np.uint64):
        return I32
    if dtype == np.bool_:
        return I1
    if is_complex(dtype) or (is_float(dtype) and dtype.itemsize > 1):
        return F32
    raise Unsupported(f"there are no tensors of {dtype}")


def stored(array: Any) -> np.ndarray[Any, Any]:
    """The elements as ncc holds them."""
    array = np.asarray(array)
    if array.dtype == np.float64:
        # A mask of the lowest f64 stays finite.
        largest = np.finfo(np.float32).max
        array = np.where(np.isinf(array), array, np.clip(array, -largest, largest))
    if is_float(array.dtype):
        return array.astype(np.float32, copy=False)
    return array.astype(np.int32) if array.dtype == np.uint32 else array


class Span(NamedTuple):
    """The least and the greatest value of an integer."""

    low: int
    high: int


class Origin(NamedTuple):
    eqn: JaxprEqn
    operands: list[Value]
    place: int


@dataclass
class Facts:
    """What is known of a value."""

    origin: Origin | None = None
    span: Span | None = None
    #: Its elements, if it is a constant.
    array: Any = None
    #: Whether constants alone give it.
    is_fixed: bool = False
    reads_inputs: bool = False
    has_gradient: bool = False


@dataclass
class Notes:
    """What the walks over one model find out."""

    facts: dict[Value, Facts] = field(default_factory=lambda: defaultdict(Facts))
    #: Only views of the tokens have this very span.
    tokens: Span | None = None
    #: The rows of each table that the tokens index.
    vocabularies: set[int] = field(default_factory=set)

    def span(self, x: Value) -> Span | None:
        if x.number is None or x.element == F32:
            return self.facts[x].span
        return Span(int(x.number), int(x.number))


@dataclass
class Call:
    """What a rule knows besides the operands."""

    f: Function
    eqn: JaxprEqn
    notes: Notes
    #: For each variable of the jaxpr, a transpose that reads it.
    transposes: Mapping[Any, JaxprEqn]
    #: Whether this is part of a user's rule for a gradient, which is not itself differentiated.
    is_backward: bool

    def __getitem__(self, name: str) -> Any:
        return self.eqn.params[name]

    def ints(self, name: str) -> list[int]:
        return [int(each) for each in self[name]]

    @property
    def shape(self) -> Shape:
        return tuple(map(int, self.eqn.outvars[0].aval.shape))

    @property
    def dtype(self) -> Any:
        return self.eqn.outvars[0].aval.dtype

    @property
    def element(self) -> Element:
        return element_of(self.dtype)

    def given(self, place: int = 0) -> Any:
        """An operand's dtype."""
        return self.eqn.invars[place].aval.dtype

    def origin(self, x: Value, names: str) -> Origin | None:
        """How `x` was made, if it was by one of these primitives."""
        origin = self.notes.facts[x].origin
        return origin if origin and origin.eqn.primitive.name in names.split() else None

    def signed(self, x: Value, place: int = 0) -> Value:
        """Maps the order of an operand's dtype to that of its element type, and back."""
        return x + -(2**31) if self.given(place) == np.uint32 else x
