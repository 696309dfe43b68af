"""Keeps what tracing would drop from a graph, although the gradients depend on it."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils.checkpoint import CheckpointFunction

from .._programs import Error


def _apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
    if cls is CheckpointFunction:
        return args[0](*args[2:])
    raise Error(f"cannot import {cls.__qualname__}: it is an autograd.Function")


@contextlib.contextmanager
def tracing() -> Iterator[None]:
    """Goes around `torch.export.export` or `make_fx`."""
    with mock.patch.object(torch.autograd.Function, "apply", classmethod(_apply)):
        yield
