"""Keys that are not known in advance. They give JAX's distributions, and not its numbers."""

import math

import numpy as np

from ..._ir import F32, I32, Shape, Unsupported, Value, concat
from .table import Call, rule

#: `nc.random` takes one seed, so each key of an array draws by itself.
MAX_KEYS = 1024


def folded(key: Value, data: Value) -> Value:
    """Not linear, or the order of two folds could cancel."""
    mixed = (key + data * 0x3C6EF35F + 1) * 0x2C1B3C6D
    return (mixed + mixed / 2**15) * 0x297A2D39


def _uniform(c: Call, keys: Value, shape: Shape) -> Value:
    if keys.size > MAX_KEYS:
        raise Unsupported(f"it draws from {keys.size} keys at once, and the limit is {MAX_KEYS}")
    if not keys.rank:
        return c.f.random(keys, shape)
    seeds = [keys.reshape([-1]).slice(0, at, 1).reshape(()) for at in range(keys.size)]
    each = (1, *shape[keys.rank :])
    return concat([c.f.random(seed, each) for seed in seeds], 0).reshape(shape)


rule("random_seed")(lambda c, seed: seed)
rule("random_clone")(lambda c, key: key)
rule("random_fold_in")(lambda c, key, data: folded(key, data))
rule("random_unwrap")(lambda c, key: key.reshape((*key.shape, 1)).pad(-1, 0, c.shape[-1]))


@rule("random_wrap")
def wrap(c: Call, words: Value) -> Value:
    return (words * (c.f.iota(words.shape, -1) * 0x3C6EF35E + 1)).reduce("sum", [-1])


@rule("random_split")
def split(c: Call, key: Value) -> Value:
    numbers = -1 - c.f.iota([math.prod(c["shape"])]).reshape(c.ints("shape"))
    return folded(key.broadcast(c.shape, range(key.rank)), numbers)


@rule("random_bits")
def bits(c: Call, keys: Value) -> Value:
    upper, lower = ((_uniform(c, keys, c.shape) * 2**16).to(I32) for _ in range(2))
    return upper * 2**16 + lower


@rule("bitcast_convert_type")
def bitcast(c: Call, x: Value) -> Value:
    """JAX draws a float in [1, 2) by putting random bits under the exponent of 1."""
    if x.element == c.element == I32 and c.given().itemsize == c.dtype.itemsize <= 4:
        return x
    marked = c.origin(x, "or")
    shifted = marked and c.origin(marked.operands[0], "shift_right_logical")
    if marked and shifted and c.element == F32:
        one = np.ones((), c.dtype).view(c.given()).item()
        source = shifted.operands[0]
        while widened := c.origin(source, "convert_element_type"):
            source = widened.operands[0]
        if (drawn := c.origin(source, "random_bits")) and marked.operands[1].number == one:
            # The factor keeps the sum from rounding to 2.
            return _uniform(c, drawn.operands[0], c.shape) * (1 - 2**-23) + 1
    raise Unsupported("it takes only integers of one width")
