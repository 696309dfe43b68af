"""A PyTorch module as a model file: its `forward`, and the user's loss if there is one."""

import hashlib
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx import Node

from .. import _cache
from .._ir import Attributes, Module, Value
from .._ir.entries import ModelFunction
from .._programs import Error
from . import buffers
from .graph import is_random, normalize, tracing, type_of
from .layers import translate_by_layers
from .lookups import refuse_positions_past_tables, vocabulary_of
from .rehearsal import Rehearsal, rehearse

LossFunction = Callable[[Any, torch.Tensor, torch.Tensor], torch.Tensor]


def logits_of(module: torch.nn.Module, tokens: torch.Tensor) -> torch.Tensor:
    output = module(tokens)
    logits = getattr(output, "logits", output)
    # nanoGPT gives (logits, loss), and transformers a tuple without `return_dict`.
    if isinstance(logits, tuple | list) and logits:
        logits = logits[0]
    if not isinstance(logits, torch.Tensor):
        raise Error(f"module(tokens) must give logits, not a {type(output).__name__}")
    if logits.dim() != 3 or logits.shape[0] != tokens.shape[0] or not logits.is_floating_point():
        raise Error(
            "module(tokens) must give logits of the shape [batch, time, vocabulary], "
            f"not {list(logits.shape)} of {logits.dtype}"
        )
    return logits


class _Call(torch.nn.Module):
    """Exporting takes a module, and finds the parameters below it."""

    def __init__(self, module: torch.nn.Module, loss: LossFunction | None) -> None:
        super().__init__()
        self.module = module
        self._loss = (loss,)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        if (loss := self._loss[0]) is None:
            return logits_of(self.module, *inputs)
        result = loss(self.module, *inputs)
        if not isinstance(result, torch.Tensor) or result.numel() != 1:
            found = list(result.shape) if torch.is_tensor(result) else type(result).__name__
            raise Error(f"loss(module, tokens, targets) must give a scalar tensor, not {found}")
        return result.reshape(())


@contextmanager
def _attributes_kept(module: torch.nn.Module) -> Iterator[None]:
    """A module that remembers a table must not be left with a fake one."""
    holders = [vars(each) for each in module.modules()]
    holders += [each for held in holders for each in held.values() if type(each) in (dict, list)]
    copies = [each.copy() for each in holders]
    try:
        yield
    finally:
        for holder, copy in zip(holders, copies):
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(copy)


