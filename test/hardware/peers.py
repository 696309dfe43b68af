"""Times PyTorch or JAX for the hardware check, and prints a line of JSON for each result.

  peers.py PEER DEVICE kernels PLAN.json
  peers.py PEER DEVICE step CONFIG.json DTYPE STEPS

PEER is torch, torch-compile or jax. DEVICE is cuda, or cpu for a rehearsal.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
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


def time_step(peer: str, device: str, config: Path, dtype: str, steps: int) -> float:
    import backends
    import peer as reference

    class FusedJax(backends.Jax):
        def flash_attention(self, q: Any, k: Any, v: Any, mask: Any) -> Any:
            if mask is not None or dtype != "bf16":
                return None
            operands = (x.swapaxes(1, 2) for x in (q, k, v))
            return jax_attention(device, *operands, is_causal=True).swapaxes(1, 2)

    model = reference.load_model(config)
    backend = FusedJax(dtype) if peer == "jax" else backends.Torch(dtype, peer != "torch")
    training = reference.train(model, backend, reference.random_inputs(model, 0))
    times = []
    for _ in range(3 + steps):
        start = time.perf_counter()
        next(training)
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
    if task == "step":
        ms = time_step(peer, device, Path(path), rest[0], int(rest[1]))
        print(json.dumps({"ms": ms, "version": version}))
        return
    plan = json.loads(Path(path).read_text())
    for kernel in plan["kernels"]:
        ms = (jax_kernel if peer == "jax" else torch_kernel)(kernel, device, plan["steps"])
        print(json.dumps({"name": kernel["name"], "ms": ms, "version": version}), flush=True)


if __name__ == "__main__":
    main()
