"""Finds what an op that has no rule is made of, once for each set of shapes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses import FakeTensorMode
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .ops.table import BORROWED, DECOMPOSITIONS, RULES, all_arguments, name_of

_DEFINITION = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass(frozen=True)
class Slot:
    """A tensor of a recipe. The inputs come first, and then each step's results."""

    number: int


@dataclass
class Recipe:
    #: Each op, its arguments and its results without their elements.
    steps: list[tuple[OpOverload, list[Any], Any]]
    results: Any


def tensors_in(tree: Any, kind: type = torch.Tensor) -> list[Any]:
    found: list[Any] = []
    map_aggregate(tree, lambda leaf: found.append(leaf) if isinstance(leaf, kind) else None)
    return found


def call(op: OpOverload, arguments: Any, function: Any = None) -> Any:
    """Calls the op, or a function like it, with all arguments in the order of its schema."""
    pairs = list(zip(op._schema.arguments, arguments))
    keywords = {each.name: value for each, value in pairs if each.kwarg_only}
    return (function or op)(*(value for each, value in pairs if not each.kwarg_only), **keywords)


def is_written(argument: Any) -> bool:
    return argument.alias_info is not None and argument.alias_info.is_write


def functional_twin(op: OpOverload) -> OpOverload | None:
    """The op that gives what this one writes, in place or to `out`."""
    namespace, name = op._schema.name.split("::")
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")

    def kinds(each: OpOverload) -> list[str]:
        return [str(argument.type) for argument in each._schema.arguments if not argument.is_out]

    for twin in (name, f"{name}_functional"):
        packet = getattr(getattr(torch.ops, namespace), twin, None)
        for overload in packet.overloads() if packet else ():
            found: OpOverload = getattr(packet, overload)
            gives_as_many = len(found._schema.returns) == sum(map(is_written, op._schema.arguments))
            if gives_as_many and not found._schema.is_mutable and kinds(found) == kinds(op):
                return found
    return None


def _expansion(op: OpOverload) -> Callable[..., Any] | None:
    name = name_of(op)
    if name in DECOMPOSITIONS:
        return DECOMPOSITIONS[name]
    if op._schema.is_mutable and (twin := functional_twin(op)):

        def compute_and_copy(*arguments: Any) -> Any:
            pairs = list(zip(op._schema.arguments, arguments))
            results = call(twin, [value for each, value in pairs if not each.is_out])
            targets = tensors_in([value for each, value in pairs if is_written(each)])
            for target, result in zip(targets, tensors_in(results), strict=True):
                target.copy_(result)
            return targets[0] if len(op._schema.returns) == 1 else targets

        return compute_and_copy
    if op.has_kernel_for_dispatch_key(_DEFINITION):
        if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), _DEFINITION):
            return lambda *given: call(op, given, lambda *a, **k: op._op_dk(_DEFINITION, *a, **k))
    if name in BORROWED:
        return lambda *given: call(op, given, decomposition_table[op])
    if name.partition(".")[0].endswith("_copy") and torch.Tag.view_copy in op.tags:
        view = getattr(getattr(torch.ops.aten, op._opname.removesuffix("_copy")), op._overloadname)
        return lambda *given: map_aggregate(call(view, given), torch.clone)
    return None


class Recorder(TorchDispatchMode):
    """Notes the ops that run, without looking into them."""

    def __init__(self, inputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.steps: list[tuple[OpOverload, list[Any], Any]] = []
        self._slots: dict[torch.Tensor, Slot] = {}
        self._count = 0
        self._note(inputs)

    def _note(self, tensors: Any) -> None:
        for tensor in tensors_in(tensors):
            self._slots[tensor] = Slot(self._count)
            self._count += 1

    def slots(self, tree: Any) -> Any:
        """A tensor that no op gave is a constant, and stays."""
        return map_aggregate(
            tree, lambda x: self._slots.get(x, x) if isinstance(x, torch.Tensor) else x
        )

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = op(*args, **kwargs or {})
        if tensors_in(results):
            arguments = self.slots(all_arguments(op, args, kwargs or {}))
            # A later op may change a tensor's shape in place.
            known = map_aggregate(
                results, lambda x: x.detach() if isinstance(x, torch.Tensor) else x
            )
            self.steps.append((op, arguments, known))
            self._note(results)
        return results


class Recipes:
    def __init__(self) -> None:
        self._mode = FakeTensorMode(allow_non_fake_inputs=True)
        self._expansions: dict[OpOverload, Callable[..., Any] | None] = {}
        self._known: dict[Any, Recipe] = {}

    def find(self, op: OpOverload, arguments: Any, inputs: list[torch.Tensor]) -> Recipe | None:
        """`arguments` has a slot for each of the inputs."""
        if op not in self._expansions:
            self._expansions[op] = None if name_of(op) in RULES else _expansion(op)
        if (expansion := self._expansions[op]) is None:
            return None
        # Strides decide whether a reshape is a view. As text, 1 differs from 1.0 and from True.
        key = (op, repr(arguments), *((x.shape, x.stride(), x.dtype, x.device) for x in inputs))
        if key not in self._known:
            try:
                self._known[key] = self._record(expansion, arguments, inputs, None)
            except RuntimeError:
                # Under autocast, the floats of one op may differ in type.
                self._known[key] = self._record(expansion, arguments, inputs, torch.float32)
        return self._known[key]

    def _record(
        self, expansion: Callable[..., Any], arguments: Any, inputs: Any, floats: torch.dtype | None
    ) -> Recipe:
        # Above autograd, ops would reach the recorder already decomposed.
        below_autograd = torch._C._AutoDispatchBelowADInplaceOrView()
        with (
            below_autograd,
            _disable_current_modes(),
            torch._C._DisableAutocast(),
            # An LSTM would become one op of that library.
            torch.backends.mkldnn.flags(False, None, None, None),
            self._mode,
        ):
            blanks = [
                torch.empty_strided(
                    x.shape,
                    x.stride(),
                    dtype=floats if floats and x.is_floating_point() else x.dtype,
                    device=x.device,
                )
                for x in inputs
            ]
            with Recorder(blanks) as recorder:
                results = expansion(*filled(arguments, blanks))
        return Recipe(recorder.steps, recorder.slots(results))


def filled(tree: Any, values: list[Any]) -> Any:
    return map_aggregate(tree, lambda x: values[x.number] if isinstance(x, Slot) else x)
