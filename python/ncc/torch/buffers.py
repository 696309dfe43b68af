"""Tensors that are not parameters, as the builder's constants."""

import torch

from .._ir import Function, Value, constants
from .._runtime import Array
from .graph import constant, type_of


def array_of(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def stands_in_text(tensor: torch.Tensor) -> bool:
    if tensor.is_complex():
        return tensor.numel() <= constants.MAX_CONSTANT_ELEMENTS
    return constants.stands_in_text(array_of(tensor))


def write(function: Function, tensor: torch.Tensor) -> Value:
    if tensor.is_complex():
        return constant(function, tensor)
    return constants.write(function, array_of(tensor), type_of(tensor)[1])
