#!/usr/bin/env python3
"""FP8 worked out from its definition, to hold each target to.

recipe.py rounding STEM                  writes STEM.mlir, STEM.in and STEM.expected
recipe.py layer STEM ROWS INPUTS OUTPUTS   the same for a linear layer and its gradients
recipe.py compare STEM TOLERANCE         compares STEM.out; the tolerance is a share of the largest
"""

import bisect
import json
import math
import operator
import random
import struct
import sys
from pathlib import Path


def numbers(mantissa, bias, count):
    """All finite numbers of a format that are not negative, in the order of their bits."""
    fields = (divmod(bits, 1 << mantissa) for bits in range(count))
    return [(bool(e) + m / 2**mantissa) * 2.0 ** (max(e, 1) - bias) for e, m in fields]


E4M3, E5M2 = numbers(3, 7, 127), numbers(2, 15, 124)


def fp8(x, table):
    if math.isnan(x):
        return x
    size = min(abs(x), table[-1])
    above = max(bisect.bisect_left(table, size), 1)
    nearest = min(above - 1, above, key=lambda bits: (abs(table[bits] - size), bits % 2))
    return math.copysign(table[nearest], x)


def f32(x):
    return struct.unpack("f", struct.pack("f", x))[0]


def bf16(x):
    mantissa, exponent = math.frexp(x)
    return math.ldexp(round(mantissa * 256), exponent - 8)


def save(path, tensors):
    header, data = {}, b""
    for name, rows in tensors.items():
        part = b"".join(struct.pack(f"{len(row)}f", *row) for row in rows)
        offsets = [len(data), len(data) + len(part)]
        header[name] = {"dtype": "F32", "shape": [len(rows), len(rows[0])], "data_offsets": offsets}
        data += part
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def load(path):
    data = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: memoryview(data[start:][slice(*own["data_offsets"])]).cast("f")
        for name, own in header.items()
    }


def rounding():
    sizes = [0.0, 1e-30, 1e30, math.inf]
    for table in (E4M3, E5M2):
        for low, high in zip(table, [*table[1:], 2 * table[-1] - table[-2]]):
            tie = (low + high) / 2
            sizes += [low, tie, f32(tie * (1 - 2**-23)), f32(tie * (1 + 2**-23))]
    x = [*sizes, *(-size for size in sizes), *[math.nan] * 4]
    wide = f"tensor<1x{len(x)}xf32>"
    module = f'func.func @main(%x: {wide} {{nc.name = "x"}}) -> ({wide}, {wide}) {{\n'
    for name, element in (("a", "f8E4M3FN"), ("b", "f8E5M2")):
        narrow = wide.replace("f32", element)
        module += f"  %{name}8 = nc.convert %x : {wide} -> {narrow}\n"
        module += f"  %{name} = nc.convert %{name}8 : {narrow} -> {wide}\n"
    module += f"  return %a, %b : {wide}, {wide}\n}}\n"
    return module, {"x": [x]}, [[[fp8(value, table) for value in x]] for table in (E4M3, E5M2)]


def quantize(matrix, table):
    scale = bf16(f32(table[-1] / max(1e-12, *(abs(value) for row in matrix for value in row))))
    return [[fp8(f32(value * scale), table) / scale for value in row] for row in matrix]


def times(a, columns):
    return [[sum(map(operator.mul, row, column)) for column in columns] for row in a]


def layer(rows, inputs, outputs):
    def draw(height, width, size):
        # Sizes vary enough for some elements to be subnormal.
        return [[f32(size * random.gauss(0, 1) ** 3) for _ in range(width)] for _ in range(height)]

    def flip(matrix):
        return list(zip(*matrix))

    random.seed(rows)
    given = {
        "x": draw(rows, inputs, 3),
        "w": draw(outputs, inputs, 0.02),
        "g": draw(rows, outputs, 1e-4),
    }
    x = quantize([list(map(bf16, row)) for row in given["x"]], E4M3)
    w = quantize(given["w"], E4M3)
    g = quantize([list(map(bf16, row)) for row in given["g"]], E5M2)
    module = f"""!x = tensor<{rows}x{inputs}xf32>
!w = tensor<{outputs}x{inputs}xf32>
!t = tensor<{inputs}x{outputs}xf32>
!y = tensor<{rows}x{outputs}xf32>
func.func private @loss(%x: !x, %w: !w, %g: !y) -> (tensor<f32>, !y) {{
  %t = nc.transpose %w order [1, 0] : !w -> !t
  %y = nc.matmul %x, %t : !x, !t -> !y
  %weighed = nc.mul %y, %g : !y
  %loss = nc.reduce sum %weighed axes [0, 1] : !y -> tensor<f32>
  return %loss, %y : tensor<f32>, !y
}}
func.func @main(%x: !x {{nc.name = "x"}}, %w: !w {{nc.name = "w", nc.role = "parameter"}},
                %g: !y {{nc.name = "g"}}) -> (!y, !x, !w) {{
  %all:4 = nc.grad @loss(%x, %w, %g) wrt [0, 1] : (!x, !w, !y) -> (tensor<f32>, !y, !x, !w)
  return %all#1, %all#2, %all#3 : !y, !x, !w
}}
"""
    return module, given, [times(x, w), times(g, flip(w)), times(flip(g), flip(x))]


def compare(stem, tolerance):
    actual = load(stem + ".out")
    for name, expected in load(stem + ".expected").items():
        limit = tolerance * max(abs(value) for value in expected if not math.isnan(value))
        for index, (a, b) in enumerate(zip(actual[name], expected, strict=True)):
            if not (abs(a - b) <= limit or (math.isnan(a) and math.isnan(b))):
                sys.exit(f"{name}[{index}] is {a}, not {b}")


command, stem, *rest = sys.argv[1:]
if command == "compare":
    compare(stem, float(rest[0]))
else:
    text, arguments, results = {"rounding": rounding, "layer": layer}[command](*map(int, rest))
    Path(stem + ".mlir").write_text(text)
    save(stem + ".in", arguments)
    save(stem + ".expected", {f"result{index}": rows for index, rows in enumerate(results)})
