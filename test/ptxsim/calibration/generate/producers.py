"""Runs nvcc and Triton, neither of which needs a GPU, and describes the launch of the result."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import triton
from casefile import Kernel
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

PTX_VERSION = 87  # otherwise it follows whichever ptxas Triton finds
TRITON_TYPES = {
    "F32": "fp32",
    "BF16": "bf16",
    "F16": "fp16",
    "F8_E4M3": "fp8e4nv",
    "F8_E5M2": "fp8e5",
}
# Values of CUtensorMapDataType and CUtensorMapSwizzle in cuda.h.
MAP_DATA_TYPES = {0: "UINT8", 7: "FLOAT32", 9: "BFLOAT16"}
MAP_SWIZZLES = {0: "NONE", 1: "32B", 2: "64B", 3: "128B"}


@dataclass
class Pointer:
    buffer: str
    dtype: str


@dataclass
class Descriptor:
    """A host-side tensor descriptor. Outermost dimension first, strides in elements."""

    buffer: str
    dtype: str
    shape: list
    strides: list
    tile: list
    layout: Any = None  # of the tile in shared memory, which Gluon needs to be told


def scalar(name: str, kind: str, value: float) -> dict:
    return {"name": name, "type": kind, "value": value}


def pointer(name: str) -> dict:
    return {"name": name, "type": "buffer", "buffer": name}


def compile_cuda(
    source: str, entry: str, grid: list, block: list, dynamic_shared_bytes: int, params: list
) -> Kernel:
    nvcc = os.environ.get("NVCC", "nvcc")
    path = Path(__file__).parent / source
    ptx = subprocess.check_output(
        [nvcc, "-arch=sm_80", "-ptx", "-o", "/dev/stdout", path], text=True
    )
    version = re.findall(r"V(\d+\.\d+\.\d+)", ptx)[0]
    return Kernel(ptx, f"nvcc {version}", entry, grid, block, dynamic_shared_bytes, params)


def descriptor_params(name: str, desc: Descriptor, meta: dict) -> list:
    """Follows make_tensordesc_arg (driver.py) and fillTMADescriptor (driver.c) of Triton 3.6."""
    assert not meta["fp4_padded"] and desc.strides[-1] == 1
    data_type = MAP_DATA_TYPES[TMA_DTYPE_DEVICE_TO_HOST[meta["elem_type"]]]
    encode = {
        "tensorDataType": f"CU_TENSOR_MAP_DATA_TYPE_{data_type}",
        "tensorRank": len(desc.shape),
        "globalAddress": desc.buffer,
        "globalDim": desc.shape[::-1],
        "globalStrides": [s * meta["elem_size"] for s in desc.strides[-2::-1]],
        "boxDim": list(meta["block_size"])[::-1],
        "elementStrides": [1] * len(desc.shape),
        "interleave": "CU_TENSOR_MAP_INTERLEAVE_NONE",
        "swizzle": f"CU_TENSOR_MAP_SWIZZLE_{MAP_SWIZZLES[meta['swizzle']]}",
        "l2Promotion": "CU_TENSOR_MAP_L2_PROMOTION_L2_128B",
        "oobFill": "CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE",
    }
    return [
        {"name": name, "type": "tensor_map", "encode": encode},
        *(scalar(f"{name}.shape{i}", "s32", v) for i, v in enumerate(desc.shape)),
        *(scalar(f"{name}.stride{i}", "s64", v) for i, v in enumerate(desc.strides)),
    ]


def compile_triton(
    fn: Any,
    sm: int,
    grid: list,
    args: dict,
    constants: dict,
    num_warps: int = 4,
    num_stages: int = 3,
) -> Kernel:
    """`args` maps each run-time argument of `fn` to a Pointer, a Descriptor, an int or a float."""
    signature, attrs = {}, {}
    for position, name in enumerate(fn.arg_names):
        arg = args.get(name)
        if name in constants:
            signature[name] = "constexpr"
        elif isinstance(arg, Pointer):
            signature[name] = "*" + TRITON_TYPES[arg.dtype]
        elif isinstance(arg, Descriptor):
            layout = f",{arg.layout!r}" if arg.layout else ""
            signature[name] = f"tensordesc<{TRITON_TYPES[arg.dtype]}{arg.tile}{layout}>"
        else:
            signature[name] = {int: "i32", float: "fp32"}[type(arg)]
        # The alignment facts that Triton's JIT would derive from the same arguments.
        if isinstance(arg, Pointer) or (isinstance(arg, int) and arg % 16 == 0):
            attrs[(position,)] = [["tt.divisibility", 16]]

    source = (GluonASTSource if fn.is_gluon() else ASTSource)(fn, signature, constants, attrs)
    options = {"num_warps": num_warps, "num_stages": num_stages, "ptx_version": PTX_VERSION}
    compiled = triton.compile(source, target=GPUTarget("cuda", sm, 32), options=options)
    meta = compiled.metadata
    assert meta.num_ctas == 1 and meta.global_scratch_size == 0 and meta.profile_scratch_size == 0

    params, descriptor_meta = [], iter(meta.tensordesc_meta or [])
    for name in (n for n in fn.arg_names if n not in constants):
        arg = args[name]
        if isinstance(arg, Pointer):
            params.append({"name": name, "type": "buffer", "buffer": arg.buffer})
        elif isinstance(arg, Descriptor):
            params += descriptor_params(name, arg, next(descriptor_meta))
        else:
            params.append(scalar(name, "s32" if isinstance(arg, int) else "f32", arg))
    # The launcher always appends these two, and passes null when their size is zero.
    params += [scalar("global_scratch", "u64", 0), scalar("profile_scratch", "u64", 0)]

    producer = f"Triton {triton.__version__}" + (" (Gluon)" if fn.is_gluon() else "")
    return Kernel(
        compiled.asm["ptx"],
        producer,
        meta.name,
        grid,
        [int(re.findall(r"\.reqntid (\d+)", compiled.asm["ptx"])[0]), 1, 1],
        meta.shared,
        params,
    )
