"""The backend of `torch.compile(backend="ncc")`."""

import functools
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch._dynamo
from torch import Tensor, fx

from .._programs import Error
from .backend_autograd import Differentiable
from .backend_memory import Pool
from .backend_module import memory_order
from .backend_program import Options, Program
from .backend_trace import Alias, Trace

# Each open program has threads and an arena. One that was closed comes back from the compile cache.
_OPEN_PROGRAMS = 8
_MANY_SHAPES = 16


def ncc_backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., list[Any]]:
    """Takes one of Dynamo's graphs. It is compiled when it is called, once for each shape."""
    if mode:
        raise Error(f"the ncc backend has no mode '{mode}'")
    return _Graph(graph, Options.parse(options or {}), name or "graph").run


def register() -> None:
    # An installed wheel has an entry point, and Dynamo refuses to be told a name twice.
    if "ncc" not in torch._dynamo.list_backends(exclude_tags=()):
        backend: Any = ncc_backend
        torch._dynamo.register_backend(backend, name="ncc")


class _Graph:
    def __init__(self, graph: fx.GraphModule, options: Options, name: str) -> None:
        self._graph = graph
        self._placeholders = graph.graph.find_nodes(op="placeholder")
        # Dynamo holds on to tensors that keep their address, such as an optimizer's state.
        self._held = [
            node
            for node in graph.graph.find_nodes(op="get_attr")
            if isinstance(self._fetch(node), Tensor)
        ]
        # Dynamo wraps a float that may change in a tensor.
        self._wrapped = [
            bool(node.users) and all(user.target == "item" for user in node.users)
            for node in self._placeholders
        ]
        self._shapes: dict[tuple[Any, ...], Differentiable] = {}
        self._open = functools.lru_cache(_OPEN_PROGRAMS)(
            functools.partial(Program, name=name, options=options, pool=Pool())
        )

    def _fetch(self, node: fx.Node) -> Any:
        return operator.attrgetter(str(node.target))(self._graph)

    def run(self, *given: Any) -> list[Any]:
        arguments = [x.item() if wrapped else x for x, wrapped in zip(given, self._wrapped)]
        arguments += map(self._fetch, self._held)
        key = tuple(map(_signature, arguments))
        if key not in self._shapes:
            self._shapes[key] = self._specialize(arguments)
        function = self._shapes[key]
        trace = function.trace
        inputs = [x for x in arguments if isinstance(x, Tensor)]
        _refuse_shared_changes(trace, inputs)

        # Autograd follows the conversions, views and copies around the compiled function.
        with torch.enable_grad():
            results = function(*(_to_port(trace, place, x) for place, x in enumerate(inputs)))
            bases = inputs + [_from_port(x, kind.like) for x, kind in zip(results, trace.results)]
            for place, result in trace.mutations.items():
                with torch.set_grad_enabled(bool(trace.results[result].reaches)):
                    inputs[place].copy_(bases[len(inputs) + result])
            outputs = [_view(x, bases) if isinstance(x, Alias) else x() for x in trace.outputs]
        torch.set_grad_enabled(trace.grad_enabled)
        return outputs

    def _specialize(self, arguments: Sequence[Any]) -> Differentiable:
        if len(self._shapes) == _MANY_SHAPES:
            warnings.warn(
                f"ncc has compiled one graph {_MANY_SHAPES} times, once for each shape and each "
                "Python number that it was given; pad batches to a few lengths, and pass a number "
                "that changes as a tensor",
                stacklevel=2,
            )
        given = dict(zip([*self._placeholders, *self._held], arguments))
        return Differentiable(Trace(self._graph, given), self._open)


def _signature(x: Any) -> Any:
    return (
        (x.shape, x.stride(), x.dtype, x.device, x.requires_grad)
        if isinstance(x, Tensor)
        else repr(x)
    )


def _refuse_shared_changes(trace: Trace, inputs: Sequence[Tensor]) -> None:
    """The trace takes the inputs to lie apart."""

    def end(x: Tensor) -> int:
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
        return x.data_ptr() + (last + 1) * x.itemsize if x.numel() else 0

    if not trace.mutations:
        return
    extents = [(x.data_ptr(), end(x)) for x in inputs]
    for changed in trace.mutations:
        low, high = extents[changed]
        for place, (start, stop) in enumerate(extents):
            if place != changed and start < high and low < stop:
                raise Error(
                    f"the graph changes '{trace.names[changed]}' in place, which shares its memory "
                    f"with '{trace.names[place]}'; ncc needs a clone of one of them"
                )


def _to_port(trace: Trace, place: int, x: Tensor) -> Tensor:
    """Dense f32, i32 or bool, which is `x` itself if that can be."""
    x = x.to(trace.device)
    if x.is_complex():
        x = torch.view_as_real(x.resolve_conj())
    if x.is_floating_point():
        x = x.float()
    elif x.dtype not in (torch.int32, torch.bool):
        narrow = x.int()
        if not torch.equal(narrow.long(), x.long()):
            raise Error(f"'{trace.names[place]}' holds a value that does not fit in int32")
        x = narrow
    # The backward pass reads the old value, and an inference tensor does not tell when it changes.
    if trace.differentiable and (place in trace.mutations or x.is_inference()):
        return x.clone(memory_format=torch.contiguous_format)
    return x.resolve_neg().contiguous()


def _from_port(x: Tensor, like: Tensor) -> Tensor:
    if not like.numel():
        return torch.empty(like.shape, dtype=like.dtype, device=like.device)
    if like.is_complex():
        x = torch.view_as_complex(x)
    if not like.is_contiguous():
        order = memory_order(like)
        x = x.permute([order.index(axis) for axis in range(x.dim())])
    return x.to(like.device, like.dtype)


def _view(alias: Alias, bases: Sequence[Tensor]) -> Tensor:
    base = bases[alias.base]
    if alias.view is None:
        return base
    shape, strides, offset = alias.view
    base = base.detach() if alias.detached else base
    return base.as_strided(shape, strides, base.storage_offset() + offset)
