"""Pieces that both model families use. Heads are laid out [batch, time, head, channel]."""

from __future__ import annotations

import numpy as np
from backends import Array, Backend


def rope_tables(length: int, half: int, base: float, direction: int) -> np.ndarray:
    angle = direction * np.arange(length)[:, None, None] / base ** (np.arange(half) / half)
    return np.stack([np.cos(angle), np.sin(angle)]).astype(np.float32)


def rope(be: Backend, x: Array, base: float, direction: int) -> Array:
    """Rotates channel i with channel i + half by direction * position * base^(-i / half)."""
    half = x.shape[-1] // 2
    cos, sin = be.compute(be.constant(rope_tables, x.shape[1], half, base, direction))
    low, high = x[..., :half], x[..., half:]
    return be.xp.concatenate([low * cos - high * sin, low * sin + high * cos], axis=-1)


def previous_token(be: Backend, x: Array) -> Array:
    return be.xp.concatenate([be.xp.zeros_like(x[:, :1]), x[:, :-1]], axis=1)


def visible(length: int, keys: int | None, leading: int = 0) -> np.ndarray:
    """[query, key]: the newest `keys` positions, the query's own included, and the first `leading`."""
    query, key = np.arange(length)[:, None], np.arange(length)[None, :]
    causal = key <= query
    return causal if keys is None else causal & ((query - key < keys) | (key < leading))


def attend(
    be: Backend, q: Array, k: Array, v: Array, mask: Array, scale: float, cap: float | None
) -> Array:
    """Query head h reads key/value head h // (heads / kv_heads)."""
    batch, time, heads, width = q.shape
    q, k, v = (t.swapaxes(1, 2) for t in (q, k, v))
    grouped = q.reshape(batch, k.shape[1], -1, width)
    scores = be.wide(grouped @ k.mT).reshape(batch, heads, time, time) * scale
    if cap is not None:
        scores = cap * be.xp.tanh(scores / cap)
    weights = be.compute(be.softmax(be.xp.where(mask, scores, -1e30)))
    mixed = weights.reshape(batch, k.shape[1], -1, time) @ v
    return mixed.reshape(batch, heads, time, width).swapaxes(1, 2).reshape(batch, time, -1)


def mean_loss(be: Backend, logits: Array, targets: Array) -> Array:
    """Cross-entropy averaged over the targets that are not negative; 0 where there are none."""
    counted = be.wide(targets >= 0)
    losses = be.token_losses(logits, be.xp.clip(targets, 0, None))
    return (losses * counted).sum() / be.xp.clip(counted.sum(), 1, None)


def norm(be: Backend, x: Array, axes: int | tuple[int, ...]) -> Array:
    return be.xp.sqrt((x * x).sum(axes, keepdims=True))


def adam_direction(
    be: Backend,
    grad: Array,
    first: Array,
    second: Array,
    betas: tuple[float, float],
    eps: float,
    count: Array,
) -> tuple[Array, Array, Array]:
    """The bias-corrected Adam step and the two new moments; `count` is 1 on the first step."""
    b1, b2 = betas
    first, second = b1 * first + (1 - b1) * grad, b2 * second + (1 - b2) * grad * grad
    return first / (1 - b1**count) / (be.xp.sqrt(second / (1 - b2**count)) + eps), first, second
