"""The stage `nccl` of the hardware check."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import parity


def count_gpus() -> int:
    count = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(count))
    return count.value


def launch(commands: list[list], shared: bool) -> list:
    """The `mpirun` that runs one command on each rank."""
    words: list = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    for rank, command in enumerate(commands):
        # NCCL lets ranks share a GPU only if it takes them to be on different hosts.
        sharing = [f"NCCL_HOSTID=rank-{rank}", "NCCL_SOCKET_IFNAME=lo", "NCCL_IB_DISABLE=1",
                   "CUDA_VISIBLE_DEVICES=0"]  # fmt: skip
        words += ["-n", 1, "env", *(sharing if shared else []), *command, ":"]
    return words[:-1]


def check_job(check: Any, ranks: int, name: str, case: Path) -> dict:
    shared = count_gpus() < ranks

    def run(entry: str, steps: int = 1) -> dict:
        with tempfile.TemporaryDirectory(dir=check.scratch) as folder:
            out = Path(folder, "out.safetensors")
            parts = [check.artifact(f"{name}-rank-{rank}-of-{ranks}") for rank in range(ranks)]
            rest = entry, steps, case / "inputs.safetensors", out
            commands = [[*with_pytorchs_library(), check.runner, "run", p, *rest] for p in parts]
            check.output_of(*launch(commands, shared))
            return parity.read(out)

    after = {f"after.{key}": value for key, value in run("train_step", 3).items()}
    check.compare(case, run("grad") | run("forward") | after, "f32")
    return {"detail": "on one GPU, through sockets" if shared else "with a GPU each"}


def with_pytorchs_library() -> list[str]:
    """The start of a command that also finds the NCCL that pip installs with PyTorch."""
    folders = [str(path) for site in sys.path for path in Path(site).glob("nvidia/nccl/lib")]
    searched = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders])
    return ["env", f"LD_LIBRARY_PATH={':'.join(searched)}"]


def check_all(check: Any, golden: Path, skipped: type[Exception]) -> None:
    def alone() -> dict:
        start = with_pytorchs_library()
        probe = [*start, sys.executable, "-c", "import ctypes; ctypes.CDLL('libnccl.so.2')"]
        if subprocess.run(probe, capture_output=True).returncode:
            raise skipped("libnccl.so.2 is neither on the library path nor in this Python")
        report = check.output_of(*start, check.programs / "nccl-alone")
        return {"detail": ", ".join(report.splitlines())}

    def together(ranks: int, name: str) -> dict:
        if not shutil.which("mpirun"):
            raise skipped("Open MPI's mpirun is not installed")
        return check_job(check, ranks, name, golden / name)

    if check.record("nccl", "one rank", alone):
        for ranks, name in check.plan["ranks"]:
            check.record("nccl", f"{name} on {ranks} ranks", partial(together, ranks, name))
