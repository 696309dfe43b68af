"""Times PyTorch or JAX for the hardware check, and prints a line of JSON for each result.

  peers.py PEER DEVICE kernels PLAN.json
  peers.py PEER DEVICE (step | grad) CONFIG.json DTYPE STEPS
  peers.py torch-compile DEVICE turns CONFIG.json     answers each line: "compile", or "PASSES STEPS"

PEER is torch, torch-compile or jax. DEVICE is cuda, or cpu for a rehearsal.
"""

from __future__ import annotations

import itertools
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent / "reference"))


def milliseconds(work: Callable[[], Any], wait: Callable[[Any], Any], calls: int) -> float:
    """Calls are queued in batches, so that the time is the device's and not the launch's."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(calls):
            result = work()
        wait(result)
        times.append((time.perf_counter() - start) * 1e3 / calls)
    return statistics.median(times[1:])


def torch_kernel(kernel: dict, device: str, calls: int) -> float:
    import torch

    def random(*shape: int) -> Any:
        return torch.randn(shape, dtype=torch.bfloat16, device=device)

    def wait(_: Any) -> None:
        if device == "cuda":
            torch.cuda.synchronize()

    if kernel["kind"] == "matmul":
        m, k, n = kernel["shape"]
        a, b = random(m, k), random(k, n)
        return milliseconds(lambda: a @ b, wait, calls)
    q, k, v, weights = (random(*kernel["shape"]).transpose(1, 2) for _ in range(4))
    backward = kernel["kind"] == "attention_grad"
    operands = [x.requires_grad_(backward) for x in (q, k, v)]

    def work() -> Any:
        out = torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=True)
        return torch.autograd.grad(out, operands, weights) if backward else out

    return milliseconds(work, wait, calls)


def jax_attention(device: str, *operands: Any, **options: Any) -> Any:
    import jax

    implementation = "cudnn" if device == "cuda" else "xla"
    return jax.nn.dot_product_attention(*operands, implementation=implementation, **options)


def jax_kernel(kernel: dict, device: str, calls: int) -> float:
    import jax

    def random(*shape: int) -> Any:
        return jax.random.normal(jax.random.key(0), shape, "bfloat16")

    def attention(q: Any, k: Any, v: Any, weights: Any) -> Any:
        out, pull_back = jax.vjp(lambda *x: jax_attention(device, *x, is_causal=True), q, k, v)
        return (out, pull_back(weights)) if kernel["kind"] == "attention_grad" else out

    if kernel["kind"] == "matmul":
        m, k, n = kernel["shape"]
        function, operands = jax.jit(jax.numpy.matmul), [random(m, k), random(k, n)]
    else:
        function, operands = jax.jit(attention), [random(*kernel["shape"]) for _ in range(4)]
    return milliseconds(lambda: function(*operands), jax.block_until_ready, calls)


def fused_backend(peer: str, device: str, dtype: str) -> Any:
    """The reference's back end, with each peer's best attention, under a window too."""
    import backends

    fused = device == "cuda" and dtype == "bf16"

    class FusedJax(backends.Jax):
        def constant(self, make: Any, *args: Any) -> Any:
            if make.__name__ == "visible":
                self.keys = args[1]
            return super().constant(make, *args)

        def flash_attention(self, q: Any, k: Any, v: Any, mask: Any) -> Any:
            if not fused:
                return None
            window = None if mask is None else (self.keys - 1, 0)
            operands = (x.swapaxes(1, 2) for x in (q, k, v))
            out = jax_attention(device, *operands, is_causal=True, local_window_size=window)
            return out.swapaxes(1, 2)

    if peer == "jax":
        return FusedJax(dtype)
    if peer == "torch" or not fused:
        return backends.Torch(dtype, peer != "torch")
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    class FlexTorch(backends.Torch):
        def constant(self, make: Any, *args: Any) -> Any:
            if make.__name__ == "visible" and len(args) == 2 and (args[1] or args[0]) < args[0]:
                length, keys = args
                if ("blocks", *args) not in self.constants:
                    self.constants["blocks", length, keys] = create_block_mask(
                        lambda b, h, i, j: (j <= i) & (i - j < keys), None, None, length, length
                    )
                return self.constants["blocks", length, keys]
            return super().constant(make, *args)

        def flash_attention(self, q: Any, k: Any, v: Any, mask: Any) -> Any:
            if not hasattr(mask, "mask_mod"):
                return super().flash_attention(q, k, v, mask)
            return flex_attention(q, k, v, block_mask=mask, enable_gqa=q.shape[1] != k.shape[1])

    return FlexTorch(dtype, True)


def gradients(model: Any, backend: Any, inputs: dict) -> Iterator[float]:
    """The forward and backward pass alone, again and again."""
    import peer as reference

    params = {name: backend.array(inputs[name]) for name in model.shapes()}
    batch = backend.array(inputs["tokens"]), backend.array(inputs["targets"])
    loss = partial(reference.loss, model, backend)
    if getattr(backend, "compiled", False):
        model.logits(backend, params, batch[0][:1])  # builds the constant tables
        loss = backend.xp.compile(loss, dynamic=False, fullgraph=True)
    gradient = backend.value_and_grad(loss)
    if hasattr(backend, "jax"):
        gradient = backend.jax.jit(gradient)
    while True:
        yield float(gradient(params, *batch)[0])


def stacked_step(model: Any, backend: Any, inputs: dict) -> Callable[[int], float]:
    """A compiled PyTorch step that updates all matrices of one shape together, as nanochat does.

    It takes the number of passes over the batch, whose gradients it adds, and gives the last loss.
    """
    import peer as reference

    torch = backend.xp
    kinds: dict[Any, list[str]] = {}
    for name, shape in model.shapes().items():
        kinds.setdefault(name if model.adam_settings(name) else shape, []).append(name)
    groups = {names[0]: names for names in kinds.values()}
    stacks = {
        first: torch.stack([backend.array(inputs[name]) for name in names])
        for first, names in groups.items()
    }
    state = {
        key: torch.zeros(len(groups[first]), *shape)
        for key, shape in model.state_shapes().items()
        if (first := key.partition(".")[2]) in groups
    }
    params = {
        name: matrix.detach().requires_grad_()
        for first, names in groups.items()
        for name, matrix in zip(names, stacks[first])
    }

    @torch.compile(dynamic=False, fullgraph=True)
    def update(grads: dict, hyper: dict) -> None:
        for first, names in groups.items():
            own = {key: state[key] for key in (f"first.{first}", f"second.{first}")}
            grad = {first: torch.stack([grads[name] for name in names])}
            step = torch.vmap(lambda *tensors: model.update(backend, *tensors, hyper))
            new_params, new_state = step({first: stacks[first]}, grad, own)
            stacks[first].copy_(new_params[first])
            for key, tensor in own.items():
                tensor.copy_(new_state[key])

    batch = backend.array(inputs["tokens"]), backend.array(inputs["targets"])
    with torch.no_grad():
        model.logits(backend, params, batch[0][:1])  # builds the constant tables
    loss = torch.compile(partial(reference.loss, model, backend), dynamic=False, fullgraph=True)
    indices = itertools.count()

    def step(passes: int) -> float:
        hyper = {name: torch.tensor(float(x)) for name, x in model.schedule(next(indices)).items()}
        for _ in range(passes):
            value = loss(params, *batch)
            (value / passes).backward()
        with torch.no_grad():
            update({name: x.grad for name, x in params.items()}, hyper)
        for x in params.values():
            x.grad = None
        return float(value.detach())

    return step


def stacked_steps(model: Any, backend: Any, inputs: dict) -> Iterator[float]:
    return map(stacked_step(model, backend, inputs), itertools.repeat(1))


def best_attention(config: dict, device: str) -> Any:
    """The fastest of PyTorch's kernels for the layers that have no window."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    heads = config["n_head"]
    shape = config["batch_size"], config["sequence_len"], heads, config["n_embd"] // heads
    times = {}
    for kind in (SDPBackend.FLASH_ATTENTION, SDPBackend.CUDNN_ATTENTION,
                 SDPBackend.EFFICIENT_ATTENTION):  # fmt: skip
        with suppress(RuntimeError), sdpa_kernel(kind):
            times[kind] = torch_kernel({"kind": "attention_grad", "shape": shape}, device, 10)
    return min(times, key=times.__getitem__, default=SDPBackend.MATH)


