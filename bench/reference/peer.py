#!/usr/bin/env python3
"""Runs a model config in JAX or PyTorch, as an oracle or as a benchmark peer.

peer.py vectors CONFIG DIR    write inputs.safetensors and expected.safetensors
peer.py bench CONFIG          time the training step and print one line of JSON
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from backends import Array, Backend, Jax, Tensors, Torch
from layers import mean_loss
from nanochat_gpt import Nanochat
from nanochat_jax import NanochatJax

Model = Nanochat | NanochatJax
Arrays = dict[str, np.ndarray]
STEPS_IN_VECTORS = 3


def load_model(path: Path) -> Model:
    config = json.loads(path.read_text())
    return {"nanochat": Nanochat, "nanochat-jax": NanochatJax}[config.pop("model")](**config)


def random_inputs(model: Model, seed: int) -> Arrays:
    """Weights far from any initializer, so that every term of the model moves the result."""
    rng = np.random.default_rng(seed)
    inputs = {
        name: np.asarray(
            rng.normal(0, min(shape) ** -0.5, shape)
            if len(shape) == 2
            else rng.uniform(0.3, 1, shape),
            np.float32,
        )
        for name, shape in model.shapes().items()
    }
    tokens, targets = rng.integers(
        0, model.vocab_size, (2, model.batch_size, model.length), np.int32
    )
    targets[rng.random(targets.shape) < 0.1] = -1
    return inputs | {"tokens": tokens, "targets": targets}


def loss(model: Model, be: Backend, params: Tensors, tokens: Array, targets: Array) -> Array:
    return mean_loss(be, model.logits(be, params, tokens), targets)


def train(model: Model, be: Backend, inputs: Arrays) -> Iterator[tuple[float, Tensors]]:
    """Yields each step's loss and the parameters after it, always on the same batch."""
    params = {name: be.array(inputs[name]) for name in model.shapes()}
    state = {
        name: be.array(np.zeros(shape, np.float32)) for name, shape in model.state_shapes().items()
    }
    batch = be.array(inputs["tokens"]), be.array(inputs["targets"])
    if isinstance(be, Torch) and be.compiled:
        model.logits(be, params, batch[0][:1])  # builds the constant tables
    step = be.train_step(partial(loss, model, be), partial(model.update, be))
    for index in range(model.total_steps):
        hyper = {name: be.array(np.float32(value)) for name, value in model.schedule(index).items()}
        value, params, state = step(params, state, hyper, *batch)
        yield float(value), params


def expected_outputs(model: Model, be: Backend, inputs: Arrays) -> Arrays:
    params = {name: be.array(inputs[name]) for name in model.shapes()}
    tokens, targets = be.array(inputs["tokens"]), be.array(inputs["targets"])
    value, grads = be.value_and_grad(partial(loss, model, be))(params, tokens, targets)
    *_, (_, after) = (
        result for _, result in zip(range(STEPS_IN_VECTORS), train(model, be, inputs))
    )
    outputs = {"loss": value, "logits": model.logits(be, params, tokens)}
    outputs |= {f"grad.{name}": g for name, g in grads.items()} | {
        f"after.{name}": p for name, p in after.items()
    }
    return {name: be.numpy(t).copy(order="C") for name, t in outputs.items()}


def bench(model: Model, be: Backend, steps: int) -> dict[str, object]:
    run, seconds = train(model, be, random_inputs(model, 0)), []
    for _ in range(steps + 2):
        start = time.perf_counter()
        next(run)
        seconds.append(time.perf_counter() - start)
    step = statistics.median(seconds[2:])
    return {
        "peer": be.version,
        "compile_s": round(seconds[0] - step, 2),
        "step_ms": round(step * 1e3, 1),
        "gflops": round(model.matmul_flops() / step / 1e9, 1),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["vectors", "bench"])
    parser.add_argument("config", type=Path)
    parser.add_argument("directory", type=Path, nargs="?", default=Path("."))
    parser.add_argument(
        "--with", dest="peer", choices=["jax", "torch", "torch-compile"], default="jax"
    )
    parser.add_argument("--dtype", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as cold_cache:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", cold_cache)
        model = load_model(args.config)
        be = (
            Jax(args.dtype)
            if args.peer == "jax"
            else Torch(args.dtype, args.peer == "torch-compile")
        )
        if args.command == "bench":
            print(json.dumps(bench(model, be, args.steps)))
            return
        from safetensors.numpy import save_file

        inputs = random_inputs(model, args.seed)
        args.directory.mkdir(parents=True, exist_ok=True)
        save_file(inputs, args.directory / "inputs.safetensors")
        save_file(expected_outputs(model, be, inputs), args.directory / "expected.safetensors")


if __name__ == "__main__":
    main()
