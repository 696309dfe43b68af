"""What the frontends do alike, around the writing of a model file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ._programs import Error
from .model import Model, compile


def batch_shape(
    shape: Sequence[int], dtype: object, holds_ids: bool, keywords: Mapping[str, Any]
) -> tuple[int, int]:
    """The shape to trace with: the example's, unless the keywords ask for another batch size."""
    if len(shape) != 2 or 0 in shape or not holds_ids:
        raise Error(
            f"tokens must be integers of the shape [batch, time], not {list(shape)} of {dtype}"
        )
    wanted = keywords.get("batch_size")
    return wanted if isinstance(wanted, int) and 0 < wanted <= 1 << 20 else shape[0], shape[1]


def compile_import(
    file: Callable[[bool], AbstractContextManager[Path]],
    weight: Callable[[str], Any],
    keywords: Mapping[str, Any],
) -> Model:
    """`file` is told whether it may use the cache, and `weight` gives a parameter by its name."""
    # The weights are the user's, so there is no `init`.
    entries = keywords.get("entries") or ["forward", "loss", "grad", "train_step"]
    with file("--no-cache" not in keywords.get("options", ())) as path:
        model = compile(path, **{**keywords, "entries": entries})
    for name in model.parameters:
        model.parameters[name] = weight(name)
    return model


def require_parameters(model: Model, shapes: Mapping[str, Sequence[int]]) -> None:
    """Before weights go back to where they came from."""
    for name, wanted in shapes.items():
        if name not in model.parameters:
            raise Error(f"the model has no parameter '{name}'")
        if (shape := model.parameters[name].shape) != tuple(wanted):
            raise Error(f"'{name}' has the shape {shape} here, and {tuple(wanted)} there")
