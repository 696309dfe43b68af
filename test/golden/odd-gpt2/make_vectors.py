"""Writes this folder's vectors from a GPT-2 in JAX that shares no code with ncc.

Needs jax, numpy and safetensors.
"""

import json
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import save_file

Tensors = dict[str, Any]
FOLDER = Path(__file__).parent
CONFIG = json.loads((FOLDER / "config.json").read_text())
STEPS = 3


def random_parameters(rng: np.random.Generator) -> Tensors:
    d = CONFIG["n_embd"]
    block = {
        "ln_1": (d,),
        "attn.c_attn": (d, 3 * d),
        "attn.c_proj": (d, d),
        "ln_2": (d,),
        "mlp.c_fc": (d, 4 * d),
        "mlp.c_proj": (4 * d, d),
    }
    layers = {f"h.{i}.{n}": s for i in range(CONFIG["n_layer"]) for n, s in block.items()}
    drawn = {
        "wte.weight": rng.normal(0, 0.3, (CONFIG["vocab_size"], d)),
        "wpe.weight": rng.normal(0, 0.3, (CONFIG["n_positions"], d)),
    }
    for name, shape in (layers | {"ln_f": (d,)}).items():
        drawn[f"{name}.weight"] = rng.normal(len(shape) == 1, shape[0] ** -0.5, shape)
        drawn[f"{name}.bias"] = rng.normal(0, 0.3, shape[-1])
    return {name: array.astype(np.float32) for name, array in drawn.items()}


def logits(p: Tensors, tokens: Any) -> Any:
    def linear(name: str, x: Any) -> Any:
        return x @ p[f"{name}.weight"] + p[f"{name}.bias"]

    def norm(name: str, x: Any) -> Any:
        unit = jax.nn.standardize(x, epsilon=CONFIG["layer_norm_epsilon"])
        return unit * p[f"{name}.weight"] + p[f"{name}.bias"]

    x = p["wte.weight"][tokens] + p["wpe.weight"]
    for i in range(CONFIG["n_layer"]):
        qkv = jnp.split(linear(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)), 3, axis=-1)
        q, k, v = (t.reshape(*tokens.shape, CONFIG["n_head"], -1) for t in qkv)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += linear(f"h.{i}.attn.c_proj", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(linear(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x)))
        x += linear(f"h.{i}.mlp.c_proj", hidden)
    return norm("ln_f", x) @ p["wte.weight"].T


def loss(p: Tensors, tokens: Any, targets: Any) -> Any:
    chosen = jax.nn.one_hot(targets, CONFIG["vocab_size"])  # All zeros for a negative target.
    return -(jax.nn.log_softmax(logits(p, tokens)) * chosen).sum() / chosen.sum()


def learning_rate(step: int) -> float:
    warmup, least = CONFIG["warmup_steps"], CONFIG["min_lr_ratio"]
    wave = (1 + math.cos(math.pi * (step - warmup) / (CONFIG["total_steps"] - warmup))) / 2
    factor = step / warmup if step < warmup else least + (1 - least) * wave
    return CONFIG["learning_rate"] * factor


def main() -> None:
    rng = np.random.default_rng(0)
    p = random_parameters(rng)
    shape = (2, CONFIG["batch_size"], CONFIG["n_positions"])
    tokens, targets = rng.integers(0, CONFIG["vocab_size"], shape, np.int32)
    targets[rng.random(targets.shape) < 0.1] = -1
    save_file(p | {"tokens": tokens, "targets": targets}, FOLDER / "inputs.safetensors")

    gradient = jax.jit(jax.value_and_grad(loss))
    value, grads = gradient(p, tokens, targets)
    expected = {"loss": value, "logits": jax.jit(logits)(p, tokens)}
    expected |= {f"grad.{name}": g for name, g in grads.items()}

    b1, b2 = CONFIG["beta1"], CONFIG["beta2"]
    first, second = dict.fromkeys(p, 0.0), dict.fromkeys(p, 0.0)
    for step in range(STEPS):
        grads = {n: np.asarray(g, np.float64) for n, g in gradient(p, tokens, targets)[1].items()}
        size = math.sqrt(sum((g * g).sum() for g in grads.values()))
        for name, unclipped in grads.items():
            g = unclipped * min(1, CONFIG["grad_clip_norm"] / size)
            first[name] = b1 * first[name] + (1 - b1) * g
            second[name] = b2 * second[name] + (1 - b2) * g * g
            scale = np.sqrt(second[name] / (1 - b2 ** (step + 1))) + CONFIG["epsilon"]
            direction = first[name] / (1 - b1 ** (step + 1)) / scale
            decay = CONFIG["weight_decay"] * p[name] * (p[name].ndim == 2)
            p[name] = p[name] - learning_rate(step) * (direction + decay)
    expected |= {f"after.{name}": array for name, array in p.items()}
    arrays = {name: np.array(array, np.float32) for name, array in expected.items()}
    save_file(arrays, FOLDER / "expected.safetensors")


if __name__ == "__main__":
    main()
