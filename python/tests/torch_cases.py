"""Compares many small PyTorch functions with their imports, in one run of ncc."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.fx import Graph, GraphModule
from torch.utils._pytree import tree_leaves

from ncc._ir import F32, I32, Function, Module
from ncc._programs import run_compiler
from ncc.torch.decompose import Recorder, filled, tensors_in
from ncc.torch.graph import normalize, tracing, translate, type_of

TARGET = os.environ.get("NCC_TEST_TARGET", "cpu")


def exported(function, inputs):
    """The graph that users get, and its inputs."""

    class Whole(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    with tracing():
        program = torch.export.export(Whole(), tuple(x.clone() for x in inputs))
    return program.graph_module, [*program.constants.values(), *inputs]


def recorded(function, inputs):
    """The same ops as an export has, a hundred times sooner. It knows no regions."""
    copies = [x.detach().clone() for x in inputs]
    with torch._C._AutoDispatchBelowADInplaceOrView(), Recorder(copies) as recorder:
        results = function(*copies)
    root, graph = torch.nn.Module(), Graph()

    def noted(node, known):
        node.meta["val"] = known
        return node

    def literal(x):
        if not isinstance(x, torch.Tensor):
            return x
        root.register_buffer(name := f"literal{len(graph.nodes)}", x)
        return graph.get_attr(name)

    nodes = [noted(graph.placeholder(f"x{at}"), x.detach().clone()) for at, x in enumerate(inputs)]
    for op, arguments, known in recorder.steps:
        arguments = filled(torch.fx.node.map_aggregate(arguments, literal), nodes)
        node = noted(graph.call_function(op, tuple(arguments)), known)
        if isinstance(known, torch.Tensor):
            nodes.append(node)
        else:
            parts = [at for at, part in enumerate(known) if isinstance(part, torch.Tensor)]
            nodes += [torch.fx.Proxy(node)[at].node for at in parts]
    graph.output(filled(recorder.slots(tensors_in(tree_leaves(results))), nodes))
    module = GraphModule.__new__(GraphModule)
    torch.nn.Module.__init__(module)
    module._graph, module._buffers = graph, root._buffers
    return module, inputs


def stored(x):
    """As ncc holds it."""
    x = x.detach().resolve_conj()
    x = torch.view_as_real(x) if x.is_complex() else x
    dtype = torch.float32 if x.is_floating_point() else x.dtype
    return x.to(dtype if dtype in (torch.float32, torch.bool) else torch.int32).contiguous().clone()


@dataclass
class Expected:
    case: str
    what: str
    tensor: torch.Tensor


class Cases:
    def __init__(self):
        self._module = Module()
        self._main = Function("main")
        self._inputs = {}
        self._results = []
        self._expected = []

    def _argument(self, tensor):
        self._inputs[f"arg{len(self._inputs)}"] = stored(tensor)
        return self._main.argument(*type_of(tensor))

    def add(self, name, function, inputs, trace=exported):
        """Expects its results, the inputs that it writes to, and the gradients of those that ask."""
        graph, given = trace(function, inputs)
        program = normalize(graph)
        f = Function("case", public=False)
        values = {
            node: f.argument(*type_of(x)) if x.numel() else f.full(x.shape, 0, type_of(x)[1])
            for node, x in zip(program.inputs, given)
        }
        translate(f, program.nodes, values)

        copies = [x.clone() for x in inputs]
        results = [x for x in tree_leaves(function(*copies)) if isinstance(x, torch.Tensor)]
        pairs = list(zip(program.outputs, results, strict=True))
        for node, x, copy in zip(program.inputs[len(given) - len(inputs) :], inputs, copies):
            if node in program.mutated or not torch.allclose(x, copy, 0, 0, equal_nan=True):
                pairs.append((program.mutated.get(node, node), copy))
        pairs = [(values[node], x) for node, x in pairs if x.numel()]
        given = [x for x in given if x.numel()]
        loss, their_loss, slopes = f.full((), 0, F32), torch.zeros(()), []
        for value, x in pairs:
            if value.element == F32:
                x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
                slopes.append(torch.rand(x.shape) + 0.5)
                loss += (value * f.argument(value.shape, F32)).reduce("sum", range(value.rank))
                their_loss = their_loss + (x * slopes[-1]).sum()
        wrt = [place for place, x in enumerate(given) if x.requires_grad]
        gradients = [torch.zeros_like(given[place]) for place in wrt]
        if wrt and their_loss.requires_grad:
            try:
                for place, zeros in zip(wrt, gradients):
                    given[place].grad = zeros
                their_loss.backward()
            except RuntimeError as error:
                assert "not implemented" in str(error) or "not supported" in str(error), error
                wrt, gradients = [], []
        f.returns([loss, *(value for value, _ in pairs)])
        operands = [self._argument(x) for x in [*given, *slopes]]
        main = self._main
        self._results += (main.grad(f, operands, wrt) if wrt else main.call(f, operands))[1:]
        self._expected += [Expected(name, "result", stored(x)) for _, x in pairs]
        self._expected += [Expected(name, "gradient", stored(x)) for x in gradients]
        return program

    def differences(self):
        """A line for each tensor that is not PyTorch's."""
        self._main.returns(self._results)
        self._module.add(self._main)
        lines = []
        for actual, expected in zip(run(self._module, self._inputs), self._expected, strict=True):
            wanted = expected.tensor
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), expected.case
            same = actual == wanted
            if wanted.is_floating_point():
                size = wanted.nan_to_num(0, 0, 0).abs().max().item()
                same = torch.isclose(actual, wanted, 1e-4, 2e-5 * max(size, 0.1), equal_nan=True)
                # Where PyTorch has no gradient, any will do.
                same |= ~wanted.isfinite() & (expected.what == "gradient")
            if not same.all():
                found, right = (x[~same][:4].tolist() for x in (actual, wanted))
                lines.append(f"{expected.case}: {expected.what} has {found} for {right}")
        return lines


def run(module, inputs, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.mlir").write_text(str(module))
        save_file(inputs, Path(folder, "in.safetensors"))
        files = ["cases.mlir", "-i", "in.safetensors", "-o", "out.safetensors"]
        run_compiler(["run", *files, "--entry=main", f"--target={TARGET}", *options], cwd=folder)
        results = load_file(Path(folder, "out.safetensors"))
        return [results[f"result{place}"].clone() for place in range(len(results))]


def imported(function, inputs, seed=0):
    """The program of a function, and its results under ncc."""
    graph, given = exported(function, inputs)
    program = normalize(graph)
    f, module = Function("main"), Module()
    values = {node: f.argument(*type_of(node)) for node in program.inputs}
    translate(f, program.nodes, values, f.full((), seed, I32))
    f.returns([values[node] for node in program.outputs])
    module.add(f)
    return program, run(module, {f"arg{place}": stored(x) for place, x in enumerate(given)})
