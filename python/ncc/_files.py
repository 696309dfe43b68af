"""Files that appear whole or not at all, and what else the package's modules share."""

import importlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ._programs import Error, StrPath

MAX_JSON_BYTES = 1 << 29


def require(module: str, purpose: str) -> Any:
    """Imports an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(f"{purpose} needs {package}: pip install {package} ({error})") from None


def read_json(path: StrPath) -> dict[str, Any]:
    """A JSON object, with or without a byte order mark. A bare Infinity or NaN is accepted."""
    try:
        if os.path.getsize(path) > MAX_JSON_BYTES:
            raise Error(f"{path} is larger than {MAX_JSON_BYTES >> 20} MB")
        value = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise Error(f"{path} is not a JSON object")
    return value


def refuse_to_overwrite(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Raises if `output` is one of `inputs` under any name, links included."""
    for each in inputs:
        if os.path.isfile(output) and os.path.exists(each) and os.path.samefile(output, each):
            raise Error(f"writing {output} would overwrite the input {each}; name another output")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(path: StrPath, *, replace: bool = False) -> Iterator[Path]:
    """Gives a place to make a file or a folder, which then moves to `path`.

    What is at `path` already is refused, unless it is an empty folder or `replace` is set.
    """
    path = Path(os.path.abspath(path))
    if not replace and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise Error(f"{path} exists already; remove it, or name another output")
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".ncc-", dir=path.parent))
    try:
        made = stage / path.name
        yield made
        for each in [*made.rglob("*"), made]:
            _sync(each)
        os.replace(made, path)
        _sync(path.parent)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def write_json(path: StrPath, value: object) -> None:
    with staged(path, replace=True) as file:
        file.write_text(json.dumps(value, indent=2) + "\n")
