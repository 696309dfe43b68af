"""Turns a graph of ATen ops, from before autograd, into one that the table covers.

It takes one pass and traces nothing again. On the way, regions are inlined, ops without a rule are
decomposed, `no_grad` becomes `detach`, and writes become new values.
"""

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate, map_arg

from .._ir import Unsupported
from .decompose import Recipes, Slot, filled, functional_twin, is_written, tensors_in
from .ops.table import RULES, all_arguments, name_of
from .refusals import Refusals, has_fixed_shape, refuse_leaking_gradients, refuse_overflows

aten = torch.ops.aten

_RESHAPES = "alias lift_fresh view unsqueeze squeeze squeeze.dim squeeze.dims".split()
_SCATTERS = {
    "slice.Tensor": aten.slice_scatter.default,
    "select.int": aten.select_scatter.default,
    "diagonal": aten.diagonal_scatter.default,
}
_INVERSES = {
    "t": aten.t.default,
    "transpose.int": aten.transpose.int,
    "view_as_real": aten.view_as_complex.default,
    "view_as_complex": aten.view_as_real.default,
}


@dataclass
class Program:
    """A graph without writes. A node's `meta` has "val", "stack_trace" and "nn_module_stack"."""

    #: The placeholders of the original, in its order and with its names.
    inputs: list[Node]
    #: Only those that a result needs. A node with several results is followed by its `getitem`s.
    nodes: list[Node]
    #: Flat. What is no tensor stays as it was.
    outputs: list[Any]
    #: The last value of each input that the original writes to.
    mutated: dict[Node, Node]


@dataclass(eq=False)
class _Tensor:
    """A tensor of the original, whose value changes when it or an alias of it is written to."""

    node: Node
    known: Any
    #: For a view: what it views, and the op with its other arguments.
    base: "_Tensor | None" = None
    view: tuple[OpOverload, list[Any]] | None = None
    #: The value of the base that `node` was made from.
    seen: Node | None = None
    detached: "_Tensor | None" = field(default=None, repr=False)


def _has_floats(known: Any) -> bool:
    return any(x.is_floating_point() or x.is_complex() for x in tensors_in(known))


def normalize(module: GraphModule) -> Program:
    """Raises one error that lists every op that cannot be imported."""
    return _Normalizer().program(module)


