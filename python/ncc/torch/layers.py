"""Writes each layer of a graph as a call, so that equal layers share their text and remarks."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from torch.fx import Node

from .._ir import I32, Function, Module, Value
from .graph import is_random, location_of, translate

#: A shorter layer reads better in place.
MIN_LAYER_NODES = 8


def _layer_of(node: Node) -> tuple[str, str] | None:
    """The path and class of the outermost item of a ModuleList or Sequential around the node."""
    for path, kind in node.meta.get("nn_module_stack", {}).values():
        if path.rpartition(".")[2].isdigit():
            return path, kind.rpartition(".")[2]
    return None


def _call_layer(
    module: Module,
    caller: Function,
    layer: tuple[str, str],
    nodes: Sequence[Node],
    values: dict[Node, Any],
    names: Mapping[Node, str],
    kept: set[Node],
    seed: Value,
) -> None:
    path, kind = layer
    inside = set(nodes)
    callee = Function(kind, public=False)
    local: dict[Node, Any] = {}
    operands = []
    for node in dict.fromkeys(each for user in nodes for each in user.all_input_nodes):
        if node in inside:
            continue
        outer = values[node]
        local[node] = callee.copy_of(outer) if isinstance(outer, Value) else outer
        if isinstance(outer, Value) and local[node] is None:
            name = names.get(node, "").removeprefix(f"{path.partition('.')[2]}.")
            local[node] = callee.argument(outer.shape, outer.element, name=name)
            operands.append(outer)
    own_seed = None
    if any(map(is_random, nodes)):
        own_seed = callee.argument((), I32, name="seed")
        operands.append(caller.split_seed(seed))
    translate(callee, nodes, local, own_seed)

    leaving = [node for node in nodes if node in kept or not inside.issuperset(node.users)]
    caller.location = location_of(nodes[-1])
    values.update((node, caller.copy_of(local[node])) for node in leaving)
    returned = [node for node in leaving if values[node] is None]
    if returned:
        callee.returns([local[node] for node in returned])
        values.update(zip(returned, caller.call(module.add(callee), operands)))


def translate_by_layers(
    module: Module,
    function: Function,
    nodes: Sequence[Node],
    outputs: Sequence[Node],
    values: dict[Node, Any],
    names: Mapping[Node, str],
    seed: Value,
) -> None:
    """As `translate` does. `names` has those of the parameters."""
    for layer, group in groupby(nodes, _layer_of):
        run = list(group)
        if layer and len(run) >= MIN_LAYER_NODES:
            _call_layer(module, function, layer, run, values, names, set(outputs), seed)
        else:
            translate(function, run, values, seed)
