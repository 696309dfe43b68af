"""Checks a calibration set without running it. Usage: check.py OUT_DIR [--opcodes]"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from casefile import DTYPES, read_safetensors

MAX_CASE_BYTES = 400_000
MAX_DIM = 256
DECLARATIONS = {
    "buffer": r"\.u64 ",
    "u64": r"\.u64 ",
    "s64": r"\.u64 (?!\.ptr)",
    "s32": r"\.u32 ",
    "f32": r"\.f32 ",
    "tensor_map": r"\.align 64 \.b8 \w+\[128\]",
}


def opcodes(ptx: str) -> set[str]:
    statements = re.split(r"[;\n]", re.sub(r"//.*", "", ptx[ptx.index("\n{") :]))
    found = (re.match(r"[\s{]*(?:@\S+\s+)?([a-z]\S*)", s) for s in statements)
    return {m[1] for m in found if m and not m[1].endswith(":")}


def check_tensor_map(encode: dict, buffers: dict) -> None:
    """The limits that cuda.h states for cuTensorMapEncodeTiled, and agreement with the buffer."""
    buffer = buffers[encode["globalAddress"]]
    shape, size = buffer["shape"][::-1], DTYPES[buffer["dtype"]].itemsize
    assert encode["globalStrides"] == [math.prod(shape[:i]) * size for i in range(1, len(shape))]
    assert shape[0] * size % 16 == 0
    assert all(used <= held for used, held in zip(encode["globalDim"], shape, strict=True))
    inner, swizzle = encode["boxDim"][0] * size, re.search(r"(\d+)B$", encode["swizzle"])
    assert inner % 16 == 0 and max(encode["boxDim"]) <= 256
    assert not swizzle or inner <= int(swizzle[1])


def check(folder: Path) -> set[str]:
    ptx = (folder / "kernel.ptx").read_text()
    launch = json.loads((folder / "launch.json").read_text())
    data = read_safetensors(folder / "data.safetensors")
    buffers = launch["buffers"]

    assert sum(f.stat().st_size for f in folder.iterdir()) < MAX_CASE_BYTES
    assert not re.search(r"^\s*\.(loc|file|section)\b", ptx, re.M)
    subprocess.run(
        ["ptxas", f"-arch={launch['target']}", "-Werror", "-o", os.devnull, folder / "kernel.ptx"],
        check=True,
    )

    [(entry, signature)] = re.findall(r"\.entry (\w+)\((.*?)\)", ptx, re.S)
    assert entry == launch["entry"]
    for declared, param in zip(signature.split(","), launch["params"], strict=True):
        assert re.match(r"\s*\.param " + DECLARATIONS[param["type"]], declared), (declared, param)
        if param["type"] == "buffer":
            assert param["buffer"] in buffers
        elif param["type"] == "tensor_map":
            check_tensor_map(param["encode"], buffers)

    if required := re.search(r"\.reqntid (\d+)", ptx):
        assert launch["block"] == [int(required[1]), 1, 1]
    assert math.prod(launch["grid"]) > 1
    assert all(f"%ctaid.{axis}" in ptx for axis, n in zip("xyz", launch["grid"]) if n > 1)
    assert (launch["dynamic_shared_bytes"] > 0) == (".extern .shared" in ptx)

    assert {n for n in data if n not in buffers} == {f"expect.{n}" for n in launch["tolerance"]}
    assert all(name in data or name in launch["tolerance"] for name in buffers)
    for name, array in data.items():
        buffer = buffers[name.removeprefix("expect.")]
        assert list(array.shape) == buffer["shape"] and max(array.shape) <= MAX_DIM
        assert (
            array.dtype == DTYPES[buffer["dtype"]] if name in buffers else np.isfinite(array).all()
        )
    return opcodes(ptx)


def main() -> None:
    folders = sorted(path.parent for path in Path(sys.argv[1]).glob("*/launch.json"))
    union: set[str] = set()
    for folder in folders:
        print(folder.name, flush=True)
        union |= check(folder)
    if "--opcodes" in sys.argv:
        print(*sorted(union), sep="\n")
    print(f"{len(folders)} cases checked, {len(union)} distinct opcodes")


if __name__ == "__main__":
    main()
