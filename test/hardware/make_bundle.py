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

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
NAME = "ncc-hardware-check"
MAX_BYTES = 50_000_000
ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90a"]
DTYPES = ["f32", "bf16"]
FP8_ARCHITECTURES = ["sm_89", "sm_90a"]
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


def compile_artifacts(folder: Path, plan: dict, ncc: str, workers: int) -> None:
    models = folder / "models"
    models.mkdir()
    jobs = []

    def add(name: str, source: Path, entries: list[str], *flags: str,
            only: list[str] = ARCHITECTURES) -> None:  # fmt: skip
        for arch in set(plan["architectures"]) & set(only):
            (folder / arch).mkdir(exist_ok=True)
            jobs.append([ncc, str(source), "--target", "cuda", "--arch", arch, *flags]
                        + [word for entry in entries for word in ("--entry", entry)]
                        + ["-o", str(folder / arch / f"{name}.ncx")])  # fmt: skip

    configs = {"tiled": plan["tiled"], "sweep": plan["sweep"]["model"], **plan["models"]}
    for name, config in configs.items():
        (models / f"{name}.json").write_text(json.dumps(config))
    for dtype in plan["dtypes"]:
        flags = "--set", f"dtype={dtype}"
        for name in plan["golden"]:
            config = folder / "golden" / name / "config.json"
            add(f"golden-{name}-{dtype}", config, ["forward", "grad", "train_step"], *flags)
        add(f"tiled-{dtype}", models / "tiled.json", ["init", "grad"], *flags)
        for name in plan["models"]:
            add(f"step-{name}-{dtype}", models / f"{name}.json", ["train_step"], *flags)
    first, bf16, fp8 = next(iter(plan["models"])), "--set=dtype=bf16", "--set=dtype=fp8"
    add(f"grad-{first}-bf16", models / f"{first}.json", ["grad"], bf16)
    add("tiled-fp8", models / "tiled.json", ["grad"], fp8, only=FP8_ARCHITECTURES)
    add(f"step-{first}-fp8", models / f"{first}.json", ["train_step"], fp8, only=FP8_ARCHITECTURES)
    for tile in ["default", *plan["sweep"]["tiles"]]:
        choice = [] if tile == "default" else [f"--matmul-tile={tile}"]
        add(f"sweep-{tile}", models / "sweep.json", ["grad"], bf16, *choice, only=["sm_90a"])
    for ranks, name in plan["ranks"]:
        for rank in range(ranks):
            add(f"{name}-rank-{rank}-of-{ranks}", folder / "golden" / name / "config.json",
                ["forward", "grad", "train_step"], f"--rank={rank}", f"--ranks={ranks}")  # fmt: skip
    for spec in plan["kernels"]:
        source = models / f"{spec['name']}.mlir"
        source.write_text(kernel_module(spec))
        add(spec["name"], source, ["kernel"])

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
    parser.add_argument("--small", action="store_true", help="tiny models, to rehearse")
    parser.add_argument("--jobs", type=int, default=2, help="compilers to run at once (2)")
    options = parser.parse_args()
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")

    plan: dict = {
        "version": 1,
        "architectures": sorted(set(options.arch or ["sm_80", "sm_89", "sm_90a"])),
    }
    plan |= {"dtypes": DTYPES, **(small_plan() if options.small else full_plan())}
    with tempfile.TemporaryDirectory(dir=options.output.parent) as scratch:
        folder, archive = Path(scratch, NAME), Path(scratch, "archive")
        copy_sources(folder)
        for source, target in [
            ("test/hardware/check.py", "check.py"),
            ("test/hardware/nccl.py", "nccl.py"),
            ("test/hardware/peers.py", "peers.py"),
            ("test/parity", "parity.py"),
            ("test/ptxsim/calibration", "calibration"),
            ("bench/reference", "reference"),
            ("docs/hardware-check.md", "README.md"),
            *((f"test/golden/{name}", f"golden/{name}") for name in plan["golden"]),
        ]:
            copy(ROOT / source, folder / target)
        (folder / "plan.json").write_text(json.dumps(plan, indent=1))
        compile_artifacts(folder, plan, options.ncc, options.jobs)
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
