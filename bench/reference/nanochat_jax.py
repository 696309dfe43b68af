"""The `nanochat-jax` family: model, optimizers and schedule. Matrices are stored [in, out]."""

from __future__ import annotations

import math
from dataclasses import dataclass

from backends import Array, Backend, Tensors
from layers import adam_direction, attend, norm, previous_token, rope, visible

Shapes = dict[str, tuple[int, ...]]


@dataclass
class NanochatJax:
    """Fields are the keys of a config file; the defaults are upstream's for `nano`."""

    vocab_size: int = 256
    d_model: int = 128
    n_layers: int = 4
    n_heads: int = 4
    n_kv_heads: int = 4
    max_seq_len: int = 64
    d_ff: int | None = None
    ffn_type: str = "relu2"  # or gelu, swiglu, geglu
    norm_eps: float = 1e-6
    rope_base: float = 1e5
    tie_embeddings: bool = False
    use_qk_norm: bool = True
    qk_scale_factor: float = 1.2
    logit_softcap: float | None = 30.0  # caps attention scores, not the output logits
    output_logits_scale: float | None = None
    use_value_embeddings: bool = True
    use_per_layer_scalars: bool = True
    use_smear: bool = True
    sliding_window_size: int | None = None
    n_global_tokens: int = 1

    batch_size: int = 128
    optimizer: str = "muon"  # or adamw
    learning_rate: float = 3e-4
    warmup_steps: int = 0
    total_steps: int = 2000
    min_lr_ratio: float = 0.1
    grad_clip_norm: float = 1.0
    muon_momentum: float = 0.95
    muon_nesterov: bool = True
    muon_ns_steps: int = 5
    muon_weight_decay: float = 0.01
    weight_decay: float = 0.1
    beta1: float = 0.9
    beta2: float = 0.95
    epsilon: float = 1e-8

    @property
    def length(self) -> int:
        return self.max_seq_len

    @property
    def gated(self) -> bool:
        return self.ffn_type in ("swiglu", "geglu")

    def shapes(self) -> Shapes:
        d, kv = self.d_model, self.d_model // self.n_heads * self.n_kv_heads
        ff = self.d_ff or (math.ceil(8 * d // 3 / 256) * 256 if self.gated else 4 * d)
        layer: Shapes = {
            "attention.q_proj.kernel": (d, d),
            "attention.k_proj.kernel": (d, kv),
            "attention.v_proj.kernel": (d, kv),
            "attention.out_proj.kernel": (d, d),
            "ffn.gate_proj.kernel": (d, ff),
            "ffn.down_proj.kernel": (ff, d),
        }
        if self.gated:
            layer["ffn.up_proj.kernel"] = (d, ff)
        if self.use_per_layer_scalars:
            layer |= {"alpha_attn": (), "alpha_ffn": ()}
        if self.use_smear:
            layer |= {"smear.raw_alpha": (d,), "backout.raw_beta": (d,)}
        shapes: Shapes = {"embed.embed.embedding": (self.vocab_size, d)}
        if self.use_value_embeddings:
            shapes["value_embed.table"] = (self.vocab_size, d)
        if not self.tie_embeddings:
            shapes["lm_head.kernel"] = (d, self.vocab_size)
        return shapes | {
            f"layers.{i}.{n}": s for i in range(self.n_layers) for n, s in layer.items()
        }

    def logits(self, be: Backend, params: Tensors, tokens: Array) -> Array:
        x = be.compute(be.lookup(params["embed.embed.embedding"], tokens))
        value = (
            be.compute(be.lookup(params["value_embed.table"], tokens))
            if self.use_value_embeddings
            else 0
        )
        for i in range(self.n_layers):
            prefix = f"layers.{i}."
            w = {
                n.removeprefix(prefix): be.compute(p)
                for n, p in params.items()
                if n.startswith(prefix)
            }
            x = x + w.get("alpha_attn", 1) * (self.mix_tokens(be, w, x) + value)
            x = x + w.get("alpha_ffn", 1) * self.feed_forward(be, w, be.rms_norm(x, self.norm_eps))
        head = (
            params["embed.embed.embedding"].mT if self.tie_embeddings else params["lm_head.kernel"]
        )
        return be.wide(be.rms_norm(x, self.norm_eps) @ be.compute(head)) * (
            self.output_logits_scale or 1
        )

    def mix_tokens(self, be: Backend, w: Tensors, x: Array) -> Array:
        width = self.d_model // self.n_heads
        before = previous_token(be, x)
        if self.use_smear:
            x = x + be.sigmoid(w["smear.raw_alpha"]) * (before - x)
        x = be.rms_norm(x, self.norm_eps)
        q, k, v = (
            (x @ w[f"attention.{n}_proj.kernel"]).reshape(*x.shape[:2], -1, width) for n in "qkv"
        )
        if self.use_qk_norm:  # to unit length, not unit RMS
            q, k = (be.compute(be.wide(t) / (norm(be, be.wide(t), -1) + 1e-8)) for t in (q, k))
        q, k = (rope(be, t, self.rope_base, +1) for t in (q, k))
        mask = be.constant(visible, x.shape[1], self.sliding_window_size, self.n_global_tokens)
        mixed = attend(be, q, k, v, mask, self.qk_scale_factor / width**0.5, self.logit_softcap)
        out = mixed @ w["attention.out_proj.kernel"]
        return out - be.sigmoid(w["backout.raw_beta"]) * before if self.use_smear else out

    def feed_forward(self, be: Backend, w: Tensors, x: Array) -> Array:
        h = x @ w["ffn.gate_proj.kernel"]
        if self.ffn_type == "relu2":
            h = h * be.relu(h)
        else:
            h = be.silu(h) if self.ffn_type == "swiglu" else be.gelu(h)  # gelu in its tanh form
        if self.gated:
            h = h * (x @ w["ffn.up_proj.kernel"])
        return h @ w["ffn.down_proj.kernel"]

    def state_shapes(self) -> Shapes:
        slots = ("first", "second") if self.optimizer == "adamw" else ("first",)
        return {f"{slot}.{n}": s for slot in slots for n, s in self.shapes().items()}

    def schedule(self, step: int) -> dict[str, float]:
        """Linear warm-up from zero, then a cosine down to min_lr_ratio. `step` counts from 0."""
        if step < self.warmup_steps:
            factor = step / self.warmup_steps
        else:
            done = min((step - self.warmup_steps) / max(self.total_steps - self.warmup_steps, 1), 1)
            factor = (
                self.min_lr_ratio + (1 - self.min_lr_ratio) * (1 + math.cos(math.pi * done)) / 2
            )
        return {"lr": self.learning_rate * factor, "count": step + 1.0}

    def update(
        self, be: Backend, params: Tensors, grads: Tensors, state: Tensors, hyper: Tensors
    ) -> tuple[Tensors, Tensors]:
        total = be.xp.sqrt(sum((g * g).sum() for g in grads.values()))
        clip = self.grad_clip_norm / be.xp.clip(total, self.grad_clip_norm, None)
        new_params, new_state = {}, {}
        for name, p in params.items():
            g, first, second = grads[name] * clip, f"first.{name}", f"second.{name}"
            if self.optimizer == "adamw":
                direction, new_state[first], new_state[second] = adam_direction(
                    be,
                    g,
                    state[first],
                    state[second],
                    (self.beta1, self.beta2),
                    self.epsilon,
                    hyper["count"],
                )
                decay = self.weight_decay if name.endswith(".kernel") else 0.0
            else:  # every matrix is orthogonalized, the embeddings too, and everything decays
                new_state[first] = velocity = self.muon_momentum * state[first] + g
                direction = g + self.muon_momentum * velocity if self.muon_nesterov else velocity
                if p.ndim == 2:
                    direction = (
                        self.orthogonalize(be, direction) * max(1, p.shape[0] / p.shape[1]) ** 0.5
                    )
                decay = self.muon_weight_decay
            new_params[name] = p - hyper["lr"] * (direction + decay * p)
        return new_params, new_state

    def orthogonalize(self, be: Backend, x: Array) -> Array:
        """Cubic Newton-Schulz on the wide orientation."""
        tall = x.shape[0] > x.shape[1]
        x = (x.mT if tall else x) / (norm(be, x, (0, 1)) + 1e-8)
        for _ in range(self.muon_ns_steps):
            x = 1.5 * x - 0.5 * ((x @ x.mT) @ x)
        return x.mT if tall else x

    def matmul_flops(self) -> int:
        """Forward and backward over one batch: 6 per weight and token, and the visible attention pairs."""
        weights = sum(math.prod(s) for n, s in self.shapes().items() if n.endswith(".kernel"))
        weights += self.vocab_size * self.d_model * self.tie_embeddings
        window = self.sliding_window_size or self.length
        pairs = sum(min(t + 1, window + self.n_global_tokens) for t in range(self.length))
        return self.batch_size * (
            6 * weights * self.length + 12 * self.d_model * pairs * self.n_layers
        )
