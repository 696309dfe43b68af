"""Runs a module on fake tensors, to learn what its export would hold at a fifth of the cost.

No key made of files and attributes can see every global, closure or patched method. The ops that
the code really runs can, so their digest keys the cache.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@dataclass
class Rehearsal:
    #: Equal for two runs that give one graph. None if ops alone do not decide the graph.
    digest: str | None
    #: The real tensors that the ops read, but for the parameters, in the order of their first use.
    captured: list[torch.Tensor]
    #: The tensors to which the result would give a gradient.
    leaves: list[torch.Tensor]


class _Recorder(TorchDispatchMode):
    def __init__(self, known: Sequence[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hash = hashlib.sha256()
        self.captured: list[torch.Tensor] = []
        self.is_complete = True
        self._entered_from = sys._getframe(1)
        # Holding each tensor keeps its id from being used again.
        self._tensors: list[torch.Tensor] = []
        self._numbers: dict[int, int] = {}
        for tensor in known:
            self._number(tensor)

    def _number(self, tensor: torch.Tensor) -> None:
        self._numbers[id(tensor)] = len(self._tensors)
        self._tensors.append(tensor)

    def describe(self, item: Any) -> Any:
        if isinstance(item, list | tuple):
            return [self.describe(each) for each in item]
        if not isinstance(item, torch.Tensor):
            return item
        if id(item) not in self._numbers:
            self._number(item)
            if isinstance(item, FakeTensor):
                self.is_complete = False
            else:
                self.captured.append(item)
        return self._numbers[id(item)], item.shape, item.dtype, item.requires_grad

    def _callers(self) -> Iterator[tuple[str, str, int]]:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame is not self._entered_from:
            yield frame.f_code.co_filename, frame.f_code.co_qualname, frame.f_lineno
            frame = frame.f_back

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # Queries such as prim.device compute nothing.
        if op.namespace == "prim":
            return op(*args, **kwargs)
        operands = self.describe([args, *kwargs.items()])
        self.hash.update(repr((op, operands, torch.is_grad_enabled(), *self._callers())).encode())
        result = op(*args, **kwargs)
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor):
                self._number(each)
        return result


def _backward_nodes(result: torch.Tensor) -> set[Any]:
    nodes: set[Any] = set()
    pending: list[Any] = [result.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in nodes:
            nodes.add(node)
            pending += [following for following, _ in node.next_functions]
    return nodes


def rehearse(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> Rehearsal:
    """`module(*inputs)` gives one tensor. Nothing is computed."""
    fake = FakeTensorMode(allow_non_fake_inputs=True)
    fakes = [fake.from_tensor(each) for each in inputs]
    recorder = _Recorder([*module.parameters(), *fakes])
    with _compiling_state_context(), fake, recorder:
        result = module(*fakes)
    recorder.hash.update(repr(recorder.describe(result)).encode())
    nodes = _backward_nodes(result)
    # A custom backward is part of the graph, and has not run.
    is_custom = any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in nodes)
    return Rehearsal(
        recorder.hash.hexdigest() if recorder.is_complete and not is_custom else None,
        recorder.captured,
        [node.variable for node in nodes if hasattr(node, "variable")],
    )
