"""Between a PyTorch module and a compiled model."""

from typing import Any

import safetensors.torch
import torch

from .._imports import batch_shape, compile_import, require_parameters
from .._programs import Error
from ..checkpoint import BUFFERS
from ..model import Model
from .buffers import array_of
from .importer import Import, LossFunction


def transformers_files(module: Any) -> dict[str, bytes]:
    """What `ncc-convert export` needs to build a model of transformers again."""
    if not hasattr(module, "save_pretrained") or not hasattr(module.config, "to_json_string"):
        return {}
    files = {"config.json": module.config.to_json_string().encode()}
    saved = module.state_dict().keys()
    if buffers := {name: each.cpu() for name, each in module.named_buffers() if name in saved}:
        files[BUFFERS] = safetensors.torch.save(buffers)
    return files


def from_torch(
    module: torch.nn.Module, tokens: Any, loss: LossFunction | None = None, **keywords: Any
) -> Model:
    """Compiles a module that maps token ids to logits, with the weights that it has now."""
    if not isinstance(module, torch.nn.Module):
        raise Error(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}")
    module = _uncompiled(module)
    first = next(module.parameters(), None)
    if any(each.is_meta for each in module.parameters()):
        raise Error("the module is on the meta device, so it has no weights to take")
    for name, parameter in module.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise Error(f"'{name}' has a hook on its gradient, which a compiled step would not run")
    example = torch.as_tensor(tokens)
    shape = batch_shape(example.shape, example.dtype, _holds_ids(example), keywords)
    # Only the shape counts. PyTorch's losses want int64.
    example = torch.zeros(shape, dtype=torch.int64, device=getattr(first, "device", None))
    imported = Import(module, example, loss)
    model = compile_import(imported.file, lambda name: array_of(imported.tensors[name]), keywords)
    model.source_files = transformers_files(module)
    return model


def to_torch(model: Model, module: torch.nn.Module) -> None:
    """Copies the model's parameters into the module that it came from."""
    named = dict(_uncompiled(module).named_parameters())
    require_parameters(model, {name: each.shape for name, each in named.items()})
    with torch.no_grad():
        for name, parameter in named.items():
            parameter.copy_(torch.tensor(model.parameters[name]))


def _uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


def _holds_ids(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)
