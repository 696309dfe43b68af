#!/usr/bin/env python3
"""Fails on an include that goes against the table of layers in docs/design.md.

scripts/check_layers.py [ROOT]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROW = re.compile(r"^\| `([\w/]+/)` \|.*\|([^|]*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#?include [<"]([^">]+)[">]')


def read_layers(root: Path) -> dict[str, list[str]]:
    """For each folder of the table, the folders that it may include."""
    rows = ROW.findall((root / "docs/design.md").read_text())
    return {folder: re.findall(r"`([\w/]+/)`", uses) for folder, uses in rows}


def violations(root: Path, layers: dict[str, list[str]]) -> Iterator[str]:
    def layer_of(path: str) -> str | None:
        if path.startswith(("mlir/", "llvm/", "lld/")):
            return "llvm/"
        return max(filter(path.startswith, layers), key=len, default=None)

    def permits(own: str, used: str) -> bool:
        # From outside, a top folder stands for all that is in it.
        top = used.split("/")[0] + "/"
        return used in layers[own] or (top in layers[own] and not own.startswith(top))

    for top in sorted({folder.split("/")[0] for folder in layers}):
        for file in sorted((root / top).rglob("*")):
            if file.suffix not in (".h", ".cpp", ".td"):
                continue
            path = file.relative_to(root).as_posix()
            own = layer_of(path)
            if own is None:
                yield f"{path}: its folder is not in the table"
                continue
            for number, line in enumerate(file.read_text().splitlines(), 1):
                if not (include := INCLUDE.match(line)):
                    continue
                used = layer_of(include[1])
                if ".." in include[1]:
                    yield f"{path}:{number}: name {include[1]} from the root"
                elif used and used != own and not permits(own, used):
                    yield f"{path}:{number}: {own} may not include {include[1]}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    layers = read_layers(root)
    found = list(violations(root, layers)) if layers else ["docs/design.md has no table of layers"]
    for line in found:
        print(line, file=sys.stderr)
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
