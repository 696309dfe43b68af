#!/usr/bin/env python3
"""Checks and times ncc's code on the GPU at hand, and writes results.json. See README.md."""

from __future__ import annotations

import argparse
import ctypes
import itertools
import json
import math
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import nccl
import parity
import tables
from headline import Headline
from stages import STAGES

HERE = Path(__file__).resolve().parent
PEERS = ["torch-compile", "jax", "torch"]
# Code for an architecture may use all of its shared memory, which is otherwise 99 KiB.
SHARED_KIB = {"sm_75": 64, "sm_80": 163, "sm_90a": 227, "sm_100": 227}
CORES = len(os.sched_getaffinity(0))
# Against f32. An e5m2 gradient keeps two bits after the first, so this only catches gross faults.
parity.TOLERANCE["fp8"] = {"loss": 2e-2, "grad": 3e-1}


class Failed(Exception):
    status = "FAILED"


class Skipped(Failed):
    status = "skipped"


class OutOfTime(Failed):
    status = "out of time"


def write_tensors(path: Path, tensors: dict[str, tuple[list[int], array]]) -> None:
    header, data = {}, bytearray()
    for name, (shape, values) in tensors.items():
        start = len(data)
        data += values.tobytes()
        dtype = {"f": "F32", "i": "I32"}[values.typecode]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def first_device() -> tuple[str, int, int]:
    """Its name, 86 for sm_86, and the KiB of shared memory that a block can have."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise Failed("no NVIDIA driver was found") from None
    name = ctypes.create_string_buffer(256)
    major, minor, shared = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    status = (
        driver.cuInit(0)
        or driver.cuDeviceGetName(name, len(name), 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(major), 75, 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(minor), 76, 0)
        or driver.cuDeviceGetAttribute(ctypes.byref(shared), 97, 0)
    )
    if status:
        raise Failed(f"the driver sees no GPU (error {status}); check nvidia-smi")
    return name.value.decode(), 10 * major.value + minor.value, shared.value >> 10


def last_json(output: str) -> Any:
    return json.loads(output.splitlines()[-1])


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.plan = json.loads((HERE / "plan.json").read_text())
        self.stages = set(options.stages) & set(self.plan["stages"])
        self.programs = options.programs or HERE / "programs"
        self.start = time.monotonic()
        self.device = self.arch = ""
        #: The other architectures of the bundle whose code this GPU runs.
        self.older: list[str] = []
        self.simulated = False
        self.results: list[dict] = []
        self.saving = threading.Lock()

    @property
    def runner(self) -> Path:
        return Path(self.programs, "hardware-runner")

    @property
    def peer_device(self) -> str:
        return "cpu" if self.simulated else "cuda"

    def seconds_for(self, share: float) -> float:
        whole: float = self.options.minutes * 60
        return min(share * whole, self.start + whole - time.monotonic())

    def output_of(self, *command: Any, share: float = 0.3) -> str:
        """Runs a command for at most `share` of the whole time, so that a hang spares the rest."""
        seconds = self.seconds_for(share)
        if seconds <= 0:
            raise OutOfTime("not started")
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen([str(word) for word in command], stdout=pipe, stderr=pipe,
                                       text=True, errors="replace", start_new_session=True)  # fmt: skip
        except OSError as error:
            raise Failed(f"cannot start {command[0]}: {error.strerror}") from None
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise OutOfTime(f"stopped after {seconds:.0f} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            raise Failed((output + errors).strip()[-4000:] or f"status {process.returncode}")
        return output

    def record(self, stage: str, name: str, job: Callable[[], dict | None]) -> bool:
        result = {"stage": stage, "name": name, "status": "ok"}
        try:
            result |= job() or {}
        except Failed as failure:
            result |= {"status": failure.status, "detail": str(failure)}
        self.results.append(result)
        self.save()
        remark = result.get("detail", "").rpartition("\n")[2]
        if "ms" in result:
            remark = f"{result['ms']:.3f} ms"
        if "peer_ms" in result:
            remark += f", and PyTorch {result['peer_ms']:.3f} ms"
        print(f"{stage:12} {name:40} {result['status']} {remark}\n", end="", file=sys.stderr)
        return result["status"] == "ok"

    def record_together(self, stage: str, jobs: dict[str, Callable[[], dict | None]]) -> None:
        if stage not in self.stages:
            return
        with ThreadPoolExecutor(min(CORES, 8)) as pool:
            list(pool.map(partial(self.record, stage), jobs, jobs.values()))

    def artifact(self, name: str) -> Path:
        return HERE / self.arch / f"{name}.ncx"

    def build(self) -> None:
        """The bundle's own programs serve wherever they start."""
        with suppress(OSError):
            if b"expected:" in subprocess.run(self.runner, capture_output=True).stderr:
                return
        self.programs = HERE / "build"
        self.output_of("cmake", "-S", HERE, "-B", self.programs)
        self.output_of("cmake", "--build", self.programs, "-j", CORES, share=0.5)

    def find_device(self) -> dict:
        self.device, number, shared = first_device()
        self.simulated = self.device.startswith("PTX simulator")
        for arch in self.plan["architectures"]:
            known = arch == f"sm_{number}a" or (arch[3:].isdigit() and int(arch[3:]) <= number)
            if known and SHARED_KIB.get(arch, 99) <= shared:
                self.older.append(arch)
        if not self.older:
            raise Failed(f"{self.device} is sm_{number}; make the bundle again with its --arch")
        self.arch = self.older.pop()
        return {"detail": f"{self.device}, with the code for {self.arch}"}

    def calibrate(self) -> dict:
        report = self.output_of(self.programs / "ptx-calibrate", HERE / "calibration")
        return {"detail": report.strip()}

    def run(self, name: str, entry: str, inputs: Path, steps: int = 1, under: tuple = ()) -> dict:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            out = Path(folder, "out.safetensors")
            self.output_of(
                *under, self.runner, "run", self.artifact(name), entry, steps, inputs, out
            )
            return parity.read(out)

    def compare(self, case: Path, got: dict, dtype: str) -> None:
        if problems := parity.shortfalls(case, got, dtype):
            raise Failed("; ".join(problems[:5]))

    def golden(self, name: str, dtype: str) -> None:
        case = HERE / "golden" / name
        run = partial(self.run, f"golden-{name}-{dtype}", inputs=case / "inputs.safetensors")
        after = {f"after.{key}": value for key, value in run("train_step", steps=3).items()}
        self.compare(case, run("forward") | run("grad") | after, dtype)

    def prepare_tiled(self) -> None:
        """Random weights for the larger model, and its f32 gradients as what to expect."""
        config, rng = self.plan["tiled"], random.Random(0)
        inputs = self.scratch / "inputs.safetensors"
        write_tensors(inputs, {"seed": ([], array("i", [0]))})
        tensors = self.run("tiled-f32", "init", inputs)
        for shape, values in tensors.values():
            draw = partial(rng.uniform, 0.3, 1)
            if len(shape) == 2:
                draw = partial(rng.gauss, 0, min(shape) ** -0.5)
            values[:] = array("f", (draw() for _ in values))
        shape = [config["batch_size"], config["sequence_len"]]
        for name in ("tokens", "targets"):
            ids = rng.choices(range(config["vocab_size"]), k=math.prod(shape))
            tensors[name] = shape, array("i", ids)
        write_tensors(inputs, tensors)
        write_tensors(self.scratch / "expected.safetensors", self.run("tiled-f32", "grad", inputs))

    def tiled(self, dtype: str, under: tuple = ()) -> None:
        if not (self.scratch / "expected.safetensors").exists():
            raise Skipped("there is no f32 result to compare with")
        got = self.run(f"tiled-{dtype}", "grad", self.scratch / "inputs.safetensors", under=under)
        self.compare(self.scratch, got, dtype)

    def op(self, name: str, tolerance: float) -> dict:
        pair = self.artifact(f"op-{name}"), HERE / "cpu" / f"op-{name}.ncx"
        errors = last_json(self.output_of(self.runner, "compare", *pair))
        if wrong := {key: e for key, e in errors.items() if e is None or not e <= tolerance}:
            raise Failed("; ".join(f"{key} is off by {e}" for key, e in wrong.items()))
        return {"detail": f"{len(errors)} results, off by at most {max(errors.values()):.1e}"}

    def sanitize(self, tool: str, dtype: str) -> dict | None:
        if self.simulated:
            self.tiled(dtype, ("env", f"PTXSIM_SEED={sum(tool.encode())}"))
            return {"detail": "the simulator's own checks stood in"}
        program = shutil.which(
            "compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin"
        )
        if not program:
            raise Skipped("compute-sanitizer is not installed")
        self.tiled(dtype, (program, "--tool", tool, "--error-exitcode", 1))
        return None

    def time_step(self, name: str, dtype: str, part: str) -> dict:
        entry = "train_step" if part == "step" else part
        words = self.artifact(f"{part}-{name}-{dtype}"), entry
        timed = last_json(self.output_of(self.runner, "bench", *words, self.plan["steps"], 1))
        profiled = self.output_of(self.runner, "profile", *words, min(3, self.plan["steps"]), 1)
        return {"ms": timed["step_ms"], "gflops": timed["gflops"],
                "profile": last_json(profiled)["profile"]}  # fmt: skip

    def time_kernel(self, name: str) -> dict:
        words = self.artifact(name), "kernel", self.plan["steps"], 1
        rows = last_json(self.output_of(self.runner, "profile", *words))["profile"]
        launched = [row for row in rows if row["launches"]]
        # The others convert the operands, or read the result.
        most = max(row["gflops"] * row["ms"] for row in launched)
        counted = [row for row in launched if row["gflops"] * row["ms"] > most / 5]
        phases = [seconds * 1e3 for row in counted for seconds in row["phase_s"]]
        return {"ms": sum(row["ms"] for row in counted), "phase_ms": phases, "profile": rows}

    def time_tile(self, tile: str) -> dict:
        words = self.artifact(f"sweep-{tile}"), "grad", self.plan["steps"], 1
        rows = last_json(self.output_of(self.runner, "profile", *words))["profile"]
        return {"ms": sum(row["ms"] for row in rows), "profile": rows}

    def tune(self) -> dict:
        if not self.options.ncc:
            raise Skipped("it needs the compiler; give --ncc")
        found = self.scratch / "schedules.json"
        report = self.output_of(
            self.options.ncc, "tune", HERE / "models/sweep.json", "--set=dtype=bf16", "--entry=grad",
            "--target=cuda", f"--seconds={self.plan['tune_seconds']}", "-o", found,
        )  # fmt: skip
        return {"detail": report.strip(), "schedules": json.loads(found.read_text())}

    def time_on_cpu(self, who: str, name: str, threads: int) -> dict:
        steps = min(5, self.plan["steps"])
        if who != "ncc":
            words = "step", HERE / "models" / f"{name}.json", "f32", steps
            return last_json(self.ask_peer(who, *words, threads=threads))
        words = "bench", HERE / "cpu" / f"{name}-{threads}.ncx", "train_step", steps
        return {"ms": last_json(self.output_of(self.runner, *words, threads))["step_ms"]}

    def ask_peer(self, peer: str, *words: Any, threads: int = 0) -> str:
        """With `threads`, the peer runs on the CPU."""
        python = self.options.jax_python if peer == "jax" else self.options.torch_python
        device = "cpu" if threads else self.peer_device
        start = ["env", f"OMP_NUM_THREADS={threads}"] if threads else []
        try:
            return self.output_of(
                *start, python, HERE / "peers.py", peer, device, *words, share=0.4
            )
        except OutOfTime:
            raise
        except Failed as failure:
            raise Skipped(str(failure)) from None

    def peer_step(self, peer: str, name: str, dtype: str, part: str) -> dict:
        config = HERE / "models" / f"{name}.json"
        return last_json(self.ask_peer(peer, part, config, dtype, self.plan["steps"]))

    def peer_kernels(self, peer: str) -> None:
        for line in self.ask_peer(peer, "kernels", HERE / "plan.json").splitlines():
            self.results.append({"stage": peer, "status": "ok", **json.loads(line)})

    def parity_jobs(self) -> dict[str, Callable[[], dict | None]]:
        jobs: dict[str, Callable[[], dict | None]] = {
            f"{name} {dtype}": partial(self.golden, name, dtype)
            for name in self.plan["golden"]
            for dtype in self.plan["dtypes"]
        }
        return jobs | {f"tiled {dtype}": partial(self.tiled, dtype) for dtype in self.dtypes()[1:]}

    def op_jobs(self) -> dict[str, Callable[[], dict | None]]:
        return {
            op["name"]: partial(self.op, op["name"], op["tolerance"]) for op in self.plan["ops"]
        }

    def dtypes(self) -> list[str]:
        return self.plan["dtypes"] + ["fp8"] * self.artifact("tiled-fp8").exists()

    def check_numbers(self) -> None:
        dtypes, stages = self.dtypes(), self.stages
        if "calibration" in stages:
            self.record("calibration", "every case", self.calibrate)
        if stages & {"parity", "older", "sanitizer"}:
            self.record("parity", "tiled f32", self.prepare_tiled)
        self.record_together("parity", self.parity_jobs())
        self.record_together("ops", self.op_jobs())
        newest = self.arch
        try:
            for arch in self.older:
                self.arch = arch
                jobs = self.parity_jobs() | self.op_jobs()
                self.record_together("older", {f"{self.arch} {n}": job for n, job in jobs.items()})
        finally:
            self.arch = newest
        if "nccl" in stages:
            nccl.check_all(self, HERE / "golden", Skipped)
        tools = ["memcheck", "racecheck", "synccheck"]
        jobs = {f"{t} {d}": partial(self.sanitize, t, d) for t in tools for d in dtypes}
        self.record_together("sanitizer", jobs)

    def measure(self) -> None:
        """One job at a time, and the most telling first, since the peers may outlast the limit."""
        models = list(self.plan["models"])
        steps = [(name, dtype, "step") for dtype in self.plan["dtypes"][::-1] for name in models]
        steps.insert(1, (models[0], "bf16", "grad"))
        steps = steps if "steps" in self.stages else []
        kernels = self.plan["kernels"] if "kernels" in self.stages else []
        has_fp8 = steps and self.artifact(f"step-{models[0]}-fp8").exists()
        for step in steps + ([(models[0], "fp8", "step")] if has_fp8 else []):
            self.record("ncc", " ".join(step), partial(self.time_step, *step))
        for spec in kernels:
            self.record("ncc", spec["name"], partial(self.time_kernel, spec["name"]))
        if "sweep" in self.stages and self.artifact("sweep-default").exists():
            for tile in ["default", *self.plan["sweep"]["tiles"]]:
                self.record("ncc", f"tile {tile}", partial(self.time_tile, tile))
        if "tune" in self.stages:
            self.record("tune", "two layers", self.tune)
        peers = [peer for peer in PEERS if peer in self.options.peers]
        for peer in peers:
            if kernels and peer != "torch-compile":
                self.record(peer, "kernels", partial(self.peer_kernels, peer))
        # After the first model, eager PyTorch goes first: it compiles nothing.
        order = [(peer, step) for peer in peers for step in steps[:2]]
        order += [(peer, step) for peer in peers[::-1] for step in steps[2:]]
        for peer, step in order:
            self.record(peer, " ".join(step), partial(self.peer_step, peer, *step))

    def measure_threads(self) -> None:
        counts = [count for count in self.plan["threads"]["counts"] if count <= CORES]
        for who in ["ncc", *(p for p in ("torch", "torch-compile") if p in self.options.peers)]:
            for count, name in itertools.product(counts[::-1], self.plan["threads"]["models"]):
                job = partial(self.time_on_cpu, who, name, count)
                self.record(who, f"{name} f32 on the CPU, threads: {count}", job)

    def save(self) -> None:
        """After every job, so that a check that is killed keeps what it has."""
        summary = {"version": 1, "device": self.device, "arch": self.arch, "cores": CORES,
                   "simulated": self.simulated, "seconds": round(time.monotonic() - self.start)}  # fmt: skip
        with self.saving:
            text = json.dumps(summary | {"results": list(self.results)}, indent=1)
            self.options.output.write_text(text)

    def report(self) -> bool:
        self.save()
        seconds = round(time.monotonic() - self.start)
        print(tables.render(self.results))
        for result in self.results:
            if len(phases := result.get("phase_ms", [])) > 1:
                print(f"{result['name']} launches:", " + ".join(f"{ms:.3f}" for ms in phases))
        if self.simulated:
            print("This was the simulator, with the peers on the CPU: the times mean nothing.")
        # A peer that is absent or slow is no fault of ncc's.
        ours = [r for r in self.results if r["stage"] not in PEERS]
        bad = [r for r in ours if r["status"] not in ("ok", Skipped.status)]
        for result in bad:
            print(f"{result['status']}: {result['stage']}, {result['name']}\n{result['detail']}")
        passed = sum(r["status"] == "ok" for r in ours)
        print(f"{passed} passed, {len(ours) - passed - len(bad)} skipped, {len(bad)} failed or "
              f"unfinished, in {seconds} s; see {self.options.output}")  # fmt: skip
        return not bad


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="the limit for everything (10)")
    parser.add_argument("-o", "--output", type=Path, default=HERE / "results.json")
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=STAGES, help="by default all"
    )
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="by default all")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--jax-python", default=sys.executable, help="a Python that has JAX")
    parser.add_argument("--programs", type=Path, help="a folder with the programs already built")
    parser.add_argument("--ncc", type=os.path.abspath, default=shutil.which("ncc"),
                        help="the compiler, if this machine has it")  # fmt: skip
    options = parser.parse_args()
    if not options.minutes > 0:
        parser.error("--minutes must be above 0")
    if options.output.is_dir() or not os.access(options.output.parent, os.W_OK):
        parser.error(f"cannot write {options.output}")

    # A second run then finds what the first one compiled.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(HERE / "build/inductor"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(HERE / "build/jax"))
    libraries = filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(HERE / "programs/lib")])
    os.environ["LD_LIBRARY_PATH"] = ":".join(libraries)
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(options, Path(scratch))
        try:
            built = options.programs or check.record("set-up", "build", check.build)
            if built and check.record("set-up", "device", check.find_device):
                if "headline" in check.stages:
                    Headline(check, HERE, Failed).run()
                check.check_numbers()
                check.measure()
                if "threads" in check.stages:
                    check.measure_threads()
        except KeyboardInterrupt:
            check.results.append(
                {"stage": "check", "name": "all", "status": "interrupted", "detail": ""}
            )
        return 0 if check.report() else 1


if __name__ == "__main__":
    sys.exit(main())
