"""A JAX function as a model file: its `forward`, and the user's loss if there is one."""

import functools
import inspect
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._ir import F32, Function, Module, Shape, Value
from .._ir.entries import ModelFunction
from .._programs import Error
from . import regions  # noqa: F401
from .lines import is_users
from .ops.random import folded
from .ops.table import Facts, Notes, Span, element_of, is_float, stored
from .trees import Tree
from .walk import Captured, Fault, Item, Scope

#: A function with a parameter of such a name gets a new key in each training step.
_KEY_NAMES = ("key", "rng")


def _logits(output: Any, shape: Shape) -> Any:
    logits = getattr(output, "logits", output)
    # A cache or other state may follow them.
    if isinstance(logits, tuple | list) and logits:
        logits = logits[0]
    if not isinstance(logits, jax.Array):
        raise Error(f"apply(params, tokens) must give logits, not a {type(output).__name__}")
    if logits.ndim != 3 or logits.shape[0] != shape[0] or not is_float(logits.dtype):
        raise Error(
            "apply(params, tokens) must give logits of the shape [batch, time, vocabulary], "
            f"not {list(logits.shape)} of {logits.dtype}"
        )
    return logits


def _scalar(output: Any, _: Shape) -> Any:
    if not isinstance(output, jax.Array) or output.size != 1 or not is_float(output.dtype):
        is_array = isinstance(output, jax.Array)
        found = f"{list(output.shape)} of {output.dtype}" if is_array else type(output).__name__
        raise Error(f"loss(params, tokens, targets) must give a scalar, not {found}")
    return output.reshape(())


def _key_parameter(function: Callable[..., Any], given: int) -> inspect.Parameter | None:
    try:
        later = list(inspect.signature(function).parameters.values())[given:]
    except ValueError:
        return None
    return next((each for each in later if each.name in _KEY_NAMES), None)


