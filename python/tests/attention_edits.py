"""Edits of attention in primitives, each as a differentiated entry.

`attention_edits.py LENGTH [EDIT...]` prints the module.
"""

import math
import sys
from collections.abc import Callable, Iterable

from ncc._ir import F32, I32, Function, Module, Value, concat, where

BATCH, HEADS, KEY_HEADS, WIDTH = 2, 4, 2, 4
LOWEST = -3.4028234663852886e38


class Graph:
    """The inputs of one attention. Each f32 argument gets a gradient."""

    def __init__(self, name: str, length: int) -> None:
        self.f = Function(f"{name}_loss", public=False)
        self.ranges: dict[Value, tuple[int, int]] = {}
        self.length = length
        self.v = self.key_heads()
        self.i = self.f.iota((length, 1), 0)
        self.j = self.f.iota((1, length), 1)
        self.causal = self.j <= self.i

    def learned(self, *shape: int) -> Value:
        return self.f.argument(shape, F32)

    def integers(self, shape: tuple[int, ...], low: int, high: int) -> Value:
        value = self.f.argument(shape, I32)
        self.ranges[value] = (low, high)
        return value

    def key_heads(self) -> Value:
        shape = (BATCH, KEY_HEADS, HEADS // KEY_HEADS, self.length, WIDTH)
        x = self.learned(BATCH, KEY_HEADS, 1, self.length, WIDTH)
        return x.broadcast(shape).reshape((BATCH, HEADS, self.length, WIDTH))

    def dots(self, norm: str = "") -> Value:
        q, k = self.learned(BATCH, HEADS, self.length, WIDTH), self.key_heads()
        if norm:
            q, k = q.norm(norm, 1e-6), k.norm(norm, 1e-6)
        return q @ k.transpose([0, 1, 3, 2]) * 0.5

    def causal_scores(self) -> Value:
        return where(self.causal, self.dots(), -math.inf)

    def edge(self) -> Value:
        """A position for each row of the batch."""
        return self.integers((BATCH, 1, 1, 1), 1, self.length)

    def padding(self, left: bool) -> Value:
        positions = self.f.iota((BATCH, 1, 1, self.length), 3)
        return positions >= self.edge() if left else positions < self.edge()

    def same_document(self) -> Value:
        starts = self.integers((BATCH, self.length), 0, self.length // 3 + 2).compare("eq", 0)
        ids = starts.to(I32).cumsum(1)
        return ids.reshape((BATCH, 1, -1, 1)).compare("eq", ids.reshape((BATCH, 1, 1, -1)))

    def mix(self, weights: Value) -> Value:
        return weights @ self.v


def softmax(scores: Value) -> Value:
    return scores.apply("softmax")


def guarded(scores: Value) -> Value:
    sees_keys = scores.compare("ne", -math.inf).to(I32).reduce("max", [3], True)
    return where(sees_keys.compare("eq", 0), 0.0, softmax(scores))


def logsumexp(scores: Value) -> Value:
    peak = scores.reduce("max", [3], True).stop_gradient()
    return (scores - peak).apply("exp").reduce("sum", [3], True).apply("log") + peak


EDITS: dict[str, Callable[[Graph], Value]] = {}


def edit(function: Callable[[Graph], Value]) -> None:
    EDITS[function.__name__] = function


@edit
def right_padding(g: Graph) -> Value:
    return g.mix(softmax(where(g.causal & g.padding(left=False), g.dots(), -math.inf)))


@edit
def left_padding_guarded(g: Graph) -> Value:
    return g.mix(guarded(where(g.causal & g.padding(left=True), g.dots("rms_norm"), -math.inf)))


@edit
def left_padding_finite(g: Graph) -> Value:
    return g.mix(softmax(g.dots() + where(g.causal & g.padding(left=True), 0.0, LOWEST)))


@edit
def left_padding_selected(g: Graph) -> Value:
    return g.mix(softmax(where(g.causal & g.padding(left=True), g.dots("l2_norm"), -1e9)))


@edit
def documents(g: Graph) -> Value:
    scores = g.dots("l2_norm") + where(g.same_document(), 0.0, -math.inf)
    return g.mix(softmax(scores + where(g.causal & (g.i - g.j < 70), 0.0, -math.inf)))


@edit
def documents_finite(g: Graph) -> Value:
    return g.mix(softmax(g.dots() + (1.0 - g.same_document().to(F32)) * -1e4))


@edit
def prefix(g: Graph) -> Value:
    return g.mix(softmax(where(g.causal | (g.j < g.edge()), g.dots(), -math.inf)))


@edit
def blocks(g: Graph) -> Value:
    return g.mix(softmax(where((g.i / 40).compare("eq", g.j / 40), g.dots(), -math.inf)))


@edit
def dense_bias(g: Graph) -> Value:
    return g.mix(softmax(g.causal_scores() + g.learned(HEADS, g.length, g.length)))


@edit
def relative_bias(g: Graph) -> Value:
    buckets = (g.i - g.j).apply("abs").apply("min", 20) / 3
    return g.mix(softmax(g.dots() + g.learned(7, HEADS).gather(buckets).transpose([2, 0, 1])))


@edit
def pair_bias(g: Graph) -> Value:
    kinds = g.integers((BATCH, g.length), 0, 3)
    pairs = kinds.reshape((BATCH, -1, 1)) * 3 + kinds.reshape((BATCH, 1, -1))
    bias = g.learned(9, HEADS).gather(pairs).transpose([0, 3, 1, 2])
    return g.mix(softmax(g.causal_scores() + bias))


@edit
def relative_keys(g: Graph) -> Value:
    scores = g.dots()
    distances = (g.i - g.j).apply("max", -2).apply("min", 2) + 2
    each = g.learned(BATCH, HEADS, g.length, 5)
    return g.mix(softmax(scores + each.take(distances.broadcast(scores.shape), 3)))


@edit
def scales(g: Graph) -> Value:
    scores = g.dots() * g.learned(HEADS, 1, 1) * g.learned(BATCH, 1, g.length, 1).apply("sigmoid")
    return g.mix(softmax(where(g.causal, scores, -math.inf)))


@edit
def forget_gate(g: Graph) -> Value:
    decay = g.learned(BATCH, HEADS, g.length).apply("sigmoid").apply("log").cumsum(2)
    bias = decay.reshape((BATCH, HEADS, -1, 1)) - decay.reshape((BATCH, HEADS, 1, -1))
    return g.mix(softmax(where(g.causal, g.dots() + bias, -math.inf)))


@edit
def dropout(g: Graph) -> Value:
    weights = softmax(g.causal_scores())
    kept = g.f.random(g.integers((), 0, 1000), weights.shape) > 0.25
    return g.mix(where(kept, weights / 0.75, 0.0))


@edit
def gate(g: Graph) -> Value:
    dots = g.dots()
    weights = softmax(where(g.causal, dots, -math.inf)) * g.learned(HEADS, 1, 1)
    return g.mix(weights * (dots + g.learned(BATCH, 1, 1, g.length)).apply("sigmoid"))


@edit
def sink_column(g: Graph) -> Value:
    scores = where(g.causal & g.padding(left=True), g.dots(), -math.inf)
    both = concat([scores, g.learned(HEADS, 1, 1).broadcast(scores.shape_with(3, 1))], 3)
    return g.mix(softmax(both - both.reduce("max", [3], True)).slice(3, 0, g.length))


@edit
def sink_denominator(g: Graph) -> Value:
    scores, sink = g.causal_scores(), g.learned(HEADS, 1, 1)
    peak = scores.reduce("max", [3], True).apply("max", sink)
    powers = (scores - peak).apply("exp")
    return g.mix(powers / (powers.reduce("sum", [3], True) + (sink - peak).apply("exp")))


@edit
def sink_rescale(g: Graph) -> Value:
    scores = g.causal_scores()
    share = (logsumexp(scores) - g.learned(HEADS, 1, 1)).apply("sigmoid")
    return g.mix(softmax(scores)) * share


@edit
def sink_of_zero_value(g: Graph) -> Value:
    scores = g.causal_scores()
    both = concat([g.learned(HEADS, 1, 1).broadcast(scores.shape_with(3, 1)), scores], 3)
    return softmax(both) @ g.v.pad(2, 1, g.length + 1)


@edit
def sink_normalizer(g: Graph) -> Value:
    scores = g.causal_scores()
    lse = logsumexp(scores)
    total = ((g.learned(HEADS, 1, 1) - lse).apply("exp") + 1.0).apply("log") + lse
    return g.mix((scores - total).apply("exp"))


@edit
def late_division(g: Graph) -> Value:
    scores = g.causal_scores()
    powers = (scores - scores.reduce("max", [3], True)).apply("exp")
    return g.mix(powers) / powers.reduce("sum", [3], True)


@edit
def values_of_lse(g: Graph) -> Value:
    scores = g.causal_scores()
    return softmax(scores) @ (g.v * logsumexp(scores).apply("tanh"))


@edit
def differential(g: Graph) -> Value:
    return g.mix(softmax(g.causal_scores()) - g.learned() * softmax(g.causal_scores()))


@edit
def two_parts(g: Graph) -> Value:
    def part() -> Value:
        return g.learned(*g.v.shape) @ g.learned(BATCH, HEADS, WIDTH, g.length)

    return g.mix(softmax(where(g.causal, part() + part(), -math.inf)))


@edit
def nonlinear(g: Graph) -> Value:
    return g.mix((softmax(g.causal_scores()) * 3.0 + 0.1).apply("tanh"))


def add_entry(module: Module, name: str, length: int) -> None:
    g = Graph(name, length)
    out = EDITS[name](g)
    probe = (g.f.iota((out.size,), 0, F32) * 0.7).apply("sin").reshape(out.shape)
    g.f.returns([(out * probe).reduce("sum", range(4)), out])
    entry = Function(name)
    for x in g.f.arguments:
        entry.argument(x.shape, x.element, {"nc.range": g.ranges[x]} if x in g.ranges else {})
    wrt = [place for place, x in enumerate(g.f.arguments) if x.element == F32]
    entry.returns(entry.grad(module.add(g.f), entry.arguments, wrt))
    module.add(entry)


def module_of(length: int, names: Iterable[str] = EDITS) -> str:
    module = Module()
    for name in names:
        add_entry(module, name, length)
    return str(module)


if __name__ == "__main__":
    print(module_of(int(sys.argv[1]), sys.argv[2:] or EDITS))
