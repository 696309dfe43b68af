"""Keeps imported model files in the compiler's cache, which also evicts them."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ._files import staged

#: By this the compiler knows a file that users do not read, and names Python's lines in its place.
_PREFIX = "ncc-cache-"


def _path_for(key: str) -> Path:
    """Depends on this package's sources too, since they write the file."""
    digest = hashlib.sha256(key.encode(errors="surrogateescape"))
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.environ.get("NCC_CACHE_DIR") or Path(shared, "ncc")
    return Path(folder, f"{_PREFIX}{digest.hexdigest()[:32]}.mlir")


def _holds(path: Path) -> bool:
    """Another user's file is not trusted."""
    try:
        os.utime(path)
        return path.stat().st_uid == os.geteuid()
    except OSError:
        return False


def _store(path: Path, text: str) -> bool:
    try:
        with staged(path, replace=True) as file:
            file.write_text(text, encoding="utf-8")
    except OSError:
        return False
    return True


@contextmanager
def model_file(key: str | None, write: Callable[[], str]) -> Iterator[Path]:
    """A file with the text of `write`, which is not called if the cache has `key`."""
    cached = _path_for(key) if key else None
    if cached and _holds(cached):
        yield cached
        return
    text = write()
    if cached and _store(cached, text):
        yield cached
        return
    with tempfile.TemporaryDirectory(prefix="ncc-") as scratch:
        path = Path(scratch, f"{_PREFIX}model.mlir")
        path.write_text(text, encoding="utf-8")
        yield path
