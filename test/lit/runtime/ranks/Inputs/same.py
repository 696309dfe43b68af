#!/usr/bin/env python3
"""same.py A B [TOLERANCE]: whether two safetensors files hold nearly the same tensors."""

import json
import math
import sys
from array import array
from pathlib import Path


def read(path):
    raw = Path(path).read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    codes = {"F32": "f", "I32": "i", "BOOL": "b"}
    return {
        name: (info["shape"], array(codes[info["dtype"]], raw[start + begin : start + end]))
        for name, info in json.loads(raw[8:start]).items()
        if name != "__metadata__"
        for begin, end in [info["data_offsets"]]
    }


def main():
    a, b = read(sys.argv[1]), read(sys.argv[2])
    tolerance = float(sys.argv[3]) if len(sys.argv) > 3 else 1e-5
    assert a and a.keys() == b.keys(), (list(a), list(b))
    for name, (shape, values) in a.items():
        assert shape == b[name][0], name
        error, size = math.dist(values, b[name][1]), math.hypot(*values)
        assert error <= tolerance * size, f"{name} is off by {error} in {size}"


main()
