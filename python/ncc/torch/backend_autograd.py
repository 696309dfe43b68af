"""A traced graph as one node of autograd's.

Which results get a gradient is known only in the backward pass. So the forward pass saves what the
last backward pass needed, and runs again if that turns out to be wrong.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._programs import Error
from .backend_module import SEED, gradient_name, output_name
from .backend_program import Program
from .backend_trace import Trace

#: The places of the results that get a gradient.
Graded = tuple[int, ...]


class Differentiable:
    """Maps the inputs of a trace to its results, all as ncc's ports hold them."""

    def __init__(self, trace: Trace, open_program: Callable[[Trace, Graded], Program]) -> None:
        self.trace = trace
        self.open = open_program
        self.expected = self.last_graded = _guess_graded(trace)

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        if not any(result.like.numel() for result in self.trace.results):
            return self.results_among({})
        if not self.trace.differentiable:
            return self.results_among(self.open(self.trace, ()).forward(self.named(inputs))[0])
        # When torch.utils.checkpoint repeats a call during the backward pass, it must save the same.
        if torch._C._current_graph_task_id() < 0:
            self.expected = self.last_graded
        results: Sequence[Tensor] = _Node.apply(self, *inputs)
        return results

    def named(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        named = dict(zip(self.trace.names, inputs))
        if self.trace.is_random:
            named[SEED] = torch.randint(1 << 31, (), dtype=torch.int32, device="cpu")
        return named

    def results_among(self, outputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        """An empty result has no port."""
        names = map(output_name, range(len(self.trace.results)))
        return tuple(outputs[name] if name in outputs else torch.empty(0) for name in names)


def _guess_graded(trace: Trace) -> Graded:
    """The number that is computed last is likely the loss."""
    if numbers := [place for place in trace.differentiable if trace.results[place].like.dim() == 0]:
        order = {node: position for position, node in enumerate(trace.program.nodes)}
        return (max(numbers, key=lambda place: order.get(trace.results[place].node, 0)),)
    return trace.differentiable


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Differentiable, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.function, ctx.graded = function, function.expected
        program = function.open(function.trace, ctx.graded)
        arguments = function.named(inputs)
        outputs, saved = program.forward(arguments)
        # Autograd would refuse any change to these, though most changes do no harm.
        held = arguments | {name: x for name, x in outputs.items() if program.reads_later(name)}
        ctx.held = {name: (x.detach(), x._version) for name, x in held.items()}
        ctx.arguments = set(arguments)
        ctx.save_for_backward(saved)
        ctx.set_materialize_grads(False)
        results = function.results_among(outputs)
        ctx.mark_non_differentiable(
            *(x for place, x in enumerate(results) if place not in function.trace.differentiable)
        )
        return results

    # A compiled function may call `backward`, and Dynamo would then trace this one.
    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise Error("the ncc backend has no second derivatives, so it refuses create_graph")
        function: Differentiable = ctx.function
        trace = function.trace
        graded = tuple(place for place in trace.differentiable if given[place] is not None)
        found: dict[str, Tensor] = {}
        if graded:
            function.last_graded = graded
            found = _run_backward(ctx, graded, given)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.held = {}
        reached = {each for place in graded for each in trace.results[place].reaches}
        return None, *(
            found.get(gradient_name(name)) if place in reached else None
            for place, name in enumerate(trace.names)
        )


def _run_backward(ctx: Any, graded: Graded, given: Sequence[Tensor | None]) -> dict[str, Tensor]:
    function: Differentiable = ctx.function
    (saved,) = ctx.saved_tensors
    values = {name: x for name, (x, _) in ctx.held.items()}
    changed = {name for name, (x, version) in ctx.held.items() if x._version != version}
    for place, gradient in enumerate(given):
        if gradient is not None:
            values[gradient_name(output_name(place))] = gradient.to_dense().resolve_neg()

    program = function.open(function.trace, ctx.graded)
    intact = not any(map(program.reads_later, changed))
    if intact and graded == ctx.graded:
        return program.backward(values, saved)
    if not changed & ctx.arguments:
        program = function.open(function.trace, graded)
        outputs, saved = program.forward(values)
        return program.backward(values | outputs, saved)
    if intact and set(graded) < set(ctx.graded):
        # The forward pass cannot run again, so zeros stand in for the missing gradients.
        return program.backward(program.zero_gradients() | values, saved)
    raise Error(
        f"'{min(changed & ctx.arguments)}' was modified by an inplace operation after the forward "
        "pass, and the backward pass needs it; modify a clone"
    )
