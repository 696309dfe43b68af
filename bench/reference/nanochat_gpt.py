"""The `nanochat` family (Karpathy's): model, optimizer and schedules. Matrices are stored [out, in]."""

from __future__ import annotations

import math
from dataclasses import dataclass

from backends import Array, Backend, Tensors
from layers import adam_direction, attend, norm, previous_token, rope, visible

Shapes = dict[str, tuple[int, ...]]

NORM_EPS = 2.0**-23
LOGIT_CAP = 15.0
SMEAR_CHANNELS, VALUE_GATE_CHANNELS = 24, 12
# (a, b, c) of each Polar Express iteration, arXiv:2505.16932
POLAR_EXPRESS = [
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
]


@dataclass
class Nanochat:
    """Fields are the keys of a config file. Rates and decay are those in force, after any batch scaling."""

    sequence_len: int = 2048
    vocab_size: int = 32768
    n_layer: int = 12
    n_head: int = 6
    n_kv_head: int = 6
    n_embd: int = 768
    window_pattern: str = "SSSL"

    batch_size: int = 32
    total_steps: int = 5000
    warmup_steps: int = 40
    warmdown_ratio: float = 0.65
    final_lr_frac: float = 0.05
    embedding_lr: float = 0.3
    unembedding_lr: float = 0.008
    matrix_lr: float = 0.02
    scalar_lr: float = 0.5
    weight_decay: float = 0.28

    @property
    def length(self) -> int:
        return self.sequence_len

    def keys_seen(self, layer: int) -> int:
        """How many positions a query sees, its own included. The last layer is always long."""
        pattern = self.window_pattern.upper()
        short = pattern[layer % len(pattern)] == "S" and layer != self.n_layer - 1
        return 1 + (math.ceil(self.length / 512) * 128 if short else self.length)

    def shapes(self) -> Shapes:
        d, kv = self.n_embd, self.n_embd // self.n_head * self.n_kv_head
        rows = math.ceil(self.vocab_size / 64) * 64
        shapes: Shapes = {
            "transformer.wte.weight": (rows, d),
            "lm_head.weight": (rows, d),
            "resid_lambdas": (self.n_layer,),
            "x0_lambdas": (self.n_layer,),
            "smear_gate.weight": (1, SMEAR_CHANNELS),
            "smear_lambda": (1,),
            "backout_lambda": (1,),
        }
        for i in range(self.n_layer):
            block = {
                "attn.c_q": (d, d),
                "attn.c_k": (kv, d),
                "attn.c_v": (kv, d),
                "attn.c_proj": (d, d),
                "mlp.c_fc": (4 * d, d),
                "mlp.c_proj": (d, 4 * d),
            }
            if (self.n_layer - 1 - i) % 2 == 0:
                block["attn.ve_gate"] = (self.n_kv_head, VALUE_GATE_CHANNELS)
                shapes[f"value_embeds.{i}.weight"] = (rows, kv)
            shapes |= {f"transformer.h.{i}.{n}.weight": s for n, s in block.items()}
        return shapes

    def logits(self, be: Backend, params: Tensors, tokens: Array) -> Array:
        def linear(name: str, x: Array) -> Array:
            return x @ be.compute(params[f"{name}.weight"]).mT

        def embed(name: str) -> Array:
            return be.compute(be.lookup(params[f"{name}.weight"], tokens))

        def heads(x: Array) -> Array:
            return x.reshape(*tokens.shape, -1, self.n_embd // self.n_head)

        x = be.rms_norm(embed("transformer.wte"), NORM_EPS)
        smear = be.compute(params["smear_lambda"]) * be.sigmoid(
            linear("smear_gate", x[..., :SMEAR_CHANNELS])
        )
        x = first = middle = x + smear * previous_token(be, x)
        for i in range(self.n_layer):
            block = f"transformer.h.{i}"
            x = (
                be.compute(params["resid_lambdas"][i]) * x
                + be.compute(params["x0_lambdas"][i]) * first
            )
            h = be.rms_norm(x, NORM_EPS)
            q, k, v = (heads(linear(f"{block}.attn.c_{n}", h)) for n in "qkv")
            if f"value_embeds.{i}.weight" in params:
                gate = 3 * be.sigmoid(linear(f"{block}.attn.ve_gate", h[..., :VALUE_GATE_CHANNELS]))
                v = v + gate[..., None] * heads(embed(f"value_embeds.{i}"))
            q, k = (1.2 * be.rms_norm(rope(be, t, 1e5, -1), NORM_EPS) for t in (q, k))
            x = x + linear(f"{block}.attn.c_proj", self.attention(be, q, k, v, self.keys_seen(i)))
            x = x + linear(
                f"{block}.mlp.c_proj",
                be.relu(linear(f"{block}.mlp.c_fc", be.rms_norm(x, NORM_EPS))) ** 2,
            )
            if i == self.n_layer // 2:
                middle = x
        x = be.rms_norm(x - be.compute(params["backout_lambda"]) * middle, NORM_EPS)
        return LOGIT_CAP * be.xp.tanh(
            be.wide(linear("lm_head", x)[..., : self.vocab_size]) / LOGIT_CAP
        )

    def attention(self, be: Backend, q: Array, k: Array, v: Array, keys: int) -> Array:
        time, width = q.shape[1], q.shape[3]
        mask = be.constant(visible, time, keys)
        qh, kh, vh = (t.swapaxes(1, 2) for t in (q, k, v))
        fused = be.flash_attention(qh, kh, vh, mask if keys < time else None)
        if fused is None:
            return attend(be, q, k, v, mask, width**-0.5, None)
        return fused.swapaxes(1, 2).reshape(*q.shape[:2], -1)

    def adam_settings(self, name: str) -> tuple[float, tuple[float, float], float] | None:
        """Rate, betas and decay of a parameter under AdamW; None for the matrices under Muon."""
        by_width = (768 / self.n_embd) ** 0.5
        return {
            "lm_head": (self.unembedding_lr * by_width, (0.8, 0.96), 0.01),
            "wte": (self.embedding_lr * by_width, (0.8, 0.995), 0.001),
            "value_embeds": (self.embedding_lr * by_width / 2, (0.8, 0.995), 0.01),
            "resid_lambdas": (self.scalar_lr / 100, (0.8, 0.95), 0.05),
            "x0_lambdas": (self.scalar_lr, (0.96, 0.95), 0.0),
            "h": None,
        }.get(name.removeprefix("transformer.").split(".")[0], (0.2, (0.8, 0.95), 0.0))

    def state_shapes(self) -> Shapes:
        state: Shapes = {}
        for name, shape in self.shapes().items():
            state[f"first.{name}"] = state[f"second.{name}"] = shape
            if self.adam_settings(name) is None:  # one second moment per line of the longer side
                state[f"second.{name}"] = (shape[0], 1) if shape[0] >= shape[1] else (1, shape[1])
        return state

    def schedule(self, step: int) -> dict[str, float]:
        """`step` counts from 0."""
        warmdown = round(self.warmdown_ratio * self.total_steps)
        left = min((self.total_steps - step) / warmdown, 1) if warmdown else 1
        warming = step < self.warmup_steps
        return {
            "lr": (step + 1) / self.warmup_steps
            if warming
            else left + (1 - left) * self.final_lr_frac,
            "momentum": 0.85 + 0.12 * step / 400 if step < 400 else 0.90 + 0.07 * left,
            "decay": self.weight_decay * (1 + math.cos(math.pi * step / self.total_steps)) / 2,
            "count": step + 1.0,
        }

    def update(
        self, be: Backend, params: Tensors, grads: Tensors, state: Tensors, hyper: Tensors
    ) -> tuple[Tensors, Tensors]:
        new_params, new_state = {}, {}
        for name, p in params.items():
            g, first, second = grads[name], f"first.{name}", f"second.{name}"
            if settings := self.adam_settings(name):
                rate, betas, decay = settings
                direction, new_state[first], new_state[second] = adam_direction(
                    be, g, state[first], state[second], betas, 1e-10, hyper["count"]
                )
                new_params[name] = p - rate * hyper["lr"] * (direction + decay * p)
                continue
            new_state[first] = state[first] + (1 - hyper["momentum"]) * (g - state[first])
            direction = orthogonalize(be, g + hyper["momentum"] * (new_state[first] - g))
            direction, new_state[second] = equalize_lines(be, direction, state[second])
            rate = self.matrix_lr * max(1, p.shape[0] / p.shape[1]) ** 0.5
            cautious_decay = hyper["decay"] * p * (direction * p >= 0)
            new_params[name] = p - rate * hyper["lr"] * (direction + cautious_decay)
        return new_params, new_state

    def matmul_flops(self) -> int:
        """Forward and backward over one batch: 6 per weight and token, and the visible attention pairs."""
        weights = sum(
            math.prod(s) for n, s in self.shapes().items() if ".h." in n or n == "lm_head.weight"
        )
        pairs = sum(
            min(t + 1, self.keys_seen(i)) for t in range(self.length) for i in range(self.n_layer)
        )
        return self.batch_size * (6 * weights * self.length + 12 * self.n_embd * pairs)


def orthogonalize(be: Backend, x: Array) -> Array:
    """Evens out the row norms, runs Polar Express, and restores a semi-orthogonal matrix's norm."""
    rows, columns = x.shape
    x = x * (norm(be, x, (0, 1)) / rows**0.5 / be.xp.clip(norm(be, x, 1), 1e-6, None))
    x = be.compute(x / (1.01 * norm(be, x, (0, 1)) + 1e-6))
    for a, b, c in POLAR_EXPRESS:
        gram = x.mT @ x if rows > columns else x @ x.mT
        polynomial = b * gram + c * (gram @ gram)
        x = a * x + (x @ polynomial if rows > columns else polynomial @ x)
    x = be.wide(x)
    return x * (min(rows, columns) ** 0.5 / be.xp.clip(norm(be, x, (0, 1)), 1e-6, None))


def equalize_lines(be: Backend, x: Array, second: Array) -> tuple[Array, Array]:
    """NorMuon: divides each line by its running RMS and keeps the matrix's norm."""
    second = 0.9 * second + 0.1 * (x * x).mean(1 if x.shape[0] >= x.shape[1] else 0, keepdims=True)
    scaled = x / be.xp.sqrt(be.xp.clip(second, 1e-10, None))
    return scaled * (
        norm(be, x, (0, 1)) / be.xp.clip(norm(be, scaled, (0, 1)), 1e-10, None)
    ), second