def _explain(error: Exception) -> str:
    """JAX's first line, at the user's innermost line."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    place = next((each for each in frames if is_users(each.filename)), None)
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"{place.filename}:{place.lineno}: {cause}" if place else cause


def _listed(fault: Fault) -> str:
    """Each cause once, with its first line."""
    places: dict[str, str] = {}
    for cause, location in sorted(fault.causes, key=lambda each: (each[1] or ("", 0), each[0])):
        places.setdefault(cause, "{}:{}: ".format(*location) if location else "")
    lines = "".join(f"\n  {place}{cause}" for cause, place in places.items())
    return f"these primitives of JAX cannot be imported:{lines}"


def _reached(function: Function, results: Iterable[Value], by_gradient: bool) -> set[Value]:
    """The values that the results read, or that their gradient goes to."""

    @functools.cache
    def places(callee: Function, wanted: tuple[bool, ...]) -> list[int]:
        inner = _reached(callee, (x for x, on in zip(callee.results, wanted) if on), by_gradient)
        return [place for place, x in enumerate(callee.arguments) if x in inner]

    reached = set(results)
    for op in reversed(function.ops):
        wanted = tuple(x in reached and (x.element == F32 or not by_gradient) for x in op.results)
        if not any(wanted) or (by_gradient and op.text.startswith("nc.stop_gradient")):
            continue
        is_call = op.callee and op.text.startswith("call")
        reached.update(
            [op.operands[at] for at in places(op.callee, wanted)] if is_call else op.operands
        )
    return reached


@dataclass
class _Graph:
    name: str
    #: Its arguments are the weights, the keys with one more, and then the inputs.
    jaxpr: Any
    inputs: tuple[str, ...]


class Import:
    def __init__(
        self, apply: Callable[..., Any], params: Any, shape: Shape, loss: Callable[..., Any] | None
    ) -> None:
        self._tree, self._shape = Tree(params), shape
        if not self._tree.weights:
            raise Error("the parameters hold no array of floats")
        self._graphs = self._trace("forward", apply, ("tokens",), _logits)
        self._classes = int(self._graphs[0].jaxpr.out_avals[0].shape[-1])
        if loss:
            self._graphs += self._trace("loss", loss, ("tokens", "targets"), _scalar)
        self._captured = Captured()
        self._frozen = set(self._tree.untrained)
        self._vocabulary: int | None = self._classes
        # A walk finds out what the entries must declare, and another follows if that is news.
        declared = None
        while declared != (now := (len(self._captured.arrays), self._vocabulary, self._frozen)):
            declared = now
            self.text = self._write_module()

    def weight(self, name: str) -> np.ndarray[Any, Any]:
        return stored((self._captured.arrays | self._tree.weights)[name])

    def _trace(
        self, name: str, function: Callable[..., Any], inputs: tuple[str, ...], check: Any
    ) -> list[_Graph]:
        """For evaluation, and then for training."""
        tree, key = self._tree, _key_parameter(function, 1 + len(inputs))

        def traced(passes_key: bool) -> Any:
            def call(weights: list[Any], keys: list[Any], *sequences: Any) -> Any:
                params = tree.replace(dict(zip([*tree.weights, *tree.keys], weights + keys)))
                named = {key.name: keys[-1]} if key and passes_key else {}
                return check(function(params, *sequences, **named), self._shape)

            weights = [
                jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype))
                for x in tree.weights.values()
            ]
            keys = [*tree.keys.values(), jax.eval_shape(jax.random.key, 0)]
            sequences = [jax.ShapeDtypeStruct(self._shape, jnp.int32)] * len(inputs)
            try:
                return jax.make_jaxpr(call)(weights, keys, *sequences)
            except Error:
                raise
            except Exception as error:
                raise Error(_explain(error)) from error

        is_optional = key is not None and key.default is not key.empty
        graphs = [_Graph(name, traced(not is_optional), inputs)]
        if key or tree.keys:
            jaxpr = traced(True) if is_optional else graphs[0].jaxpr
            graphs.append(_Graph(f"training_{name}", jaxpr, inputs))
        return graphs

    def _write_module(self) -> str:
        module = Module()
        notes = Notes(tokens=Span(0, self._vocabulary - 1) if self._vocabulary else None)
        read: set[str] = set()
        trained: set[str] = set()
        for graph in self._graphs:
            f, weights = self._write(graph, notes)
            reached = _reached(f, f.results, by_gradient=False)
            draws = not f.public and f.arguments[-1] in reached
            # Without a seed, training may still differ, if it is told by getting a key.
            if f.public or draws or sum(each.jaxpr is graph.jaxpr for each in self._graphs) == 1:
                module.add(f)
            if graph.inputs == self._graphs[-1].inputs:
                differentiated = _reached(f, f.results, by_gradient=True)
                read |= {name for name, x in weights.items() if x in reached}
                trained |= {name for name, x in weights.items() if x in differentiated}
        self._frozen = self._frozen | (read - trained)
        if self._vocabulary:
            self._vocabulary = (
                notes.vocabularies and max(self._classes, *notes.vocabularies) or None
            )
        return str(module)

    def _write(self, graph: _Graph, notes: Notes) -> tuple[Function, dict[str, Value]]:
        f = ModelFunction(graph.name)
        weights = {
            name: f.parameter(name, x.shape, element_of(x.dtype), frozen=name in self._frozen)
            for name, x in self._tree.weights.items()
        }
        captured = {
            name: f.parameter(name, x.shape, element_of(x.dtype), frozen=True)
            for name, x in self._captured.arrays.items()
        }
        for name, x in weights.items():
            notes.facts[x] = Facts(has_gradient=name not in self._tree.untrained)
        inputs = []
        for name in graph.inputs:
            vocabulary, span = (
                (self._vocabulary, notes.tokens) if name == "tokens" else (None, None)
            )
            inputs.append(f.sequences(name, self._shape, vocabulary))
            notes.facts[inputs[-1]] = Facts(span=span, reads_inputs=True)
        seed = f.seed()
        keys = [
            folded(f.split_seed(seed), f.iota([int(np.prod(shape))]).reshape(shape))
            for shape in (*(x.shape for x in self._tree.keys.values()), ())
        ]
        scope = Scope(f, notes, self._captured, captured)
        arguments: list[Item] = [*weights.values(), *keys, *inputs]
        (result,) = scope.run(graph.jaxpr, arguments)
        if isinstance(result, Fault):
            raise Error(_listed(result))
        f.gives(scope.value(result))
        return f, weights
