"""The folders that `ncc train` writes, and that `ncc sample` and `--init-from` read."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ._files import staged
from ._programs import Error, StrPath
from ._runtime import Array

#: Under `source/`: the buffers that a module saves, since its model file may hold them as constants.
BUFFERS = "buffers.safetensors"


def step_of(folder: Path) -> int | None:
    """The step that a folder is named after."""
    match = re.fullmatch(r"step-([0-9]{6,})", folder.name)
    return int(match[1]) if match else None


def find(path: StrPath) -> Path:
    """`path` if it is a checkpoint, or else the newest one in it."""
    path = Path(path)
    if (path / "model.safetensors").exists():
        return path
    steps = {step: each for each in path.glob("step-*/") if (step := step_of(each)) is not None}
    if not steps:
        raise Error(f"{path} is not a checkpoint, and holds none")
    return steps[max(steps)]


def read_tensors(path: StrPath, *only: str) -> dict[str, Array]:
    """The tensors of a safetensors file: all, or those of `only` that it has."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return {name: file.get_tensor(name) for name in file.keys() if not only or name in only}
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:
        raise Error(f"cannot read {path}: {error}") from None


def read_source_files(folder: Path) -> dict[str, bytes]:
    """The files of the framework that a checkpoint was imported from."""
    return {each.name: each.read_bytes() for each in folder.glob("source/*") if each.is_file()}


def write(
    folder: StrPath,
    config: Mapping[str, Any],
    parameters: Mapping[str, Array],
    *,
    source: str | None = None,
    state: Mapping[str, Array] | None = None,
    tokenizer: StrPath | None = None,
    source_files: Mapping[str, bytes] | None = None,
) -> None:
    """Makes a new checkpoint. It has no position in the data, so it cannot be `--resume`d."""
    with staged(folder) as stage:
        stage.mkdir()
        (stage / "config.json").write_text(json.dumps(dict(config), indent=2) + "\n")
        if source:
            (stage / "model.mlir").write_text(source, encoding="utf-8")
        if tokenizer:
            shutil.copyfile(tokenizer, stage / "tokenizer.json")
        for name, content in (source_files or {}).items():
            (stage / "source").mkdir(exist_ok=True)
            (stage / "source" / name).write_bytes(content)
        for name, tensors in (("model", parameters), ("optimizer", state)):
            if tensors is None:
                continue
            path = stage / f"{name}.safetensors"
            dense = {key: np.asarray(value, order="C") for key, value in tensors.items()}
            try:
                safetensors.numpy.save_file(dense, path)
            except safetensors.SafetensorError as error:
                raise Error(f"cannot write {folder}: {error}") from None
            # safetensors makes its files private to the user.
            shutil.copymode(stage / "config.json", path)
