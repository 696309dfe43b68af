#!/usr/bin/env python3
"""Makes the hardware check: an archive that tests and times ncc's code on a machine with a GPU."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from headline import compile_cold
from stages import STAGES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
NAME = "ncc-hardware-check"
MAX_BYTES = 50_000_000
ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"]
DTYPES = ["f32", "bf16"]
FP8_ARCHITECTURES = ["sm_89", "sm_90a", "sm_100", "sm_120"]
SCRIPTS = ["check", "headline", "nccl", "peers", "stages", "tables"]
PROGRAMS = ["hardware-runner", "nccl-alone", "ptx-calibrate"]
# The stage `ops` holds every entry of these modules to the CPU's code. A source with `cases` is a
# program that prints the module, `passes` are for ncc-opt, and `tolerance` is the distance between
# two results over their size.
CAPTURES = [
    "2x261x261x2x1x128:{}:padding=b kinds dropout lse:causal",
    "1x261x261x4x2x64:{}:documents=h gated=hk:",
    "2x70x131x2x2x32:{}:finite_padding=b bias=h bias=bq bias=qk lse:",
    "1x200x150x2x1x64:{}:relative=h buckets=h buckets=k:window 140 offset -20",
]
DECODE = "--nc-derive-decode=rows=1,4 prefill-rows=8 sequences=1 width=1"
OPS: list[dict] = [
    {"name": "along-axis", "source": "test/lit/codegen/ptx/along-axis.mlir", "tolerance": 1e-4},
    {"name": "decode", "source": "test/lit/passes/decode/derive.mlir", "passes": [DECODE],
     "entries": ["decode", "decode_4"], "tolerance": 1e-4},
    {"name": "decode-int8", "source": "test/lit/passes/decode/derive.mlir",
     "passes": [f"{DECODE} int8=true"], "entries": ["decode"], "tolerance": 1e-4},
    {"name": "decode-captures", "source": "test/lit/passes/decode/captures.mlir",
     "passes": ["--nc-inline", "--nc-simplify", "--nc-raise", "--nc-derive-decode=rows=3"],
     "entries": ["decode_3"], "tolerance": 1e-4},
    *({"name": f"captures-{reads}", "source": "test/lit/codegen/ptx/Inputs/captures.py",
       "cases": [case.format(reads) for case in CAPTURES], "tolerance": tolerance}
      for reads, tolerance in [("f32", 1e-4), ("bf16", 2e-2)]),
]  # fmt: skip
TILES = ["128x256", "256x128", "128x192", "128x128-turns", "128x128", "128x64", "64x128-turns"]
# The headers that the runtime needs, by Debian package.
HEADERS = {"libfmt-dev": "fmt", "nlohmann-json3-dev": "nlohmann", "libxxhash-dev": "xxhash.h"}


def nanochat(width: int, layers: int, heads: int, length: int, vocab: int, batch: int) -> dict:
    return {"model": "nanochat", "n_embd": width, "n_layer": layers, "n_head": heads,
            "n_kv_head": heads, "sequence_len": length, "vocab_size": vocab, "batch_size": batch}  # fmt: skip


def kernel(kind: str, *shape: int) -> dict:
    return {"name": f"{kind}_{'x'.join(map(str, shape))}", "kind": kind, "shape": shape}


def full_plan() -> dict:
    workloads = sorted((ROOT / "bench/workloads").glob("*.json"))
    # One pass of d12, small enough that the peers fit in 24 GB.
    models = {"d12": nanochat(768, 12, 6, 2048, 32768, 8)}
    models |= {path.stem: json.loads(path.read_text()) for path in workloads}
    rows = 8 * 2048
    products = [(8192, 8192, 8192), (rows, 768, 768), (rows, 768, 3072), (rows, 3072, 768),
                (768, rows, 3072), (rows, 768, 32768)]  # fmt: skip
    heads = [(8, 2048, 6, 128), (8, 2048, 12, 64)]
    return {
        "golden": sorted(path.parent.name for path in ROOT.glob("test/golden/*/config.json")),
        # Two ranks have equal parts of most tensors and three do not, which takes other calls.
        "ranks": [(2, "jax-window-adamw"), (3, "nanochat-window")],
        # The golden models fit in a tile or two, so the fastest kernels need a larger one.
        "tiled": nanochat(256, 2, 2, 512, 512, 2) | {"window_pattern": "SL"},
        "models": models,
        # 32 passes make nanochat's batch of 524,288 tokens.
        "headline": {"model": "d12", "passes": [1, 32], "turns": 3},
        "threads": {"models": [path.stem for path in workloads], "counts": [1, 2, 4, 8, 16]},
        "tune_seconds": 60,
        # Two layers hold every matmul of d12.
        "sweep": {"model": models["d12"] | {"n_layer": 2}, "tiles": TILES},
        "kernels": [kernel("matmul", *shape) for shape in products]
        + [kernel(kind, *shape) for shape in heads for kind in ("attention", "attention_grad")],
        "steps": 20,
    }


def small_plan() -> dict:
    model = nanochat(64, 1, 1, 32, 64, 1)
    return {
        "golden": ["jax-muon"],
        "ranks": [(2, "jax-muon")],
        "tiled": model,
        "models": {"tiny": model},
        "headline": {"model": "tiny", "passes": [1, 2], "turns": 2},
        "threads": {"models": ["tiny"], "counts": [2]},
        "tune_seconds": 5,
        "ops": [op | {"cases": op["cases"][-1:]} if "cases" in op else op for op in OPS],
        "sweep": {"model": model, "tiles": TILES[:2]},
        "kernels": [kernel("matmul", 128, 64, 128)]
        + [kernel(kind, 1, 128, 1, 64) for kind in ("attention", "attention_grad")],
        "steps": 1,
    }


def kernel_module(spec: dict) -> str:
    """A module whose entry `kernel` is the one op. The gradient includes its forward pass."""

    def tensor(*shape: int) -> str:
        return f"tensor<{'x'.join(map(str, shape))}xf32>"

    if spec["kind"] == "matmul":
        # A small product reads the result, so that it is stored as bf16, as a peer's is.
        m, k, n = spec["shape"]
        return f"""!a = {tensor(m, k)}
