"""PyTorch refuses an id past its table, where `nc.gather` would clamp it. So do imported models."""

from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from .._programs import Error
from .graph import location_of, type_of


def vocabulary_of(tokens: Node) -> int | None:
    """The rows of the smallest table that the ids index."""
    aten = torch.ops.aten
    views = (aten.view, aten.reshape, aten._unsafe_view, aten.to, aten._to_copy, aten.clone)
    sizes = []
    for user in tokens.users:
        op = getattr(user.target, "overloadpacket", None)
        if op in views or op in (aten.contiguous, aten.alias, aten.transpose, aten.t):
            sizes.append(vocabulary_of(user))
        elif op is aten.embedding or op is aten.index and user.args[1] == [tokens]:
            sizes.append(type_of(user.all_input_nodes[0])[0][0])
    return min(filter(None, sizes), default=None)


def refuse_positions_past_tables(graph: Graph) -> None:
    """Works out the ids that depend on no input, as a table of positions has them."""
    fixed: set[Node] = set()
    for node in graph.nodes:
        if node.op == "call_function" and fixed.issuperset(node.all_input_nodes):
            fixed.add(node)
    known: dict[Node, Any] = {}

    def value_of(node: Any) -> Any:
        if node not in known:
            args, kwargs = map_arg((node.args, node.kwargs), value_of)
            known[node] = node.target(*args, **kwargs)
        return known[node]

    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.embedding.default):
        table, ids = node.args[:2]
        rows = type_of(table)[0][0]
        if ids in fixed and (last := int(value_of(ids).max())) >= rows:
            file, line = location_of(node) or ("the module", 0)
            raise Error(f"{file}:{line}: row {last} of a table of {rows} is read; use fewer tokens")
