"""The few operations that JAX and PyTorch spell differently, each on its fastest CPU path."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
Tensors = dict[str, Array]


class Jax:
    def __init__(self, dtype: str = "f32") -> None:
        import jax
        import jax.numpy as jnp

        self.jax, self.xp = jax, jnp
        self.version = f"jax {jax.__version__}"
        self.dtype = {"f32": jnp.float32, "bf16": jnp.bfloat16}[dtype]
        self.sigmoid, self.relu = jax.nn.sigmoid, jax.nn.relu
        self.silu, self.gelu = jax.nn.silu, jax.nn.gelu
        self.array = jnp.asarray

    def constant(self, make: Callable[..., np.ndarray], *args: Any) -> Array:
        return self.array(make(*args))

    def compute(self, x: Array) -> Array:
        return x.astype(self.dtype)

    def wide(self, x: Array) -> Array:
        return x.astype(self.xp.float32)

    def numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def lookup(self, table: Array, ids: Array) -> Array:
        return table[ids]

    def rms_norm(self, x: Array, eps: float) -> Array:
        w = self.wide(x)
        return self.compute(w * self.jax.lax.rsqrt((w * w).mean(-1, keepdims=True) + eps))

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x, axis=-1)

    def flash_attention(self, q: Array, k: Array, v: Array, mask: Array | None) -> Array | None:
        return None  # XLA has no fused attention on the CPU

    def token_losses(self, logits: Array, targets: Array) -> Array:
        picked = self.xp.take_along_axis(logits, targets[..., None], axis=-1)[..., 0]
        return self.jax.nn.logsumexp(logits, axis=-1) - picked

    def value_and_grad(self, loss: Callable[..., Array]) -> Callable[..., tuple[Array, Tensors]]:
        return self.jax.value_and_grad(loss)

    def train_step(
        self, loss: Callable[..., Array], update: Callable[..., Any]
    ) -> Callable[..., Any]:
        def step(params: Tensors, state: Tensors, hyper: Tensors, *batch: Array) -> Any:
            value, grads = self.jax.value_and_grad(loss)(params, *batch)
            return (value, *update(params, grads, state, hyper))

        return self.jax.jit(step, donate_argnums=(0, 1))


class Torch:
    def __init__(self, dtype: str = "f32", compiled: bool = False) -> None:
        import torch
        import torch.nn.functional as F

        self.xp, self.F, self.compiled = torch, F, compiled
        self.version = f"torch {torch.__version__}"
        self.dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[dtype]
        self.sigmoid, self.relu, self.silu = torch.sigmoid, torch.relu, F.silu
        self.array = torch.tensor
        self.constants: dict[tuple[Any, ...], Array] = {}

    def constant(self, make: Callable[..., np.ndarray], *args: Any) -> Array:
        """Filled by an eager pass before compiling; Inductor would recompute a traced table per element."""
        key = (make.__name__, *args)
        if key not in self.constants:
            self.constants[key] = self.array(make(*args))
        return self.constants[key]

    def compute(self, x: Array) -> Array:
        return x.to(self.dtype)

    def wide(self, x: Array) -> Array:
        return x.float()

    def numpy(self, x: Array) -> np.ndarray:
        return x.detach().numpy()

    def gelu(self, x: Array) -> Array:
        return self.F.gelu(x, approximate="tanh")

    def lookup(self, table: Array, ids: Array) -> Array:
        return self.F.embedding(ids, table)

    def rms_norm(self, x: Array, eps: float) -> Array:
        return self.F.rms_norm(x, x.shape[-1:], eps=eps)

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def flash_attention(self, q: Array, k: Array, v: Array, mask: Array | None) -> Array | None:
        grouped = q.shape[1] != k.shape[1]
        return self.F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=mask is None, enable_gqa=grouped
        )

    def token_losses(self, logits: Array, targets: Array) -> Array:
        flat = self.F.cross_entropy(
            logits.flatten(0, 1), targets.flatten().long(), reduction="none"
        )
        return flat.view(targets.shape)

    def value_and_grad(self, loss: Callable[..., Array]) -> Callable[..., tuple[Array, Tensors]]:
        def run(params: Tensors, *batch: Array) -> tuple[Array, Tensors]:
            value = loss({name: p.requires_grad_() for name, p in params.items()}, *batch)
            return value.detach(), dict(
                zip(params, self.xp.autograd.grad(value, list(params.values())))
            )

        return run

    def train_step(
        self, loss: Callable[..., Array], update: Callable[..., Any]
    ) -> Callable[..., Any]:
        def update_in_place(
            params: Tensors, grads: Tensors, state: Tensors, hyper: Tensors
        ) -> None:
            for old, new in zip((params, state), update(params, grads, state, hyper)):
                for name in old:
                    old[name].copy_(new[name])

        if self.compiled:
            loss = self.xp.compile(loss, dynamic=False, fullgraph=True)
            update_in_place = self.xp.compile(update_in_place, dynamic=False, fullgraph=True)
        gradient = self.value_and_grad(loss)

        def step(params: Tensors, state: Tensors, hyper: Tensors, *batch: Array) -> Any:
            value, grads = gradient(params, *batch)
            with self.xp.no_grad():
                update_in_place(params, grads, state, hyper)
            return value, params, state

        return step


Backend = Jax | Torch
