"""A compiled loss for a PyTorch loop, with that loop's own optimizer and data."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

from .._programs import Error
from .._runtime import Array, Entry
from ..model import Model


def _run(entry: Entry, tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    # The parameters are on the host, so their gradients must come there too.
    return entry(**{name: tensor.detach().cpu() for name, tensor in tensors.items()})


class LossFunction(torch.autograd.Function):
    """`LossFunction.apply(entry, names, *tensors)` gives the entry's `loss`.

    The entry computes each `grad.NAME` in the same run, and the backward pass only scales them.
    """

    @staticmethod
    def forward(ctx: Any, entry: Entry, names: list[str], *tensors: torch.Tensor) -> torch.Tensor:
        wanted = [name for name, needed in zip(names, ctx.needs_input_grad[2:]) if needed]
        for name in wanted:
            if f"grad.{name}" not in entry.results:
                raise Error(f"'{name}' requires a gradient, but {entry.name} has no 'grad.{name}'")
        results = _run(entry, dict(zip(names, tensors)))
        ctx.save_for_backward(*(torch.from_numpy(results[f"grad.{name}"]) for name in wanted))
        return torch.from_numpy(results["loss"])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = iter(ctx.saved_tensors)
        return tuple(next(gradients) * scale if needed else None for needed in ctx.needs_input_grad)


class Loss(torch.nn.Module):
    """Maps a model's inputs, such as `(tokens, targets)`, to its loss.

    The parameters have the model's names and stay equal to its own, so its other entries and
    `model.save` see what the optimizer does.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        if "grad" not in model.entries or "loss" not in model.grad.results:
            raise Error("ncc.torch.Loss needs the entry 'grad', with a result 'loss'")
        self._grad = model.grad
        arguments = self._grad.arguments
        # Where no gradient is needed, `loss` does a third of the work.
        cheaper = model.entries.get("loss")
        # A model with dropout takes a seed to train, and none to evaluate.
        self._draws = bool(cheaper and "seed" in arguments and "seed" not in cheaper.arguments)
        shared = {name: x for name, x in arguments.items() if name != "seed" or not self._draws}
        fits = cheaper and cheaper.arguments == shared and "loss" in cheaper.results
        self._loss = cheaper if cheaper and fits else self._grad
        self._inputs = [name for name, info in arguments.items() if info.role == "input"]
        self._names = [name for name, info in arguments.items() if info.role == "parameter"]
        for name in self._names:
            *path, leaf = name.split(".")
            owner: torch.nn.Module = self
            for part in path:
                if part not in dict(owner.named_children()):
                    owner.add_module(part, torch.nn.Module())
                owner = owner.get_submodule(part)
            weight = torch.from_numpy(self._grad._share(name))
            trained = f"grad.{name}" in self._grad.results
            owner.register_parameter(leaf, torch.nn.Parameter(weight, trained))

    def forward(self, *inputs: Any, **named: Any) -> torch.Tensor:
        if len(inputs) > len(self._inputs) or named.keys() & self._inputs[: len(inputs)]:
            raise Error(f"the loss takes each of {self._inputs} once")
        given = dict(zip(self._inputs, inputs), **named)
        tensors = {name: torch.as_tensor(value) for name, value in given.items()}
        for name in self._names:
            path, _, leaf = name.rpartition(".")
            tensors[name] = getattr(self.get_submodule(path), leaf)
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values()):
            if self._draws and "seed" not in tensors:
                tensors["seed"] = torch.randint(1 << 31, ())
            loss: torch.Tensor = LossFunction.apply(self._grad, list(tensors), *tensors.values())
            return loss
        entry = self._grad if self._draws and "seed" in tensors else self._loss
        return torch.from_numpy(_run(entry, tensors)["loss"])
