#!/usr/bin/env python3
"""Prints a module with one entry for each case.

kernels.py matmul 200x72x136:bf16:nt 3x33x17x9:f32:tn     [batch x] rows x depth x columns
kernels.py attention '1x150x150x4x2x64:bf16:softcap:causal window 40'
                                           batch x queries x keys x heads x key heads x width
"""

import sys


def tensor(*shape):
    return "tensor<" + "".join(f"{size}x" for size in shape) + "f32>"


def matmul(name, case):
    sizes, reads, order = case.split(":")
    *batch, rows, depth, columns = map(int, sizes.split("x"))
    flip = [*range(len(batch)), len(batch) + 1, len(batch)]
    arguments, body = [], ""
    for operand, shape, letter in zip("ab", [(rows, depth), (depth, columns)], order):
        used = tensor(*batch, *shape)
        if letter == "n":
            arguments.append(f"%{operand}: {used}")
            continue
        stored = tensor(*batch, *reversed(shape))
        arguments.append(f"%{operand}t: {stored}")
        body += f"  %{operand} = nc.transpose %{operand}t order {flip} : {stored} -> {used}\n"
    result = tensor(*batch, rows, columns)
    return f"""func.func @{name}({", ".join(arguments)}, %c: {result}) -> {result} {{
{body}  %product = nc.matmul %a, %b reads {reads}
      : {tensor(*batch, rows, depth)}, {tensor(*batch, depth, columns)} -> {result}
  %sum = nc.add %product, %c : {result}
  return %sum : {result}
}}"""


SCORES = {
    "scaled": "%score = nc.mul %dot, %scale : !s",
    "softcap": """%scaled = nc.mul %dot, %scale : !s
    %bent = nc.tanh %scaled : !s
    %cap = nc.constant dense<3.0> : !s
    %score = nc.mul %bent, %cap : !s""",
    "biased": """%scaled = nc.mul %dot, %scale : !s
    %back = nc.sub %key, %query : !i
    %times = nc.mul %back, %head : !i
    %real = nc.convert %times : !i -> !s
    %slope = nc.constant dense<0.01> : !s
    %bias = nc.mul %real, %slope : !s
    %score = nc.add %scaled, %bias : !s""",
}


def attention(name, case):
    sizes, reads, score, mask = case.split(":")
    batch, queries, keys, heads, key_heads, width = map(int, sizes.split("x"))
    q, k = tensor(batch, queries, heads, width), tensor(batch, keys, key_heads, width)
    lse = tensor(batch, heads, queries)
    arguments = f"%q: {q}, %k: {k}, %v: {k}, %dout: {q}"
    return f"""func.func private @{name}_loss({arguments}) -> (!s, {q}) {{
  %out, %lse = nc.attention %q, %k, %v {mask} reads {reads} : ({q}, {k}, {k}) -> ({q}, {lse}) score {{
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    %scale = nc.constant dense<{width**-0.5:.6f}> : !s
    {SCORES[score]}
    nc.yield %score : !s
  }}
  %weighed = nc.mul %out, %dout : {q}
  %loss = nc.reduce sum %weighed axes [0, 1, 2, 3] : {q} -> !s
  return %loss, %out : !s, {q}
}}
func.func @{name}({arguments}) -> ({q}, {q}, {k}, {k}) {{
  %all:5 = nc.grad @{name}_loss(%q, %k, %v, %dout) wrt [0, 1, 2]
      : ({q}, {k}, {k}, {q}) -> (!s, {q}, {q}, {k}, {k})
  return %all#1, %all#2, %all#3, %all#4 : {q}, {q}, {k}, {k}
}}"""


print("!s = tensor<f32>\n!i = tensor<i32>")
for number, text in enumerate(sys.argv[2:]):
    print({"matmul": matmul, "attention": attention}[sys.argv[1]](f"case{number}", text))
