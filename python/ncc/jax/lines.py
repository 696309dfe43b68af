"""Finds the user's line behind an equation."""

import contextlib
import functools
import importlib.util
import os
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from .._ir import Location

_JAX = os.path.dirname(jax.__file__) + os.sep


@functools.cache
def _libraries() -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, ("jax", "flax", "optax", "ncc")))
    folders = (
        folder + os.sep for spec in specs for folder in spec.submodule_search_locations or ()
    )
    return (*folders, contextlib.__file__, functools.__file__)


def is_users(file: str) -> bool:
    return not file.startswith(_libraries())


def location_of(eqn: JaxprEqn) -> Location | None:
    traceback = eqn.source_info.traceback
    frames = traceback.frames if traceback else ()
    return next(
        ((each.file_name, each.line_num) for each in frames if is_users(each.file_name)), None
    )


def function_of(closed: Any) -> tuple[str, bool]:
    """The name of the function that a jaxpr was traced from, and whether that is JAX's own."""
    info = getattr(closed, "jaxpr", closed).debug_info
    return info.func_name, (info.func_filename or "").startswith(_JAX)