!b = {tensor(k, n)}
!c = {tensor(m, n)}
!mix = {tensor(8, m)}
!mixed = {tensor(8, n)}
func.func @kernel(%a: !a, %b: !b, %mix: !mix) -> !mixed {{
  %c = nc.matmul %a, %b reads bf16 : !a, !b -> !c
  %mixed = nc.matmul %mix, %c reads bf16 : !mix, !c -> !mixed
  return %mixed : !mixed
}}
"""
    batch, length, heads, width = spec["shape"]
    text = f"""!x = {tensor(batch, length, heads, width)}
!lse = {tensor(batch, heads, length)}
!s = tensor<f32>
!i = tensor<i32>
func.func private @attend(%q: !x, %k: !x, %v: !x) -> !x {{
  %out, %lse = nc.attention %q, %k, %v causal reads bf16 : (!x, !x, !x) -> (!x, !lse) score {{
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    %scale = nc.constant dense<{width**-0.5:.9f}> : !s
    %score = nc.mul %dot, %scale : !s
    nc.yield %score : !s
  }}
  return %out : !x
}}
"""
    if spec["kind"] == "attention":
        return (
            text
            + """func.func @kernel(%q: !x, %k: !x, %v: !x) -> !x {
  %out = func.call @attend(%q, %k, %v) : (!x, !x, !x) -> !x
  return %out : !x
}
"""
        )
    return (
        text
        + """func.func private @loss(%q: !x, %k: !x, %v: !x, %weights: !x) -> !s {
  %out = func.call @attend(%q, %k, %v) : (!x, !x, !x) -> !x
  %terms = nc.mul %out, %weights : !x
  %loss = nc.reduce sum %terms axes [0, 1, 2, 3] : !x -> !s
  return %loss : !s
}
func.func @kernel(%q: !x, %k: !x, %v: !x, %weights: !x) -> (!x, !x, !x) {
  %loss, %dq, %dk, %dv = nc.grad @loss(%q, %k, %v, %weights) wrt [0, 1, 2]
      : (!x, !x, !x, !x) -> (!s, !x, !x, !x)
  return %dq, %dk, %dv : !x, !x, !x
}
"""
    )


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", "generate"))
    else:
        shutil.copy(source, target)


def copy_sources(folder: Path) -> None:
    """The programs' sources, and every header of ours that they reach."""
    pending = [HERE / "Runner.cpp", HERE / "NcclAlone.cpp", ROOT / "test/ptxsim/Calibrate.cpp"]
    pending += [
        ROOT / f"harness/commands/{name}.cpp" for name in ("Bench", "Job", "OpenModel", "Run")
    ]
    pending += [ROOT / "harness/commands/StopRelay.cpp", ROOT / "harness/train/StopSignal.cpp"]
    pending += set(ROOT.glob("runtime/**/*.cpp")) - set(ROOT.glob("runtime/capi/*"))
    while pending:
        source = pending.pop()
        target = folder / source.relative_to(ROOT)
        if not target.exists():
            copy(source, target)
            pending += [ROOT / name for name in re.findall('#include "(.*)"', source.read_text())]
    for package, name in HEADERS.items():
        copy(Path("/usr/include", name), folder / "include" / name)
        copy(Path("/usr/share/doc", package, "copyright"), folder / "licences" / package)
    copy(HERE / "Bundle.cmake", folder / "CMakeLists.txt")
    copy(ROOT / "LICENSE", folder / "LICENSE")


