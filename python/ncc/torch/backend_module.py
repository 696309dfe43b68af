"""Writes the model file of a traced graph.

Its entry `graph` takes the inputs under their names and gives `output.N`. To train, it also
takes `grad.output.N` and gives `grad.NAME`, and nc-split-backward moves those to `graph_backward`.
"""

from collections.abc import Sequence

from torch import Tensor, fx

from .._ir import F32, I32, Element, Function, Module, Shape, Value
from .backend_faults import Fault, find_faults
from .backend_trace import Trace
from .graph import translate, type_of

SEED = "random.seed"
FAULT = "fault"


def output_name(place: int) -> str:
    return f"output.{place}"


def gradient_name(name: str) -> str:
    return f"grad.{name}"


def memory_order(like: Tensor) -> list[int]:
    """The axes, outermost first. A result is laid out so, as later views may count on it."""
    axes = range(like.dim())
    return list(axes) if like.is_contiguous() else sorted(axes, key=lambda a: -like.stride(a))


def write_module(trace: Trace, graded: Sequence[int]) -> tuple[str, list[Fault]]:
    """`graded` are the results that will get a gradient. Also gives what each FAULT means."""
    module = Module()
    body = Function("objective" if graded else "graph", public=not graded)
    ports: list[str] = []

    def take(name: str, shape: Shape, element: Element) -> Value:
        ports.append(name)
        return body.argument(shape, element, {} if graded else {"nc.name": name}, name)

    values: dict[fx.Node, Value] = {}
    for name, node in zip(trace.names, trace.program.inputs):
        shape, element = type_of(node)
        values[node] = take(name, shape, element) if all(shape) else body.full(shape, 0, element)
    seed = take(SEED, (), I32) if trace.is_random else None
    translate(body, trace.program.nodes, values, seed, bf16=True)

    outputs: dict[str, Value] = {}
    for place, result in enumerate(trace.results):
        if result.like.numel():
            value, order = values[result.node], memory_order(result.like)
            outputs[output_name(place)] = value.transpose([*order, *range(len(order), value.rank)])
    fault, faults = find_faults(body, trace.program, values)
    if faults:
        outputs[FAULT] = fault
    if not graded:
        body.returns(list(outputs.values()), [{"nc.name": name} for name in outputs])
        module.add(body)
        return str(module), faults

    # The gradient of a lone number is worked out for 1, and scaled at the end. So a fused loss has
    # all that it needs in the forward pass, and walks the logits once.
    first = output_name(graded[0])
    scaled = len(graded) == 1 and outputs[first].size == 1
    objective = body.full((), 0, F32)
    for name in map(output_name, graded):
        term = outputs[name]
        if not scaled:
            term *= take(gradient_name(name), term.shape, F32)
        objective += term.reduce("sum", range(term.rank))
    body.returns([objective, *outputs.values()])

    entry = Function("graph", attributes={"nc.forward_results": len(outputs)})
    arguments = [
        entry.argument(x.shape, x.element, {"nc.name": name})
        for name, x in zip(ports, body.arguments)
    ]
    reached = {trace.names[i] for place in graded for i in trace.results[place].reaches}
    wrt = [number for number, name in enumerate(ports) if name in reached]
    results = entry.grad(module.add(body), arguments, wrt)[1:]
    if scaled:
        scale = entry.argument((), F32, {"nc.name": gradient_name(first)})
        results[len(outputs) :] = [gradient * scale for gradient in results[len(outputs) :]]
    given = [*outputs, *(gradient_name(ports[number]) for number in wrt)]
    entry.returns(results, [{"nc.name": name} for name in given])
    module.add(entry)
    return str(module), faults
