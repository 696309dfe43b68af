"""One calibration case in memory, and how it is written to its folder."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

# Keyed by the safetensors name of the type.
DTYPES: dict[str, np.dtype] = {
    "F32": np.dtype(np.float32),
    "I32": np.dtype(np.int32),
    "U8": np.dtype(np.uint8),
    "F16": np.dtype(np.float16),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass
class Kernel:
    """A compiled kernel and all that is needed to launch it."""

    ptx: str
    producer: str
    entry: str
    grid: list
    block: list
    dynamic_shared_bytes: int
    params: list


@dataclass
class Output:
    dtype: str
    expect: np.ndarray  # float64
    atol: float
    rtol: float


@dataclass
class Case:
    description: str
    kernel: Kernel
    inputs: dict = field(default_factory=dict)  # name -> initial contents
    outputs: dict = field(default_factory=dict)  # name -> Output


def strip_debug(ptx: str) -> str:
    """Removes line information and debug sections; instructions are left as they are."""
    ptx = re.sub(r"^\s*\.section\s+\.debug_\w+\s*\{.*?\}[^\n]*\n?", "", ptx, flags=re.M | re.S)
    ptx = re.sub(r"^\s*\.(loc|file)\s[^\n]*\n?", "", ptx, flags=re.M)
    return "\n".join(line.rstrip() for line in ptx.strip().splitlines()) + "\n"


def write_safetensors(path: Path, tensors: dict) -> None:
    header, blobs, offset = {}, [], 0
    # Widest type first, so that every tensor is aligned.
    for name, array in sorted(tensors.items(), key=lambda item: (-item[1].itemsize, item[0])):
        blobs.append(np.ascontiguousarray(array).tobytes())
        header[name] = {
            "dtype": DTYPE_NAMES[array.dtype],
            "shape": list(array.shape),
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + b"".join(blobs))


def read_safetensors(path: Path) -> dict:
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, info in json.loads(raw[8:start]).items():
        begin, end = info["data_offsets"]
        flat = np.frombuffer(raw[start + begin : start + end], DTYPES[info["dtype"]])
        tensors[name] = flat.reshape(info["shape"])
    return tensors


def format_json(value: Any, indent: str = "") -> str:
    """JSON in which anything short stays on one line."""
    flat = json.dumps(value)
    if len(indent + flat) <= 80 or not isinstance(value, (dict, list)):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        items, brackets = [format_json(v, inner) for v in value], "[]"
    else:
        items = [f"{json.dumps(k)}: {format_json(v, inner)}" for k, v in value.items()]
        brackets = "{}"
    body = ",\n".join(inner + item for item in items)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}"


def write_case(folder: Path, case: Case) -> None:
    kernel = case.kernel
    ptx = strip_debug(kernel.ptx)
    tensors = dict(case.inputs)
    buffers = {
        name: {"dtype": DTYPE_NAMES[array.dtype], "shape": list(array.shape)}
        for name, array in case.inputs.items()
    }
    for name, out in case.outputs.items():
        buffers.setdefault(name, {"dtype": out.dtype, "shape": list(out.expect.shape)})
        tensors[f"expect.{name}"] = out.expect.astype(np.float32)
    launch = {
        "description": case.description,
        "producer": kernel.producer,
        "target": re.findall(r"^\.target (\w+)", ptx, re.M)[0],
        "entry": kernel.entry,
        "grid": kernel.grid,
        "block": kernel.block,
        "dynamic_shared_bytes": kernel.dynamic_shared_bytes,
        "buffers": buffers,
        "params": kernel.params,
        "tolerance": {
            name: {"atol": out.atol, "rtol": out.rtol} for name, out in case.outputs.items()
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.ptx").write_text(ptx)
    (folder / "launch.json").write_text(format_json(launch) + "\n")
    write_safetensors(folder / "data.safetensors", tensors)
