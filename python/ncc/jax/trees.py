"""The leaves of a user's parameters, by name."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from .._programs import Error
from .ops.table import is_complex, is_float, is_key

#: Collections of Flax Linen that are not trained.
_COLLECTIONS = {"batch_stats", "cache", "constants", "intermediates"}


def _nnx() -> Any:
    """Only a program that has imported it can hold its objects."""
    return sys.modules.get("flax.nnx")


def _name(path: Sequence[Any]) -> str:
    return str(jax.tree_util.keystr(tuple(path), simple=True, separator=".")) or "params"


class Tree:
    """A pytree, or an NNX module, whose state counts each shared variable once."""

    def __init__(self, params: Any) -> None:
        nnx = _nnx()
        self._graph = None
        if nnx and isinstance(params, nnx.Module):
            self._graph, params = nnx.split(params)
        paths, self._structure = jax.tree_util.tree_flatten_with_path(params)
        self._leaves = [leaf for _, leaf in paths]
        self._names = [_name(path) for path, _ in paths]
        if len(set(self._names)) < len(self._names):
            twice = next(name for name in self._names if self._names.count(name) > 1)
            raise Error(f"two leaves of the parameters are named '{twice}'")
        arrays = {
            name: np.asarray(leaf) if isinstance(leaf, float) else leaf
            for name, leaf in zip(self._names, self._leaves)
            if isinstance(leaf, jax.Array | np.ndarray | np.generic | float | jax.ShapeDtypeStruct)
        }
        for name, array in arrays.items():
            if isinstance(array, jax.ShapeDtypeStruct):
                raise Error(f"'{name}' has only a shape, so there is no weight to take")
            if is_complex(array.dtype):
                raise Error(f"'{name}' is complex; hold its two parts as real parameters")
        #: The other leaves are passed as they are, and so are constants.
        self.weights = {name: x for name, x in arrays.items() if is_float(x.dtype) and x.size}
        self.keys = {name: x for name, x in arrays.items() if is_key(x.dtype)}
        self.untrained = self._untrained(params) & self.weights.keys()

    def _untrained(self, params: Any) -> set[str]:
        nnx = _nnx()
        prefixes: list[str] = []
        if isinstance(params, Mapping) and "params" in params:
            prefixes += _COLLECTIONS & params.keys()
        if nnx:
            paths, _ = jax.tree_util.tree_flatten_with_path(
                params, lambda x: isinstance(x, nnx.Variable)
            )
            variables = [(path, x) for path, x in paths if isinstance(x, nnx.Variable)]
            prefixes += [_name(path) for path, x in variables if not isinstance(x, nnx.Param)]
        starts = tuple(f"{prefix}." for prefix in prefixes)
        return {name for name in self._names if f"{name}.".startswith(starts)}

    def replace(self, leaves: Mapping[str, Any]) -> Any:
        """A copy, with these leaves."""
        tree = self._structure.unflatten(map(leaves.get, self._names, self._leaves))
        return tree if self._graph is None else _nnx().merge(self._graph, tree)