def copy_programs(built: Path, folder: Path) -> None:
    """The programs as they were built here, with the libraries that not every Linux has."""
    if not all((built / name).exists() for name in PROGRAMS):
        print(f"{built} lacks one of {PROGRAMS}, so the check will build them", file=sys.stderr)
        return
    for name in PROGRAMS:
        copy(built / name, folder / "programs" / name)
        needed = subprocess.run(["ldd", built / name], capture_output=True, text=True, check=True)
        for library, path in re.findall(r"(lib(?:fmt|xxhash)\S*) => (/\S+)", needed.stdout):
            copy(Path(path), folder / "programs/lib" / library)


def compile_artifacts(folder: Path, plan: dict, ncc: str, workers: int) -> None:
    models = folder / "models"
    models.mkdir()
    jobs = []

    for place in ["cpu", *plan["architectures"]]:
        (folder / place).mkdir()

    def add(stages: str, name: str, source: Path, entries: list[str], *flags: str,
            only: list[str] = ARCHITECTURES) -> None:  # fmt: skip
        if not set(stages.split()) & set(plan["stages"]):
            return
        for place in {"cpu", *plan["architectures"]} & set(only):
            target = [] if place == "cpu" else ["--target=cuda", f"--arch={place}"]
            jobs.append([ncc, str(source), *target, *flags]
                        + [word for entry in entries for word in ("--entry", entry)]
                        + ["-o", str(folder / place / f"{name}.ncx")])  # fmt: skip

    configs = {"tiled": plan["tiled"], "sweep": plan["sweep"]["model"], **plan["models"]}
    for name, config in configs.items():
        (models / f"{name}.json").write_text(json.dumps(config))
    for dtype in plan["dtypes"]:
        flags = "--set", f"dtype={dtype}"
        for name in plan["golden"]:
            config = folder / "golden" / name / "config.json"
            add(
                "parity older",
                f"golden-{name}-{dtype}",
                config,
                ["forward", "grad", "train_step"],
                *flags,
            )
        add(
            "parity older sanitizer",
            f"tiled-{dtype}",
            models / "tiled.json",
            ["init", "grad"],
            *flags,
        )
        for name in plan["models"]:
            add("steps", f"step-{name}-{dtype}", models / f"{name}.json", ["train_step"], *flags)
    first, bf16, fp8 = next(iter(plan["models"])), "--set=dtype=bf16", "--set=dtype=fp8"
    add("steps", f"grad-{first}-bf16", models / f"{first}.json", ["grad"], bf16)
    add(
        "parity older sanitizer",
        "tiled-fp8",
        models / "tiled.json",
        ["grad"],
        fp8,
        only=FP8_ARCHITECTURES,
    )
    add(
        "steps",
        f"step-{first}-fp8",
        models / f"{first}.json",
        ["train_step"],
        fp8,
        only=FP8_ARCHITECTURES,
    )
    for tile in ["default", *plan["sweep"]["tiles"]]:
        choice = [] if tile == "default" else [f"--matmul-tile={tile}"]
        add(
            "sweep",
            f"sweep-{tile}",
            models / "sweep.json",
            ["grad"],
            bf16,
            *choice,
            only=["sm_90a"],
        )
    for ranks, name in plan["ranks"]:
        for rank in range(ranks):
            add("nccl", f"{name}-rank-{rank}-of-{ranks}", folder / "golden" / name / "config.json",
                ["forward", "grad", "train_step"], f"--rank={rank}", f"--ranks={ranks}")  # fmt: skip
    for spec in plan["kernels"]:
        source = models / f"{spec['name']}.mlir"
        source.write_text(kernel_module(spec))
        add("kernels", spec["name"], source, ["kernel"])
    for op in plan["ops"]:
        source = ROOT / op["source"]
        if cases := op.get("cases"):
            text = subprocess.check_output([sys.executable, source, *cases])
            source = models / f"op-{op['name']}.mlir"
            source.write_bytes(text)
        if passes := op.get("passes"):
            derived = models / f"op-{op['name']}.mlir"
            subprocess.run([f"{ncc}-opt", source, *passes, "-o", derived], check=True)
            source = derived
        words = "ops older", f"op-{op['name']}", source, op.get("entries", [])
        add(*words, *op.get("flags", []))
        add(*words, *op.get("flags", []), "--arch=haswell", "--threads=1", only=["cpu"])
    for name in plan["threads"]["models"]:
        for count in plan["threads"]["counts"]:
            add("threads", f"{name}-{count}", models / f"{name}.json", ["train_step"],
                f"--arch={plan['cpu']}", f"--threads={count}", only=["cpu"])  # fmt: skip

    # These are timed, so nothing runs beside them.
    headline = plan["headline"]
    config = models / f"{headline['model']}.json"
    headline["compiled"] = {
        arch: {
            passes: compile_cold(
                ncc, config, passes, arch, folder / arch / f"headline-{passes}.ncx"
            )
            for passes in headline["passes"]
        }
        for arch in plan["architectures"]
        if "headline" in plan["stages"]
    }

    def run(command: list[str]) -> None:
        print(Path(command[-1]).relative_to(folder), file=sys.stderr)
        subprocess.run(command, check=True)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run, jobs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(f"{NAME}.tar.xz"))
    parser.add_argument("--ncc", default=str(ROOT / "build/bin/ncc"))
    parser.add_argument("--arch", action="append", choices=ARCHITECTURES,
                        help="may be repeated; by default sm_80, sm_89 and sm_90a")  # fmt: skip
    parser.add_argument("--cpu", default="icelake-server",
                        help="the GPU machine's CPU, for the stage threads (icelake-server)")  # fmt: skip
    parser.add_argument(
        "--stages", nargs="+", choices=STAGES, default=STAGES, help="by default all"
    )
    parser.add_argument("--small", action="store_true", help="tiny models, to rehearse")
    parser.add_argument("--jobs", type=int, default=2, help="compilers to run at once (2)")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    ncc = os.path.abspath(shutil.which(options.ncc) or options.ncc)
    plan: dict = {
        "version": 1,
        "architectures": sorted(
            set(options.arch or ["sm_80", "sm_89", "sm_90a"]), key=ARCHITECTURES.index
        ),
        "stages": options.stages,
        "cpu": options.cpu,
        "ops": OPS,
    }
    plan |= {"dtypes": DTYPES, **(small_plan() if options.small else full_plan())}
    with tempfile.TemporaryDirectory(dir=options.output.parent) as scratch:
        folder, archive = Path(scratch, NAME), Path(scratch, "archive")
        copy_sources(folder)
        copy_programs(Path(ncc).parent, folder)
        for source, target in [
            *((f"test/hardware/{name}.py", f"{name}.py") for name in SCRIPTS),
            ("test/parity", "parity.py"),
            ("test/ptxsim/calibration", "calibration"),
            ("bench/reference", "reference"),
            ("docs/hardware-check.md", "README.md"),
            *((f"test/golden/{name}", f"golden/{name}") for name in plan["golden"]),
        ]:
            copy(ROOT / source, folder / target)
        compile_artifacts(folder, plan, ncc, options.jobs)
        (folder / "plan.json").write_text(json.dumps(plan, indent=1))
        with tarfile.open(archive, "w:xz", preset=2) as tar:
            tar.add(folder, NAME)
        size = archive.stat().st_size
        if size > MAX_BYTES:
            sys.exit(f"make_bundle: {size / 1e6:.0f} MB is over the limit of 50; name fewer --arch")
        os.replace(archive, options.output)
    print(f"{options.output}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"make_bundle: {error}")