class _Normalizer:
    def __init__(self) -> None:
        self._graph = Graph()
        self._recipes = Recipes()
        self._meta: dict[str, Any] = {}
        self._grad_enabled = True
        #: The nodes that a gradient can pass through.
        self._active: set[Node] = set()

    def program(self, module: GraphModule) -> Program:
        inputs = []
        for source in module.graph.find_nodes(op="placeholder"):
            inputs.append(self._graph.placeholder(source.name))
            inputs[-1].meta = dict(source.meta)
        self._active.update(node for node in inputs if _has_floats(node.meta.get("val")))
        tensors = [_Tensor(node, node.meta.get("val")) for node in inputs]
        results = self._run(module, tensors)
        outputs = list(map(self._read, tensors_in(results, object)))
        mutated = {old: new.node for old, new in zip(inputs, tensors) if new.node is not old}
        self._graph.output((outputs, list(mutated.values())))
        for node in reversed(self._graph.nodes):
            if node.op == "call_function" and not node.users:
                self._graph.erase_node(node)
        nodes = [node for node in self._graph.nodes if node.op == "call_function"]
        refusals = Refusals()
        for node in nodes:
            if "refusal" in node.meta:
                refusals.add(node, node.meta["refusal"])
        refuse_leaking_gradients(nodes, refusals)
        refuse_overflows(nodes, refusals)
        refusals.check()
        return Program(inputs, nodes, outputs, mutated)

    # The original graph

    def _run(self, module: GraphModule, arguments: Any) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), arguments, strict=True))
        outer = {key: self._meta.get(key) for key in ("stack_trace", "nn_module_stack")}
        for node in module.graph.nodes:
            if node.op == "placeholder":
                continue
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "output":
                return args[0]
            known = node.meta.get("val")
            self._meta = {key: node.meta.get(key) or value for key, value in outer.items()}
            self._meta["is_bf16"] = getattr(known, "dtype", None) == torch.bfloat16
            if node.op == "get_attr":
                values[node] = self._literal(operator.attrgetter(node.target)(module))
            elif isinstance(known, int | float):
                # Such as the `item` of a constant, which tracing has worked out.
                values[node] = known
            elif isinstance(node.target, OpOverload):
                values[node] = self._call(
                    node.target, all_arguments(node.target, args, kwargs), known
                )
                # Autocast gives other types than a decomposition does.
                if isinstance(values[node], _Tensor) and known is not None:
                    values[node].known = known
            else:
                values[node] = self._call_python(node.target, args, kwargs, known)

    def _call_python(self, target: Any, args: Any, kwargs: Any, known: Any) -> Any:
        name = name_of(target)
        if target is operator.getitem and isinstance(args[0], tuple | list):
            return args[0][args[1]]
        if name in ("_set_grad_enabled", "set_grad_enabled"):
            self._grad_enabled = args[0]
            return None
        if name == "wrap_with_set_grad_enabled":
            before, self._grad_enabled = self._grad_enabled, args[0]
            results = self._run(args[1], args[2:])
            self._grad_enabled = before
            return results
        if name == "wrap_with_autocast":
            return self._run(args[4], args[5:])
        if name in ("wrap", "tag_activation_checkpoint"):
            return self._run(args[0], args[1:])
        if name == "invoke_subgraph":
            return self._run(args[0], args[2:])
        if name == "cond":
            return self._choose(*args)
        operands = tensors_in((args, kwargs), _Tensor)
        return self._leaf(target, operands, known, "it is not supported")

    def _choose(self, condition: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
        """Runs both branches. The one that is not taken gives its operands no gradient."""
        if not isinstance(condition, _Tensor):
            return self._run(if_true if condition else if_false, operands)
        blank = torch.empty((), dtype=condition.known.dtype, device="meta")
        condition = self._call(aten.view.default, [condition, []], blank)

        def either(a: _Tensor, b: _Tensor) -> Any:
            return self._call(aten.where.self, [condition, a, b], a.known)

        yes = self._run(if_true, [either(x, self._detached(x)) for x in operands])
        no = self._run(if_false, [either(self._detached(x), x) for x in operands])
        return list(map(either, yes, no))

    def _literal(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        node = self._emit(torch.ops.ncc.literal.default, [], value)
        node.meta["tensor"] = value
        return _Tensor(node, value)

    def _call(self, op: OpOverload, arguments: Any, known: Any) -> Any:
        if op is aten.copy_.default:
            target, source = (self._operand(x) for x in arguments[:2])
            self._write(target, self._converted(source, target))
            return arguments[0]
        if op is torch.ops.ncc.with_backward.default:
            results, _, inputs, *_ = arguments
            if self._active.isdisjoint(self._read(self._operand(x)) for x in inputs):
                return results
        if torch.Tag.inplace_view in op.tags:
            # Later ops read this one's result, and so see the new shape.
            op = functional_twin(op) or op
        inputs = list(dict.fromkeys(tensors_in(arguments, _Tensor)))
        if not all(has_fixed_shape(x.known) for x in inputs) or not has_fixed_shape(known):
            return self._leaf(
                op,
                arguments,
                known,
                "its result depends on data for its shape, or is a Python number",
            )
        if name_of(op) in RULES:
            return self._leaf(op, arguments, known)
        if not op._schema.returns and not op._schema.is_mutable:
            return None
        slots = {x: Slot(number) for number, x in enumerate(inputs)}
        pattern = map_aggregate(arguments, lambda x: slots[x] if isinstance(x, _Tensor) else x)
        try:
            recipe = self._recipes.find(op, pattern, [x.known for x in inputs])
        except (Unsupported, RuntimeError) as error:
            return self._leaf(op, arguments, known, str(error).partition("\n")[0])
        if recipe is None:
            return self._leaf(op, arguments, known, "it is not supported")
        self._meta = {"within": op, **(outer := self._meta)}
        for step, step_arguments, step_known in recipe.steps:
            given = filled(map_aggregate(step_arguments, self._literal), inputs)
            inputs += tensors_in(self._call(step, given, step_known), _Tensor)
        self._meta = outer
        return filled(recipe.results, inputs)

    def _leaf(self, op: Any, arguments: Any, known: Any, refusal: str | None = None) -> Any:
        arguments = map_aggregate(arguments, self._operand)
        node = self._emit(op, map_aggregate(arguments, self._read), known)
        # Only the op that first makes a shape depend on data is listed.
        if refusal and all(has_fixed_shape(x.known) for x in tensors_in(arguments, _Tensor)):
            node.meta["refusal"] = refusal
        if isinstance(op, OpOverload):
            written = [x for each, x in zip(op._schema.arguments, arguments) if is_written(each)]
            for target in tensors_in(written, _Tensor):
                self._write(target, node)
            if isinstance(known, torch.Tensor) and op._schema.returns[0].alias_info and not written:
                base = arguments[0]
                return _Tensor(node, known, base, (op, list(node.args[1:])), base.node)
        return self._results(node, known)

    def _results(self, node: Node, known: Any) -> Any:
        if not isinstance(known, tuple | list):
            return _Tensor(node, known)
        return [
            None
            if part is None
            else self._results(self._emit(operator.getitem, [node, place], part), part)
            for place, part in enumerate(known)
        ]

    # The new graph

    def _emit(self, op: Any, arguments: Any, known: Any) -> Node:
        if op is aten.detach.default and arguments[0] not in self._active:
            unchanged: Node = arguments[0]
            return unchanged
        node = self._graph.call_function(op, tuple(arguments))
        node.meta = {**self._meta, "val": known}
        if _has_floats(known) and op is not aten.detach.default:
            if not self._active.isdisjoint(node.all_input_nodes):
                self._active.add(node)
        return node

    def _operand(self, x: Any) -> Any:
        return self._detached(x) if isinstance(x, _Tensor) and not self._grad_enabled else x

    def _detached(self, x: _Tensor) -> _Tensor:
        if not isinstance(x.known, torch.Tensor):
            return x
        if x.detached is None:
            # It is made when it is first read.
            x.detached = _Tensor(x.node, x.known, x, (aten.detach.default, []))
        return x.detached

    def _converted(self, source: Any, target: _Tensor) -> Node:
        known = target.known
        if not isinstance(source, _Tensor):
            return self._emit(aten.full.default, [list(known.shape), source], known)
        if (source.known.shape, source.known.dtype) == (known.shape, known.dtype):
            same: Node = self._read(source)
            return same
        return self._emit(aten.copy.default, [0, self._read(source)], known)

    def _read(self, x: Any) -> Any:
        if not isinstance(x, _Tensor):
            return x
        if x.base and x.view and (current := self._read(x.base)) is not x.seen:
            op, rest = x.view
            x.node, x.seen = self._emit(op, [current, *rest], x.known), current
            if name_of(op) not in RULES:
                x.node.meta["refusal"] = "it is not supported"
        return x.node

    def _write(self, x: _Tensor, value: Node) -> None:
        if x.base and x.view:
            self._write(x.base, self._base_with(x.base, *x.view, value))
            x.seen = x.base.node
        x.node = value

    def _base_with(self, base: _Tensor, op: OpOverload, rest: list[Any], value: Node) -> Node:
        """The base of a view that now holds `value`."""
        name, old, known = name_of(op), self._read(base), base.known
        if name == "detach":
            if old in self._active:
                return self._emit(torch.ops.ncc.straight_through.default, [value, old], known)
            return self._emit(op, [value], known)
        if name in _SCATTERS:
            return self._emit(_SCATTERS[name], [old, value, *rest], known)
        if name in _INVERSES:
            return self._emit(_INVERSES[name], [value, *rest], known)
        if name == "permute":
            order = [axis % known.dim() for axis in rest[0]]
            return self._emit(op, [value, sorted(range(len(order)), key=order.__getitem__)], known)
        if name in _RESHAPES or (name == "expand" and value.meta["val"].numel() == known.numel()):
            return self._emit(aten.view.default, [value, list(known.shape)], known)
        node = self._emit(op, [old, value], known)
        node.meta["refusal"] = "its result is written to"
        return node
