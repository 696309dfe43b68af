"""Between JAX's functions and pytrees, and a compiled model."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import _cache
from .._imports import batch_shape, compile_import, require_parameters
from .._programs import Error
from ..model import Model
from .importer import Import
from .trees import Tree


def from_jax(
    apply: Callable[..., Any],
    params: Any,
    tokens: Any,
    loss: Callable[..., Any] | None = None,
    **keywords: Any,
) -> Model:
    for name, function in {"apply": apply, "loss": loss or apply}.items():
        if not callable(function):
            raise Error(f"{name} must be a function, not a {type(function).__name__}")
    example = np.asarray(tokens)
    shape = batch_shape(example.shape, example.dtype, example.dtype.kind in "iu", keywords)
    imported = Import(apply, params, shape, loss)

    def file(use_cache: bool) -> Any:
        # Tracing is quick. The file is kept for its name, by which the compile is found again.
        return _cache.model_file(imported.text if use_cache else None, lambda: imported.text)

    return compile_import(file, imported.weight, keywords)


def to_jax(model: Model, params: Any) -> Any:
    tree = Tree(params)
    require_parameters(model, {name: x.shape for name, x in tree.weights.items()})

    def like(name: str, old: Any) -> Any:
        # The model's own array is a view, which the next step changes.
        new = np.array(model.parameters[name], dtype=old.dtype)
        return jax.device_put(new, old.sharding) if isinstance(old, jax.Array) else new

    return tree.replace({name: like(name, x) for name, x in tree.weights.items()})
