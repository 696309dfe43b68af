"""Runs attention and its gradient on large scores and finite masks, against a plain softmax.

large_scores.py FOLDER f32|bf16 [FLAGS OF NCC...]

Inputs are small integers times powers of two, so dot products are exact in either precision, and
large scores often tie.
"""

import json
import math
import random
import runpy
import subprocess
import sys
from array import array
from pathlib import Path

folder, reads, flags = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
TIME, HEADS, WIDTH, PADDING = 70, 4, 4, 51
LOWS = [-1e4, -1e9, -1e30, -3.4028234663852886e38]


def f32(x):
    return array("f", [x])[0]


def constant(name, number, kind):
    return f"%{name} = nc.constant dense<{number:.9e}> : {kind}\n"


def masking(how, kind):
    """Makes %score of %scaled, %seen and %low."""
    if how == "select":
        return f"%score = nc.select %seen, %scaled, %low : {kind}\n"
    return f"""{constant("zero", 0, kind)}%bias = nc.select %seen, %zero, %low : {kind}
    %score = nc.add %scaled, %bias : {kind}\n"""


def masked(how, score, low):
    return f32(low) if how == "select" else f32(score + f32(low))


def as_op(region):
    return f"""%y, %lse = nc.attention %q, %k, %v causal reads {reads}
      : (!x, !x, !x) -> (!x, tensor<1x{HEADS}x{TIME}xf32>) score {{
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    {region}
    nc.yield %score : !s
  }}"""


def scaled():
    region = constant("scale", 0.3, "!s") + "%score = nc.mul %dot, %scale : !s"
    return as_op(region), 0.3, lambda s, h, i, j: s if j <= i else -math.inf


def padded(how):
    """Each head has a mask of its own, which hides the first rows wholly."""
    region = constant("scale", 0.25, "!s") + "%scaled = nc.mul %dot, %scale : !s\n"
    region += constant("low0", LOWS[0], "!s")
    for h in range(1, HEADS):
        name = "low" if h + 1 == HEADS else f"low{h}"
        region += f"""{constant(f"own{h}", LOWS[h], "!s")}%h{h} = nc.constant dense<{h}> : !i
    %is{h} = nc.compare eq %head, %h{h} : !i
    %{name} = nc.select %is{h}, %own{h}, %low{h - 1} : !s\n"""
    region += f"""%first = nc.constant dense<{PADDING}> : !i
    %seen = nc.compare ge %key, %first : !i\n{masking(how, "!s")}"""

    def score(s, h, i, j):
        return -math.inf if j > i else s if j >= PADDING else masked(how, s, LOWS[h])

    return as_op(region), 0.25, score


def in_window(i, j):
    return j <= i and (i - j < 7 or j < 3)


def spelt_out(how, low):
    """A causal window with leading keys in primitives, which the largest scores outweigh."""
    body = f"""%qs = nc.transpose %q order [0, 2, 1, 3] : !x -> !heads
  %ks = nc.transpose %k order [0, 2, 3, 1] : !x -> !flipped
  %vs = nc.transpose %v order [0, 2, 1, 3] : !x -> !heads
  %scaled = nc.matmul %qs, %ks reads {reads} : !heads, !flipped -> !scores
  %query = nc.iota axis 2 : !places
  %key = nc.iota axis 3 : !places
  %window = nc.constant dense<7> : !places
  %leading = nc.constant dense<3> : !places
  %distance = nc.sub %query, %key : !places
  %past = nc.compare le %key, %query : !places
  %near = nc.compare lt %distance, %window : !places
  %early = nc.compare lt %key, %leading : !places
  %kept = nc.or %near, %early : tensor<1x{HEADS}x{TIME}x{TIME}xi1>
  %seen = nc.and %past, %kept : tensor<1x{HEADS}x{TIME}x{TIME}xi1>
  {constant("low", low, "!scores")}{masking(how, "!scores")}
  %weights = nc.softmax %score : !scores
  %mixed = nc.matmul %weights, %vs reads {reads} : !scores, !heads -> !heads
  %y = nc.transpose %mixed order [0, 2, 1, 3] : !heads -> !x"""
    return body, 1, lambda s, h, i, j: s if in_window(i, j) else masked(how, s, low)


CASES = [
    scaled(),
    padded("select"),
    padded("add"),
    spelt_out("select", -1e9),
    spelt_out("add", -1e30),
]


