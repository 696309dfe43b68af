"""Small transformers as JAX's users write them. Each gives `apply` and its parameters."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

VOCABULARY, WIDTH, LENGTH = 50, 24, 16


def random_tokens(seed=0, rows=2):
    return np.random.default_rng(seed).integers(0, VOCABULARY, (rows, LENGTH), np.int32)


def random_weights(shapes):
    """Far from any initializer, so that every term moves the result, and with nothing to compile."""
    random = np.random.default_rng(0)
    return jax.tree.map(lambda x: random.normal(0, 0.3, x.shape).astype(x.dtype), shapes)


def linen_model(module):
    shapes = jax.eval_shape(module.init, jax.random.key(0), random_tokens())
    return module.apply, random_weights(shapes)


def rope(x, positions):
    """Of `[batch, time, head, width]`."""
    half = x.shape[-1] // 2
    angles = (positions[..., None] / 1e4 ** (jnp.arange(half) / half))[..., None, :]
    low, high = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1)


class LinenBlock(nn.Module):
    dropout: float

    @nn.compact
    def __call__(self, x, mask):
        attention = nn.MultiHeadDotProductAttention(3, dropout_rate=self.dropout)
        x += attention(nn.LayerNorm()(x), mask=mask, deterministic=not self.dropout)
        hidden = nn.gelu(nn.Dense(2 * WIDTH)(nn.LayerNorm()(x)))
        return x + nn.Dropout(self.dropout, deterministic=False)(nn.Dense(WIDTH)(hidden)), None


class LinenModel(nn.Module):
    """GPT-2, with scanned and rematerialized layers."""

    depth: int = 2
    dropout: float = 0.0

    @nn.compact
    def __call__(self, tokens):
        embed = nn.Embed(VOCABULARY, WIDTH)
        x = embed(tokens) + nn.Embed(32, WIDTH)(jnp.arange(tokens.shape[1]))
        layers = nn.scan(
            nn.remat(LinenBlock),
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            in_axes=nn.broadcast,
            length=self.depth,
        )
        x, _ = layers(self.dropout, name="layers")(x, nn.make_causal_mask(tokens))
        return embed.attend(nn.LayerNorm()(x))


class NnxBlock(nnx.Module):
    def __init__(self, window, dropout, rngs):
        self.window = window
        self.norms = nnx.List([nnx.RMSNorm(WIDTH, rngs=rngs) for _ in range(2)])
        self.q = nnx.LinearGeneral(WIDTH, (4, 6), use_bias=False, rngs=rngs)
        self.kv = nnx.LinearGeneral(WIDTH, (4, 6), use_bias=False, rngs=rngs)
        self.out = nnx.LinearGeneral((4, 6), WIDTH, axis=(-2, -1), rngs=rngs)
        self.up = nnx.Linear(WIDTH, 64, rngs=rngs)
        self.down = nnx.Linear(32, WIDTH, rngs=rngs)
        self.dropout = nnx.Dropout(dropout, rngs=rngs)

    def __call__(self, x):
        normed, positions = self.norms[0](x), jnp.arange(x.shape[1])
        k, v = jnp.split(self.kv(normed), 2, 2)
        q, k = rope(self.q(normed), positions), rope(k, positions)
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=self.window)
        x += self.out(mixed)
        gate, up = jnp.split(self.up(self.norms[1](x)), 2, -1)
        return x + self.dropout(self.down(nnx.silu(gate) * up))


class NnxModel(nnx.Module):
    """Llama, with grouped heads and a sliding window."""

    def __init__(self, dropout=0.0):
        rngs = nnx.Rngs(0)
        self.embed = nnx.Embed(VOCABULARY, WIDTH, rngs=rngs)
        self.blocks = nnx.List([NnxBlock(window, dropout, rngs) for window in (None, (5, 0))])
        self.head = nnx.Linear(WIDTH, VOCABULARY, rngs=rngs)

    def __call__(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def nnx_model():
    graph, params, rest = nnx.split(nnx.eval_shape(NnxModel), nnx.Param, ...)
    rest = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), rest)
    return lambda params, tokens: nnx.merge(graph, params, rest)(tokens), random_weights(params)


def gemma_model():
    """Plain functions, with scores of `[batch, time, head, key]` and positions for each row."""

    def norm(x, gain):
        return x * jnp.reciprocal(jnp.sqrt(jnp.mean(x**2, -1, keepdims=True) + 1e-6)) * (1 + gain)

    def apply(params, tokens):
        rows, length = tokens.shape
        positions = jnp.broadcast_to(jnp.arange(length), tokens.shape)
        x = params["table"][(tokens,)] * jnp.sqrt(WIDTH)
        normed = norm(x, params["gain"])
        q = rope(jnp.einsum("btd,ndh->btnh", normed, params["q"]), positions)
        k, v = jnp.einsum("bsd,ckdh->cbskh", normed, params["kv"])
        grouped = (q * 0.3).reshape(rows, length, 2, 2, 6)
        scores = jnp.einsum("btkgh,bskh->btkgs", grouped, rope(k, positions))
        scores = jnp.tanh(scores.reshape(rows, length, 4, length) / 50) * 50
        mask = positions[:, :, None] >= positions[:, None, :]
        weights = jax.nn.softmax(jnp.where(mask[:, :, None], scores, -2.3819763e38))
        mixed = jnp.einsum("btkgs,bskh->btkgh", weights.reshape(rows, length, 2, 2, length), v)
        x += jnp.einsum("btnh,nhd->btd", mixed.reshape(rows, length, 4, 6), params["out"])
        return jnp.tanh(norm(x, 0) @ params["table"].T / 30) * 30

    shapes = {
        "table": (VOCABULARY, WIDTH),
        "gain": (WIDTH,),
        "q": (4, WIDTH, 6),
        "kv": (2, 2, WIDTH, 6),
        "out": (4, 6, WIDTH),
    }
    return apply, random_weights({name: np.empty(shape, "f") for name, shape in shapes.items()})


def vmapped_model():
    """Written for one sequence, and its layers for one token."""

    def linear(weight, x):
        return jax.vmap(lambda row: weight @ row)(x)

    def head(q, k, v):
        scores = q @ k.T / np.sqrt(8) + (1 - np.tri(len(q), dtype="f")) * -1e10
        return jax.nn.softmax(scores) @ v

    def one(params, tokens):
        table, gain, qkv, out = params
        x = jax.vmap(lambda token: table[token])(tokens)
        normed = jax.vmap(lambda x: gain * (x - x.mean()) / jnp.sqrt(x.var() + 1e-5))(x)
        q, k, v = jnp.split(linear(qkv, normed).reshape(len(x), 9, 8), 3, 1)
        return linear(out, x + jax.vmap(head, 1, 1)(q, k, v).reshape(x.shape))

    shapes = [(VOCABULARY, WIDTH), (WIDTH,), (3 * WIDTH, WIDTH), (VOCABULARY, WIDTH)]
    return jax.vmap(one, (None, 0)), random_weights([np.empty(shape, "f") for shape in shapes])
