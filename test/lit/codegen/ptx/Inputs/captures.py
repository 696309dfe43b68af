#!/usr/bin/env python3
"""Prints a module with one entry for each case: attention that reads tensors, and its gradient.

captures.py '2x150x150x4x2x64:bf16:documents bias=hk dropout:causal'
             batch x queries x keys x heads x key heads x width : reads : edits : settings

An edit is a method of `Case`; after `=` come the axes of its tensor, from `bhqk`.
"""

import sys


def tensor(*shape, element="f32"):
    return "tensor<" + "".join(f"{size}x" for size in shape) + f"{element}>"


S, I, B = tensor(), tensor(element="i32"), tensor(element="i1")  # noqa: E741


class Case:
    def __init__(self, text):
        sizes, self.reads, edits, self.settings = text.split(":")
        batch, queries, keys, heads, key_heads, width = map(int, sizes.split("x"))
        self.sizes = {"b": batch, "h": heads, "q": queries, "k": keys}
        self.q, self.k = (batch, queries, heads, width), (batch, keys, key_heads, width)
        # Each has a shape, and if it is of i32 a limit.
        self.arguments = [(shape, None) for shape in (self.q, self.k, self.k, self.q)]
        self.parameters, self.region, self.gate, self.uses_lse = [], [], None, False
        self.score = self.op(f"mul %dot, {self.number(width**-0.5)} : {S}")
        for edit in edits.split():
            name, *axes = edit.split("=")
            getattr(self, name)(*axes)

    def op(self, text):
        self.region.append(f"    %r{len(self.region)} = nc.{text}")
        return f"%r{len(self.region) - 1}"

    def number(self, value):
        if isinstance(value, int):
            return self.op(f"constant dense<{value}> : {I}")
        return self.op(f"constant dense<{value:.6e}> : {S}")

    def capture(self, axes, *row, limit=None):
        shape = [size if axis in axes else 1 for axis, size in self.sizes.items()]
        self.arguments.append(((*shape, *row), limit))
        name = f"%c{len(self.parameters)}"
        self.parameters.append(f", {name}: {I if limit else tensor(*row)}")
        return name

    def hide_unless(self, comparison, low="0xFF800000"):
        seen = self.op(f"compare {comparison} : {I}")
        hidden = self.op(f"constant dense<{low}> : {S}")
        self.score = self.op(f"select {seen}, {self.score}, {hidden} : {S}")

    def add(self, term):
        """By a factor, since a term that is the same for all keys would have no gradient."""
        factor = self.op(f"tanh %dot : {S}")
        self.score = self.op(f"add {self.score}, {self.op(f'mul {term}, {factor} : {S}')} : {S}")

    def padding(self, axes):
        self.hide_unless(f"ge %key, {self.capture(axes, limit=self.sizes['k'])}")

    def finite_padding(self, axes):
        self.hide_unless(f"ge %key, {self.capture(axes, limit=self.sizes['k'])}", "-1.0e9")

    def documents(self, axes):
        shift, length = self.capture(axes, limit=70), self.number(70)
        own, other = (
            self.op(f"div {self.op(f'add {position}, {shift} : {I}')}, {length} : {I}")
            for position in ("%query", "%key")
        )
        self.hide_unless(f"eq {own}, {other}")

    def kinds(self):
        self.hide_unless(f"le {self.capture('bk', limit=3)}, {self.capture('bq', limit=3)}")

    def bias(self, axes):
        self.add(self.capture(axes))

    def look_up(self, axes, length, index):
        row = self.capture(axes, length)
        self.add(self.op(f"gather {row}, {index} : {tensor(length)}, {I} -> {S}"))

    def relative(self, axes):
        """Far keys on both sides fall off the table."""
        distance = self.op(f"sub %query, %key : {I}")
        self.look_up(axes, 90, self.op(f"add {distance}, {self.number(30)} : {I}"))

    def buckets(self, axes):
        both = self.op(f"add %query, %key : {I}")
        self.look_up(axes, 5, self.op(f"div {both}, {self.number(37)} : {I}"))

    def dropout(self):
        seed = self.capture("", limit=1000)
        row = self.op(f"mul %query, {self.number(self.sizes['k'])} : {I}")
        place = self.op(f"add {row}, %key : {I}")
        draw = self.op(f"random_at {seed}, %head, {place} : {I} -> {S}")
        kept = self.op(f"compare gt {draw}, {self.number(0.25)} : {S}")
        self.gate = self.op(f"convert {kept} : {B} -> {S}")

    def gated(self, axes):
        self.gate = self.op(f"sigmoid {self.op(f'add %dot, {self.capture(axes)} : {S}')} : {S}")

    def lse(self):
        self.uses_lse = True

    def types(self):
        return [
            tensor(*shape, element="i32" if limit else "f32") for shape, limit in self.arguments
        ]

    def entry(self, name):
        types, names = self.types(), [f"%a{place}" for place in range(len(self.arguments))]
        q, lse = types[0], tensor(*(self.sizes[axis] for axis in "bhq"))
        plain = ", ".join(f"{value}: {kind}" for value, kind in zip(names, types))
        named = ", ".join(
            f'{value}: {kind} {{nc.name = "{value[1:]}"'
            + (f", nc.range = array<i64: 0, {limit}>}}" if limit else "}")
            for value, kind, (_, limit) in zip(names, types, self.arguments)
        )
        wrt = [at for at, (_, limit) in enumerate(self.arguments) if not limit and at != 3]
        results = ", ".join([q, *(types[at] for at in wrt)])
        named_results = "".join(f', {types[at]} {{nc.name = "grad.a{at}"}}' for at in wrt)
        captures = f"captures({', '.join(names[4:])})" if names[4:] else ""
        yielded = f"{self.score}, {self.gate} : {S}, {S}" if self.gate else f"{self.score} : {S}"
        region = "\n".join(self.region)
        return f"""func.func private @{name}_loss({plain}) -> ({S}, {q}) {{
  %out, %lse = nc.attention %a0, %a1, %a2 {captures} {self.settings} reads {self.reads}
      : ({", ".join(types[:3] + types[4:])}) -> ({q}, {lse}) score {{
  ^bb0(%dot: {S}, %head: {I}, %query: {I}, %key: {I}{"".join(self.parameters)}):
{region}
    nc.yield {yielded}
  }}
  %weighed = nc.mul %out, %a3 : {q}
  %loss = nc.reduce sum %weighed axes [0, 1, 2, 3] : {q} -> {S}
  %logs = nc.reduce sum %lse axes [0, 1, 2] : {lse} -> {S}
  %both = nc.add %loss, %logs : {S}
  return {"%both" if self.uses_lse else "%loss"}, %out : {S}, {q}
}}
func.func @{name}({named}) -> ({q} {{nc.name = "out"}}{named_results}) {{
  %all:{len(wrt) + 2} = nc.grad @{name}_loss({", ".join(names)}) wrt {wrt}
      : ({", ".join(types)}) -> ({S}, {results})
  return {", ".join(f"%all#{at + 1}" for at in range(len(wrt) + 1))} : {results}
}}"""


for number, text in enumerate(sys.argv[1:]):
    print(Case(text).entry(f"case{number}"))
