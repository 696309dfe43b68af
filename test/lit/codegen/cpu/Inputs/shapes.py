"""Prints a module of matmuls or attentions whose sizes lie around the schedules' blocks."""

import itertools
import sys


def tensor(*shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def operand(name, rows, columns, flipped, batch=()):
    """An argument, and the ops that make the [rows, columns] operand of it."""
    result = tensor(*batch, rows, columns)
    stored = tensor(*batch, columns, rows) if flipped else result
    view = "transpose" if flipped else "reshape"
    order = f"order {[0, 2, 1] if batch else [1, 0]}" if flipped else ""
    op = f"%{name} = nc.{view} %{name}0 {order} : {stored} -> {result}"
    return f"%{name}0: {stored}", op


def matmul(number, m, k, n, flip_a, flip_b, fused, reads):
    (a, view_a), (b, view_b) = operand("a", m, k, flip_a), operand("b", k, n, flip_b)
    out = tensor(m, n)
    print(f"""func.func @matmul{number}({a}, {b}, %c: {out}) -> {out} {{
  {view_a}
  {view_b}
  %square = nc.mul %a, %a : {tensor(m, k)}
  %p = nc.matmul %{"square" if fused else "a"}, %b {reads} : {tensor(m, k)}, {tensor(k, n)} -> {out}
  %sum = nc.add %p, %c : {out}
  return %{"sum" if fused else "p"} : {out}
}}""")


def gram(number, n, k, flipped, reads):
    (x, view), out = operand("x", n, k, flipped), tensor(n, n)
    print(f"""func.func @gram{number}({x}, %c: {out}) -> {out} {{
  {view}
  %t = nc.transpose %x order [1, 0] : {tensor(n, k)} -> {tensor(k, n)}
  %g = nc.matmul %x, %t {reads} : {tensor(n, k)}, {tensor(k, n)} -> {out}
  %s = nc.matmul %g, %g : {out}, {out} -> {out}
  %sum = nc.add %s, %c : {out}
  return %sum : {out}
}}""")


def matmuls(reads):
    sizes = [(1, 1, 1), (7, 33, 17), (50, 1101, 70), (97, 64, 528), (13, 1024, 64), (1540, 9, 16)]
    sizes += [(46, 403, 72)]
    cases = itertools.product(sizes, [False, True], [False, True])
    for number, (size, flip_a, flip_b) in enumerate(cases):
        matmul(number, *size, flip_a, flip_b, (number + number // 4) % 2, reads)
    gram(0, 200, 531, False, reads)
    gram(1, 256, 40, True, reads)
    gram(2, 77, 5, True, reads)
    gram(3, 273, 33, False, reads)


def sparse_matmul(number, batch, m, k, n, flip_a, flip_b, side, reads):
    (a, view_a), (b, view_b) = (
        operand("a", m, k, flip_a, batch),
        operand("b", k, n, flip_b, batch),
    )
    lhs, rhs, out = tensor(*batch, m, k), tensor(*batch, k, n), tensor(*batch, m, n)
    name, shape, operands = ("a", lhs, "%relu, %b") if side == "lhs" else ("b", rhs, "%a, %relu")
    print(f"""func.func @sparse{number}({a}, {b}, %c: {out}) -> {out} {{
  {view_a}
  {view_b}
  %zero = nc.constant dense<0.0> : {shape}
  %relu = nc.max %{name}, %zero : {shape}
  %p = nc.matmul {operands} {reads} sparse {side} : {lhs}, {rhs} -> {out}
  %sum = nc.add %p, %c : {out}
  return %sum : {out}
}}""")


def sparse_matmuls(reads):
    sizes = [(1, 1, 1), (17, 65, 9), (50, 191, 201), (33, 64, 1030), (1030, 33, 96), (64, 128, 128)]
    cases = itertools.product(sizes, ["lhs", "rhs"], [False, True])
    for number, (size, side, flip) in enumerate(cases):
        batch = [3] if number % 3 == 1 else []
        sparse_matmul(number, batch, *size, flip, flip != (number % 8 < 4), side, reads)


def attentions(reads):
    masks = [
        "causal",
        "causal window 50 leading 3",
        "",
        "causal window 7",
        "causal norm rms eps 1.0e-6",
    ]
    sizes = [(1, 16), (31, 6), (32, 32), (33, 40), (47, 64), (49, 80), (97, 2), (257, 18)]
    sizes += [(2, 2), (50, 32), (130, 6), (260, 80), (94, 20)]
    cases = [(2, 2, *size, mask) for size, mask in zip(sizes, itertools.cycle(masks))]
    # Blocks that the mask leaves whole, and scores so small that one polynomial gives their weights.
    cases += [(1, 2, 301, 4, "causal window 161 leading 2 norm l2 eps 1.0e-6 dot_bound 1.0")] * 2
    cases += [(1, 1, 290, 4, "causal window 128"), (1, 1, 1030, 2, "causal")]
    for number, (batch, heads, time, width, mask) in enumerate(cases):
        q, k = tensor(batch, time, heads, width), tensor(batch, time, 1, width)
        lse = tensor(batch, heads, time)
        arguments = f"%q: {q}, %k: {k}, %v: {k}, %w: {q}"
        print(f"""func.func private @loss{number}({arguments}) -> (tensor<f32>, {q}) {{
  %out, %lse = nc.attention %q, %k, %v {mask} {reads} : ({q}, {k}, {k}) -> ({q}, {lse}) score {{
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    %scale = nc.constant dense<0.25> : tensor<f32>
    %scaled = nc.mul %dot, %scale : tensor<f32>
    %capped = nc.tanh %scaled : tensor<f32>
    nc.yield %{"capped" if number % 2 else "scaled"} : tensor<f32>
  }}
  %terms = nc.mul %out, %w : {q}
  %sum = nc.reduce sum %terms axes [0, 1, 2, 3] : {q} -> tensor<f32>
  return %sum, %out : tensor<f32>, {q}
}}
func.func @attention{number}({arguments}) -> ({q}, {q}, {k}, {k}) {{
  %r:5 = nc.grad @loss{number}(%q, %k, %v, %w) wrt [0, 1, 2]
      : ({q}, {k}, {k}, {q}) -> (tensor<f32>, {q}, {q}, {k}, {k})
  return %r#1, %r#2, %r#3, %r#4 : {q}, {q}, {k}, {k}
}}""")


KINDS = {"matmul": matmuls, "sparse": sparse_matmuls, "attention": attentions}
KINDS[sys.argv[1]](" ".join(sys.argv[2:]))
