#!/usr/bin/env python3
"""Adds a hardware check's results to bench/gpu-results.json, and writes the docs' tables from that."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

COLUMNS = {"ncc": "ncc", "torch-compile": "PyTorch, compiled", "jax": "JAX", "torch": "PyTorch"}
HEADING = "## Results\n"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def beside(name: str, ours: float, theirs: float | None, unit: str) -> list[str]:
    rest = [f"{theirs:.1f} {unit}", f"{theirs / ours:.2f}×"] if theirs else ["not measured", ""]
    return [name, f"{ours:.1f} {unit}", *rest]


def headline(results: list[dict]) -> str:
    own = [r for r in results if r["stage"] == "headline" and r["status"] == "ok"]
    peer = next((r for r in own if "attention" in r), {})
    rows = [
        beside(f"{r['name']}: a step of {r['tokens']:,} tokens", r["ms"], r.get("peer_ms"), "ms")
        for r in own
        if "ms" in r
    ]
    for r in own:
        if "driver_s" in r:
            where = "" if r["to_ptx_here"] else f" on another machine's {r['cores']} cores"
            name = f"{r['name']}, of which {r['to_ptx_s']:.1f} s to PTX{where}"
            rows.append(beside(name, r["compile_s"], peer.get("compile_s"), "s"))
    title = f"{peer['version']}, compiled, with {peer['attention']}" if peer else "PyTorch"
    return table(["In bf16", "ncc", title, "ncc's lead"], rows)


def times(results: list[dict]) -> str:
    ms = {(r["name"], r["stage"]): r["ms"] for r in results if "ms" in r and r["stage"] in COLUMNS}
    rows = [
        [name, *(f"{ms[name, c]:.3f}" if (name, c) in ms else "" for c in COLUMNS)]
        for name in dict.fromkeys(name for name, _ in ms)
    ]
    return table(["Milliseconds", *COLUMNS.values()], rows)


def checks(results: list[dict]) -> str:
    stages: dict[str, list[str]] = {}
    for r in results:
        if r["stage"] not in (*COLUMNS, "set-up", "headline"):
            stages.setdefault(r["stage"], []).append(r["status"])
    rows = [
        [f"`{stage}`", str(ok := found.count("ok")), str(skipped := found.count("skipped")),
         str(len(found) - ok - skipped)]
        for stage, found in stages.items()
    ]  # fmt: skip
    return table(["Stage", "Passed", "Skipped", "Failed or unfinished"], rows)


def render(results: list[dict]) -> str:
    return "\n".join(filter(None, (part(results) for part in (headline, times, checks))))


def merge(kept: dict[str, list[dict]], run: dict) -> None:
    """A job's latest result counts, unless it never started. The headline's parts stay together."""
    results = [r for r in run["results"] if r.get("detail") != "not started"]
    earlier = kept.get(key := f"{run['device']}, with the code for {run['arch']}", [])
    if any(r["stage"] == "headline" for r in results):
        earlier = [r for r in earlier if r["stage"] != "headline"]
    kept[key] = list({(r["stage"], r["name"]): r for r in earlier + results}.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="results.json")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2],
                        help="the repository")  # fmt: skip
    options = parser.parse_args()
    store, page = options.root / "bench/gpu-results.json", options.root / "docs/hardware-check.md"
    kept = json.loads(store.read_text())
    for path in options.runs:
        run = json.loads(path.read_text())
        if run["simulated"] or not run["arch"]:
            sys.exit(f"tables: {path} is not from a GPU")
        merge(kept["devices"], run)
    store.write_text(json.dumps(kept, indent=1) + "\n")
    sections = [f"### {device}\n\n{render(results)}" for device, results in kept["devices"].items()]
    text = (
        "\n".join(sections)
        or "It holds no run, so **ncc's lead over PyTorch on a GPU is unmeasured.**\n"
    )
    origin = "`test/hardware/tables.py` writes this section from `bench/gpu-results.json`."
    page.write_text(f"{page.read_text().partition(HEADING)[0]}{HEADING}\n{origin}\n\n{text}")


if __name__ == "__main__":
    main()
