"""Times a JAX model's training step under jax.jit and imported, in turn. See bench/imported."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peer
from backends import Jax
from nanochat_jax import NanochatJax

import ncc


def imported_steps(model: NanochatJax, inputs: peer.Arrays, dtype: str) -> Iterator[float]:
    params = {name: inputs[name] for name in model.shapes()}
    batch = {name: inputs[name] for name in ("tokens", "targets")}
    compiled = ncc.from_jax(
        partial(model.logits, Jax()),
        params,
        batch["tokens"],
        entries=["train_step"],
        optimizer=model.optimizer,
        dtype=dtype,
        options=["--no-cache"],
    )
    while True:
        yield float(compiled.train_step(**batch)["loss"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("dtype", choices=["f32", "bf16"])
    parser.add_argument("steps", type=int)
    parser.add_argument("--with", choices=["jax"])
    given = parser.parse_args()
    model = peer.load_model(given.config)
    assert isinstance(model, NanochatJax)
    inputs = peer.random_inputs(model, 0)
    # JAX runs in f32 too, which on a CPU may well be its faster way.
    runs: dict[str, Iterator[float]] = {
        f"`jax.jit` in {dtype}": (loss for loss, _ in peer.train(model, Jax(dtype), inputs))
        for dtype in dict.fromkeys(["f32", given.dtype])
    }
    runs[f"`ncc.from_jax` in {given.dtype}"] = imported_steps(model, inputs, given.dtype)
    times: dict[str, list[float]] = {name: [] for name in runs}
    losses = []
    for _ in range(given.steps + 2):
        for name, run in runs.items():
            start = time.perf_counter()
            losses.append(next(run))
            times[name].append(time.perf_counter() - start)
            # Threads spin for a while after their work.
            time.sleep(0.1)
    if not math.isclose(losses[len(runs) - 1], losses[0], rel_tol=5e-3):
        sys.exit(f"imported: the first loss is {losses[len(runs) - 1]}, not {losses[0]}")

    steps = {name: statistics.median(each[2:]) for name, each in times.items()}
    fastest = min(list(steps.values())[:-1])
    print("| Runs | Step | Lead | First step |\n" + "| --- " * 4 + "|")
    for name, step in steps.items():
        print(
            f"| {name} | {1000 * step:,.0f} ms | {fastest / step:.2f}× | {times[name][0]:.1f} s |"
        )


if __name__ == "__main__":
    main()