@dataclass
class _Graph:
    """One function of the model file, before it is exported."""

    name: str
    call: _Call
    inputs: tuple[torch.Tensor, ...]
    is_training: bool

    @contextmanager
    def _mode(self) -> Iterator[None]:
        """Training takes each module's mode as the user has set it."""
        with _attributes_kept(self.call), torch.inference_mode(False), torch.enable_grad():
            # Not `eval()`, in which some modules change their weights.
            for each in self.call.modules():
                each.training &= self.is_training
            yield

    def rehearse(self) -> Rehearsal:
        with self._mode():
            try:
                return rehearse(self.call, self.inputs)
            except Error:
                raise
            except Exception:  # The export will name the cause, unless it can do more.
                return Rehearsal(None, list(self.call.buffers()), [])

    def export(self) -> torch.export.ExportedProgram:
        with self._mode(), tracing(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torch")
            try:
                return torch.export.export(self.call, self.inputs, strict=False)
            except Error:
                raise
            except Exception as error:
                raise Error(_explain(error)) from error


def _explain(error: Exception) -> str:
    """PyTorch's first line, at the innermost line that is not PyTorch's or ours."""
    ours = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<")
    frames = traceback.extract_tb(error.__traceback__)
    place = next((each for each in reversed(frames) if not each.filename.startswith(ours)), None)
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    if "DataDependent" in type(error).__name__:
        cause = (
            "a branch or a shape depends on a tensor's values, which one graph cannot hold; "
            'use torch.where, or torch.compile(backend="ncc")'
        )
    return f"{place.filename}:{place.lineno}: {cause}" if place else cause


class Import:
    """The tensors of a module's model file, and the file, from the cache if it is there."""

    def __init__(
        self,
        module: torch.nn.Module,
        tokens: torch.Tensor,
        loss: LossFunction | None = None,
        config: Attributes | None = None,
    ) -> None:
        self._config = config
        self._graphs: list[_Graph] = []
        rehearsals = self._choose_graphs("forward", _Call(module, None), (tokens,))
        if loss:
            rehearsals += self._choose_graphs("loss", _Call(module, loss), (tokens, tokens.clone()))

        #: What the entries take as parameters, by name.
        self.tensors: dict[str, torch.Tensor] = dict(module.named_parameters())
        self._trained = {name for name, each in self.tensors.items() if each.requires_grad}
        self._refuse_outside_leaves(rehearsals)
        digest = self._add_captured(module, rehearsals)
        self._names = {id(each): "" for rehearsal in rehearsals for each in rehearsal.captured}
        self._names |= {id(tensor): name for name, tensor in self.tensors.items()}

        self._key: str | None = None
        if all(each.digest for each in rehearsals):
            types = [(name, type_of(each)) for name, each in self.tensors.items()]
            graphs = [(graph.name, each.digest) for graph, each in zip(self._graphs, rehearsals)]
            facts = (torch.__version__, config, types, sorted(self._trained), graphs, digest)
            self._key = repr((facts, tokens.shape))

    def _choose_graphs(
        self, name: str, call: _Call, inputs: tuple[torch.Tensor, ...]
    ) -> list[Rehearsal]:
        """Training has a graph of its own where it runs other ops, such as dropout."""
        self._graphs.append(_Graph(name, call, inputs, is_training=False))
        rehearsals = [self._graphs[-1].rehearse()]
        if any(each.training for each in call.module.modules()):
            training = _Graph(f"training_{name}", call, inputs, is_training=True)
            rehearsal = training.rehearse()
            if rehearsal.digest is None or rehearsal.digest != rehearsals[0].digest:
                self._graphs.append(training)
                rehearsals.append(rehearsal)
        return rehearsals

    def _refuse_outside_leaves(self, rehearsals: Sequence[Rehearsal]) -> None:
        own = set(map(id, self.tensors.values()))
        for leaf in (leaf for each in rehearsals for leaf in each.leaves if id(leaf) not in own):
            raise Error(
                f"a tensor of shape {list(leaf.shape)} requires a gradient but is no parameter of "
                "the module, so it would never be trained; register it, or detach it"
            )

    def _add_captured(self, module: torch.nn.Module, rehearsals: Sequence[Rehearsal]) -> str:
        """Makes the large ones frozen parameters, and returns a digest of the others."""
        names = {id(each): name for name, each in module.named_buffers()}
        digest = hashlib.sha256()
        taken = set(map(id, self.tensors.values()))
        for tensor in (tensor for each in rehearsals for tensor in each.captured):
            if buffers.stands_in_text(tensor):
                digest.update(tensor.detach().cpu().reshape(-1).clone().view(torch.uint8).numpy())
                continue
            if id(tensor) not in taken:
                self.tensors[names.get(id(tensor), f"captured.{len(self.tensors)}")] = tensor
                taken.add(id(tensor))
            digest.update(repr([each is tensor for each in self.tensors.values()]).encode())
        return digest.hexdigest()

    def file(self, use_cache: bool = True) -> AbstractContextManager[Path]:
        return _cache.model_file(self._key if use_cache else None, self._text)

    def _text(self) -> str:
        module = Module({"nc.config": dict(self._config)} if self._config else {})
        names = {graph.name for graph in self._graphs}
        for graph in self._graphs:
            exported = graph.export()
            draws = self._write(module, graph.name, graph, exported)
            if draws and not graph.is_training and f"training_{graph.name}" not in names:
                self._write(module, f"training_{graph.name}", graph, exported)
        return str(module)

    def _write(
        self, module: Module, name: str, graph: _Graph, exported: torch.export.ExportedProgram
    ) -> bool:
        """Returns whether the function draws random numbers."""
        refuse_positions_past_tables(exported.graph)
        program = normalize(exported.graph_module)
        held: dict[str | None, Any] = {
            **exported.constants,
            **dict(graph.call.named_parameters(remove_duplicate=False)),
            **dict(graph.call.named_buffers(remove_duplicate=False)),
        }
        specs = dict(zip(program.inputs, exported.graph_signature.input_specs))
        given = [node for node, spec in specs.items() if spec.kind == InputKind.USER_INPUT]
        for node in program.mutated.keys() - given:
            raise Error(
                f"the module changes '{str(specs[node].target).removeprefix('module.')}' as it "
                'runs; call its eval(), or use torch.compile(backend="ncc")'
            )

        function = ModelFunction(name)
        parameters = {
            key: function.parameter(key, *type_of(tensor), frozen=key not in self._trained)
            for key, tensor in self.tensors.items()
        }
        values: dict[Node, Value] = {}
        for node, key in zip(given, ("tokens", "targets")):
            vocabulary = vocabulary_of(node) if key == "tokens" else None
            values[node] = function.sequences(key, type_of(node)[0], vocabulary)
        seed = function.seed()

        names: dict[Node, str] = {}
        for node in (each for each in specs if each not in given):
            tensor = held[specs[node].target]
            if known := self._name_of(tensor):
                names[node], values[node] = known, parameters[known]
            elif node.users:
                values[node] = buffers.write(function, tensor)

        (output,) = program.outputs
        translate_by_layers(module, function, program.nodes, [output], values, names, seed)
        function.gives(values[output])
        module.add(function)
        return any(map(is_random, program.nodes))

    def _name_of(self, tensor: torch.Tensor) -> str | None:
        """The export detaches a parameter that it meets in a closure or a list."""

        def place(each: torch.Tensor) -> tuple[Any, ...]:
            return each.data_ptr(), each.shape, each.stride(), each.dtype

        aliased = (name for name, each in self.tensors.items() if place(each) == place(tensor))
        return self._names[id(tensor)] if id(tensor) in self._names else next(aliased, None)
