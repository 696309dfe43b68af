"""Compiles a language model's training step, and runs it on NumPy, PyTorch or JAX arrays."""

from ._device import DeviceArray
from ._programs import CompileError, Error
from ._runtime import Entry, TensorInfo, version
from .frontends import from_jax, from_torch, to_jax, to_torch
from .generation import Sample, Score
from .model import Model, Tensors, compile, load
from .tokenizer import Tokenizer

__all__ = [
    "CompileError",
    "DeviceArray",
    "Entry",
    "Error",
    "Model",
    "Sample",
    "Score",
    "TensorInfo",
    "Tensors",
    "Tokenizer",
    "compile",
    "from_jax",
    "from_torch",
    "load",
    "to_jax",
    "to_torch",
    "version",
]
