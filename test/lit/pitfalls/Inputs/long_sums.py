"""Sums 0.1 along every kind of axis: long_sums.py FOLDER LENGTH [FLAG...].

Equal terms are the worst case, since their rounding errors all lean one way. NumPy's pairwise sum
of them is off by up to 4e-7.
"""

import json
import math
import struct
import subprocess
import sys
from array import array
from pathlib import Path

folder, long, flags = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
CASES = [
    ([long], [0], False),
    ([long], [0], True),
    ([3, long], [1], False),
    ([long, 3], [0], False),
    ([long, 3], [0, 1], False),
    ([long, 3], [0, 1], True),
    ([2, long, 3], [1], False),
    ([long // 100, 3, 101], [0, 2], False),
    ([3, long // 5, 5], [1, 2], False),
    ([long // 256, 256], [0, 1], False),
]
TERM = struct.unpack("f", struct.pack("f", 0.1))[0]


def tensor(shape):
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


folder.mkdir(exist_ok=True)
for shape, axes, batched in CASES:
    result = tensor([size for axis, size in enumerate(shape) if axis not in axes])
    marks = "nc.default = 0.1" + (", nc.batch_axis = 0" if batched else "")
    (folder / "sum.mlir").write_text(f"""
        func.func @f(%x: {tensor(shape)} {{{marks}}}) -> {result} {{
          %sum = nc.reduce sum %x axes {axes} : {tensor(shape)} -> {result}
          return %sum : {result}
        }}""")
    command = ["ncc", "run", folder / "sum.mlir", "--entry", "f", "-o", folder / "out", *flags]
    subprocess.run(command, check=True)
    raw = (folder / "out").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    begin, end = json.loads(raw[8:start])["result0"]["data_offsets"]
    right = TERM * math.prod(shape[axis] for axis in axes)
    error = max(abs(got / right - 1) for got in array("f", raw[start + begin : start + end]))
    assert error < 6e-7, (shape, axes, batched, error)
