"""Keeps imported model files in the compiler's cache, which also evicts them."""

import hashlib
import os
from pathlib import Path

from ._files import staged


def _folder() -> Path:
    if chosen := os.environ.get("NCC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ncc")


def path_for(key: str) -> Path:
    """Depends on this package's sources too, since they write the file."""
    digest = hashlib.sha256(key.encode(errors="surrogateescape"))
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return _folder() / f"ncc-cache-{digest.hexdigest()[:32]}.mlir"


def holds(path: Path) -> bool:
    """Another user's file is not trusted."""
    try:
        os.utime(path)
        return path.stat().st_uid == os.geteuid()
    except OSError:
        return False


def store(path: Path, text: str) -> bool:
    """Returns whether it could."""
    try:
        with staged(path, replace=True) as file:
            file.write_text(text, encoding="utf-8")
    except OSError:
        return False
    return True
