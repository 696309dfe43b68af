"""Traces one of Dynamo's graphs to ATen, for the shapes and numbers of one call."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import HigherOrderOperator
from torch._subclasses.fake_tensor import (
    DataDependentOutputException,
    DynamicOutputShapeException,
    FakeTensorMode,
)
from torch.autograd import grad_mode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_leaves

from .._programs import Error
from .graph import is_random, normalize, tracing
from .ops.table import name_of
from .refusals import Refusals

_REGIONS = "autograd_function_apply cond invoke_subgraph tag_activation_checkpoint wrap".split()


@dataclass(frozen=True)
class Result:
    """A tensor that ncc computes."""

    node: fx.Node
    #: Has its dtype, shape and strides.
    like: Tensor
    #: The inputs that its gradient reaches.
    reaches: frozenset[int]


@dataclass(frozen=True)
class Alias:
    """An output that is an input or a result, or a view of one."""

    #: Counts the inputs and then the results.
    base: int
    #: The shape, strides and offset of a view.
    view: tuple[Sequence[int], Sequence[int], int] | None = None
    detached: bool = False


class Trace:
    """A graph without side effects, and how to get Dynamo's outputs and side effects from it.

    Its inputs are the tensors among the arguments.
    """

    def __init__(self, graph: fx.GraphModule, arguments: Mapping[fx.Node, Any]) -> None:
        _refuse_transforms(graph)
        tensors = {node: x for node, x in arguments.items() if isinstance(x, Tensor)}
        self.names = _names_of(list(tensors))
        for name, x in zip(self.names, tensors.values()):
            _check(x, f"'{name}'")
        #: A function gives an output that is known by now.
        self.outputs: list[Alias | Callable[[], Any]] = []
        #: The grad mode that the graph leaves behind.
        self.grad_enabled = torch.is_grad_enabled()
        computed: list[Tensor] = []

        def run(*inputs: Tensor) -> list[Tensor]:
            torch._C._set_grad_enabled(self.grad_enabled)
            runner = _Runner(graph, {x: x for x in inputs})
            outputs = runner.run(initial_env={**arguments, **dict(zip(tensors, inputs))})
            self.grad_enabled = torch.is_grad_enabled()
            self.outputs = _find_aliases(outputs, inputs, runner.bases, computed)
            return computed

        with _fake_tensors():
            anchor = torch.empty((), requires_grad=True)
            inputs = [_stand_in(x, anchor) for x in tensors.values()]
            layouts = [(x.shape, x.stride()) for x in inputs]
            ends = {x.grad_fn: place for place, x in enumerate(inputs) if x.requires_grad}
            with tracing():
                traced = make_fx(run, pre_dispatch=True)(*inputs)
        if layouts != [(x.shape, x.stride()) for x in inputs]:
            raise Error("the graph changes the shape of an input in place, which ncc cannot do")

        for x in computed:
            _check(x, "an output")
        gpus = {x.device for x in [*tensors.values(), *computed] if x.is_cuda}
        if len(gpus) > 1:
            raise Error(f"the graph has tensors on {len(gpus)} GPUs, and the ncc backend takes one")
        #: Where the whole graph runs.
        self.device = next(iter(gpus), torch.device("cpu"))
        self.program = normalize(traced)
        self.is_random = any(map(is_random, self.program.nodes))
        self.results = [
            Result(node, x.detach(), _reached(x, ends))
            for node, x in zip(self.program.outputs, computed)
        ]
        #: For each input that changes, the result that is its new value.
        self.mutations: dict[int, int] = {}
        for place, (node, x) in enumerate(zip(self.program.inputs, inputs)):
            if node in self.program.mutated:
                self.mutations[place] = len(self.results)
                reaches = frozenset() if x.grad_fn in ends else _reached(x, ends)
                self.results.append(Result(self.program.mutated[node], x.detach(), reaches))
        #: The results that can get a gradient.
        self.differentiable = tuple(
            place for place, x in enumerate(self.results) if x.reaches and x.like.numel()
        )


def _names_of(placeholders: Sequence[fx.Node]) -> list[str]:
    """Such as `input.self.layers.0.weight`. The prefix keeps them apart from the names of other ports."""
    names: dict[str, None] = {}
    for node in placeholders:
        name = re.sub(r"_+(modules|parameters|buffers)_", ".", node.name.removeprefix("l_"))
        name = f"input.{name.strip('_')}"
        names[f"input.{len(names)}.{node.name}" if name in names else name] = None
    return list(names)


def _refuse_transforms(graph: fx.GraphModule) -> None:
    """These run at the level of autograd, and a trace would not hold them."""
    refusals = Refusals()
    for module in graph.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
            if isinstance(node.target, HigherOrderOperator):
                if name_of(node.target) not in _REGIONS:
                    refusals.add(node, "it is not supported")
            elif "_functorch" in (getattr(node.target, "__module__", None) or ""):
                refusals.add(node, "the transforms of torch.func are not supported")
            elif node.target is torch.autograd.grad or node.op == "call_module":
                refusals.add(node, "it is not supported within a graph")
    refusals.check()


def _check(x: Tensor, what: str) -> None:
    if x.device.type not in ("cpu", "cuda"):
        raise Error(f"{what} is on the device {x.device}, and the ncc backend takes cpu and cuda")
    if x.layout != torch.strided or x.is_nested or is_traceable_wrapper_subclass(x):
        raise Error(f"{what} is not a plain, dense tensor, which the ncc backend needs")
    # One number stands for a Python float, which PyTorch would round too.
    if x.dtype in (torch.float64, torch.complex128) and x.dim() > 0:
        raise Error(f"{what} holds {x.dtype}, and ncc computes in float32")


@contextlib.contextmanager
def _fake_tensors() -> Iterator[None]:
    # The hooks hide the trace from those of a torch.utils.checkpoint around the call.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x),
        fx.traceback.preserve_node_meta(),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        yield


class _StandIn(torch.autograd.Function):
    """A tensor that is no leaf, so that the graph may change it in place."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, layout: tuple[Any, ...], kind: dict[str, Any]) -> Tensor:
        return torch.empty_strided(*layout, **kind)