def module():
    text = f"""!s = tensor<f32>\n!i = tensor<i32>\n!x = tensor<1x{TIME}x{HEADS}x{WIDTH}xf32>
!heads = tensor<1x{HEADS}x{TIME}x{WIDTH}xf32>\n!flipped = tensor<1x{HEADS}x{WIDTH}x{TIME}xf32>
!scores = tensor<1x{HEADS}x{TIME}x{TIME}xf32>\n!places = tensor<1x{HEADS}x{TIME}x{TIME}xi32>\n"""
    calls, values, results = "", [], []
    for n, (body, _, _) in enumerate(CASES):
        text += f"""func.func private @case{n}(%q: !x, %k: !x, %v: !x, %g: !x) -> (!s, !x) {{
  {body}
  %weighed = nc.mul %y, %g : !x
  %sum = nc.reduce sum %weighed axes [0, 1, 2, 3] : !x -> !s
  return %sum, %y : !s, !x\n}}\n"""
        calls += f"""%r{n}:5 = nc.grad @case{n}(%q, %k, %v, %g) wrt [0, 1, 2]
      : (!x, !x, !x, !x) -> (!s, !x, !x, !x, !x)\n"""
        for place, name in enumerate(["y", "dq", "dk", "dv"], 1):
            values.append(f"%r{n}#{place}")
            results.append(f'!x {{nc.name = "{name}{n}"}}')
    arguments = ", ".join(f'%{name}: !x {{nc.name = "{name}"}}' for name in "qkvg")
    return f"""{text}func.func @f({arguments}) -> ({", ".join(results)}) {{
  {calls}return {", ".join(values)} : {", ".join(["!x"] * len(values))}\n}}\n"""


def dot(a, b):
    return sum(x * y for x, y in zip(a, b))


def reference(scale, score, q, k, v, g, passes):
    """Each element of each result, and the size of the terms that it sums."""
    results = {name: [[0, 0] for _ in range(len(q) * WIDTH)] for name in ("y", "dq", "dk", "dv")}

    def add(name, row, factor, size, vector):
        for place, x in enumerate(vector, row * WIDTH):
            results[name][place][0] += factor * x
            results[name][place][1] += abs(size * x)

    for row in range(len(q)):
        i, h = divmod(row, HEADS)
        keys = range(h, len(k), HEADS)
        scores = [score(f32(dot(q[row], k[key]) * scale), h, i, key // HEADS) for key in keys]
        peak = max(scores)
        powers = [math.exp(s - peak) for s in scores]
        weights = [power / sum(powers) for power in powers]
        dweights = [dot(g[row], v[key]) for key in keys]
        mean = dot(weights, dweights)
        spread = dot(weights, [dot(map(abs, g[row]), map(abs, v[key])) for key in keys])
        # One key with all of a large score's weight leaves no noise for a large q to multiply.
        if abs(peak) > 100 and sum(weight > 0 for weight in weights) == 1:
            spread = 0
        for key, weight, dweight in zip(keys, weights, dweights):
            add("y", row, weight, weight, v[key])
            add("dv", key, weight, weight, g[row])
            if weight and passes(i, key // HEADS):
                dscore = weight * (dweight - mean) * scale
                size = abs(dscore) + weight * spread * scale
                add("dq", row, dscore, size, k[key])
                add("dk", key, dscore, size, q[row])
    return results


def main():
    rng = random.Random(1)

    def rows(low, high, factors):
        return [
            [rng.randint(low, high) * factors[time % len(factors)] for _ in range(WIDTH)]
            for time in range(TIME)
            for _ in range(HEADS)
        ]

    sizes = [0.25, 2.0**10, -(2.0**10), 0.5, 2.0**33, -(2.0**33), 2.0**100, -(2.0**100), 0.125]
    # The last blocks of queries are too small to outweigh a mask.
    sizes = (sizes * 4)[:32] + [0.25, 2.0**10, -(2.0**10), 0.5] * 10
    inputs = {"q": rows(0, 2, sizes), "k": rows(1, 3, [1]), "v": rows(-9, 9, [1 / 8])}
    inputs["g"] = rows(-9, 9, [1 / 4])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "f.mlir").write_text(module())
    runpy.run_path(str(Path(__file__).parents[3] / "tensors"))["write"](
        folder / "in",
        [
            f"{name}=f32:1x{TIME}x{HEADS}x{WIDTH}:" + ",".join(str(x) for row in all for x in row)
            for name, all in inputs.items()
        ],
    )
    files = [folder / "f.mlir", "-i", folder / "in", "-o", folder / "out"]
    subprocess.run(["ncc", "run", *files, "--entry", "f", *flags], check=True)
    raw = (folder / "out").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])

    # Where a select puts a constant, no gradient reaches the dot product.
    passes = {1: lambda i, j: j >= PADDING, 3: in_window}
    tolerance = {"f32": 1e-5, "bf16": 2e-2}[reads]
    wrong = []
    for n, (_, scale, score) in enumerate(CASES):
        results = reference(scale, score, *inputs.values(), passes.get(n, lambda i, j: True))
        for name, expected in results.items():
            begin, end = header[f"{name}{n}"]["data_offsets"]
            found = array("f", raw[start + begin : start + end])
            wrong += [
                f"{name}{n}[{place}] is {got}, not {right}"
                for place, (got, (right, size)) in enumerate(zip(found, expected, strict=True))
                if not abs(got - right) <= tolerance * size + 1e-30
            ][:2]
    sys.exit("\n".join(wrong) or None)


main()