def take_turns(device: str, config: Path, version: str) -> None:
    """Between turns the GPU is idle, and holds only the weights and the optimizer's state."""
    import peer as reference
    import torch
    from torch.nn.attention import sdpa_kernel

    def answer(**values: Any) -> None:
        torch.cuda.empty_cache()
        print(json.dumps(values), flush=True)

    def timed(passes: int) -> float:
        start = time.perf_counter()
        if not math.isfinite(step(passes)):
            sys.exit("PyTorch's loss is not finite")
        return time.perf_counter() - start

    if not sys.stdin.readline():
        return
    model, kind = (
        reference.load_model(config),
        best_attention(json.loads(config.read_text()), device),
    )
    backend = fused_backend("torch-compile", device, "bf16")
    step = stacked_step(model, backend, reference.random_inputs(model, 0))
    with sdpa_kernel(kind):
        first, _, later = timed(1), timed(1), timed(1)
        windows = (
            " and FlexAttention" if any(key[0] == "blocks" for key in backend.constants) else ""
        )
        answer(compile_s=first - later, version=version, attention=kind.name + windows)
        for line in sys.stdin:
            passes, steps = map(int, line.split())
            timed(min(passes, 2))
            answer(ms=statistics.median(timed(passes) for _ in range(steps)) * 1e3)


def time_model(peer: str, device: str, task: str, config: Path, dtype: str, steps: int) -> float:
    import peer as reference

    model = reference.load_model(config)
    run = reference.train if task == "step" else gradients
    if task == "step" and peer == "torch-compile" and isinstance(model, reference.Nanochat):
        run = stacked_steps
    running = run(model, fused_backend(peer, device, dtype), reference.random_inputs(model, 0))
    times = []
    for _ in range(3 + steps):
        start = time.perf_counter()
        next(running)
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[3:])


def choose_device(peer: str, device: str) -> str:
    """Returns the peer's version. A peer that would fall back to the CPU is refused."""
    if peer == "jax":
        import jax

        if device == "cuda" and jax.default_backend() != "gpu":
            sys.exit("this JAX sees no GPU")
        jax.config.update("jax_default_matmul_precision", "float32")  # not TF32
        return f"jax {jax.__version__}"
    import torch

    if device == "cuda":
        if not torch.cuda.is_available():
            sys.exit("this PyTorch sees no GPU")
        torch.set_default_device(device)
    return f"torch {torch.__version__}"


def main() -> None:
    peer, device, task, path, *rest = sys.argv[1:]
    version = choose_device(peer, device)
    if task == "turns":
        take_turns(device, Path(path), version)
        return
    if task != "kernels":
        ms = time_model(peer, device, task, Path(path), rest[0], int(rest[1]))
        print(json.dumps({"ms": ms, "version": version}))
        return
    plan = json.loads(Path(path).read_text())
    for kernel in plan["kernels"]:
        ms = (jax_kernel if peer == "jax" else torch_kernel)(kernel, device, plan["steps"])
        print(json.dumps({"name": kernel["name"], "ms": ms, "version": version}), flush=True)


if __name__ == "__main__":
    main()