def _stand_in(real: Tensor, anchor: Tensor) -> Tensor:
    source = anchor if real.requires_grad else anchor.detach()
    kind = {"dtype": real.dtype, "device": real.device}
    fake: Tensor = _StandIn.apply(source, (real.shape, real.stride()), kind)
    return fake


def _reached(tensor: Tensor, ends: dict[Any, int]) -> frozenset[int]:
    """Autograd's own graph says which inputs get a gradient, and which keep None."""
    seen, pending = {None}, [tensor.grad_fn]
    while pending:
        node: Any = pending.pop()
        if node not in seen:
            seen.add(node)
            if node not in ends:
                pending += [following for following, _ in node.next_functions]
    return frozenset(place for node, place in ends.items() if node in seen)


class _Runner(fx.Interpreter):
    """Runs a graph of Dynamo's, and notes the tensor that each view was made from."""

    def __init__(self, graph: fx.GraphModule, bases: dict[Tensor, Tensor]) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.bases = bases

    def run_node(self, node: fx.Node) -> Any:
        # Dynamo gives a float back in a tensor, which must keep all its digits.
        if node.target is torch.scalar_tensor and all(user.op == "output" for user in node.users):
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            return functools.partial(torch.scalar_tensor, *args, **kwargs)
        try:
            value = super().run_node(node)
        except (DataDependentOutputException, DynamicOutputShapeException):
            refusals = Refusals()
            refusals.add(node, "its result depends on data for its shape, or is a Python number")
            refusals.check()
        operands = tree_leaves([self.env[each] for each in node.all_input_nodes])
        for x in tree_leaves(value):
            if isinstance(x, Tensor) and x not in self.bases:
                shared = (self.bases[y] for y in operands if _shares_elements(x, y))
                self.bases[x] = next(shared, x)
        return value

    def call_method(self, target: Any, args: Any, kwargs: Any) -> Any:
        # Dynamo passes a float that may change as a tensor, and the caller has unpacked it.
        if target == "item" and not isinstance(args[0], Tensor):
            return args[0]
        return super().call_method(target, args, kwargs)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is torch.ops.higher_order.tag_activation_checkpoint:
            return _Runner(args[0], self.bases).run(*args[1:])
        # Dynamo writes it for addcmul_ and the like.
        if name_of(target) == "prims.fma":
            return args[0] * args[1] + args[2]
        if target is torch._C._autograd._get_data_attr:
            return args[0].detach()
        if target is grad_mode._enter_inference_mode:
            before = torch.is_grad_enabled()
            torch._C._set_grad_enabled(not args[0])
            return before
        if target is grad_mode._exit_inference_mode:
            return torch._C._set_grad_enabled(args[0])
        return super().call_function(target, args, kwargs)


def _shares_elements(x: Tensor, y: Any) -> bool:
    return (
        isinstance(y, Tensor) and x.dtype == y.dtype and x.untyped_storage() is y.untyped_storage()
    )


def _find_aliases(
    outputs: Sequence[Any],
    inputs: Sequence[Tensor],
    bases: dict[Tensor, Tensor],
    computed: list[Tensor],
) -> list[Alias | Callable[[], Any]]:
    """Adds to `computed` one tensor for all outputs that share its memory, unless it is an input."""
    places = {x: place for place, x in enumerate(inputs)}
    sharers: dict[Tensor, set[Tensor]] = {}
    for x in outputs:
        if isinstance(x, Tensor):
            sharers.setdefault(bases[x], set()).add(x)

    def describe(x: Any) -> Alias | Callable[[], Any]:
        if not isinstance(x, Tensor):
            return x if isinstance(x, functools.partial) else lambda: x
        base = bases[x]
        is_dense = base.nbytes == base.untyped_storage().nbytes()
        if base not in places and not (is_dense and len(sharers[base]) > 1):
            base = x
        if base not in places:
            places[base] = len(inputs) + len(computed)
            computed.append(base)
        if x is base:
            return Alias(places[base])
        view = (x.shape, x.stride(), int(x.storage_offset() - base.storage_offset()))
        return Alias(places[base], view, detached=x.grad_fn is None)

    return list(map(describe, outputs))
