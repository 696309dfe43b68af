"""Runs each elementary function over the whole range of f32, and compares it with libm in f64.

sweep.py FOLDER [--constants] [--count N] COMMAND...

COMMAND is `ncc run` with its flags. With --constants, the inputs stand in the model.
"""

import argparse
import ctypes
import ctypes.util
import json
import math
import random
import struct
import subprocess
import sys
from array import array
from pathlib import Path

LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
INF, NAN, TINY = math.inf, math.nan, 2.0**-149


def libm(name, operands=1):
    function = getattr(LIBM, name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * operands
    return function


def f32(x):
    return ctypes.c_float(x).value


def from_bits(bits):
    return struct.unpack("f", struct.pack("I", bits))[0]


def bits_of(x):
    return struct.unpack("I", struct.pack("f", x))[0]


exp, sqrt, power = libm("exp"), libm("sqrt"), libm("pow", 2)

# The exact function, and the largest error in units of the last place.
UNARY = {
    "exp": (exp, 2),
    "log": (libm("log"), 2),
    "tanh": (libm("tanh"), 4),
    "sigmoid": (lambda x: 1 / (1 + exp(-x)), 3),
    "erf": (libm("erf"), 3),
    "sqrt": (sqrt, 0.5),
    "rsqrt": (lambda x: power(sqrt(x), -1), 2),
    "sin": (libm("sin"), 2.5),
    "cos": (libm("cos"), 2.5),
    "floor": (libm("floor"), 0),
    "round": (libm("nearbyint"), 0),
    "abs": (abs, 0),
    "neg": (lambda x: -x, 0),
}
BINARY = {
    "pow": (power, 0.52),
    "max": (lambda x, y: NAN if math.isnan(x) or math.isnan(y) else max(x, y), 0),
    "min": (lambda x, y: NAN if math.isnan(x) or math.isnan(y) else min(x, y), 0),
}


def to_bf16(x):
    if not math.isfinite(x):
        return x
    step = 2.0 ** max(math.frexp(x)[1] - 8, -133)
    return math.copysign(f32(round(x / step) * step), x)


# From f32 to another type and back.
CONVERTS = {
    "i32": lambda x: 0.0 if math.isnan(x) else f32(int(min(max(x, -(2**31)), 2**31 - 1))),
    "i1": lambda x: float(x != 0),
    "bf16": to_bf16,
}

EDGES = [0, TINY, 1e-40, 2.0**-126, 0.5, 1, 1.5, 2, 3, 2**23 + 1, 2**24, 2**31, 3.4028235e38, INF]
EDGES = [f32(sign * x) for x in EDGES for sign in (1.0, -1.0)] + [NAN]
# Where an exponential ends, and the angles that lie nearest to a multiple of pi / 2.
HARD = [88.72283, 88.72284, 87.2, 87.4, 86.7, 100, 103.9, 104, 1e16, 252.89820861816406]
HARD += [float.fromhex(x) for x in ("0x1.f37c8ap+95", "0x1.47d0fep+34", "0x1.628d4cp+40")]


def draw(rng, count):
    xs = EDGES + [f32(sign * x) for x in HARD for sign in (1, -1)]
    xs += [from_bits(rng.getrandbits(32)) for _ in range(count)]
    xs += [f32(rng.uniform(-reach, reach)) for reach in (1, 5, 110) for _ in range(count // 4)]
    xs += [f32(rng.getrandbits(rng.randint(1, 24)) * TINY) for _ in range(count // 16)]
    return xs + [f32(rng.getrandbits(rng.randint(2, 28)) * math.pi / 2) for _ in range(count // 8)]


def draw_pairs(rng, count):
    pairs = [(x, y) for x in EDGES for y in EDGES]
    # Powers that f32 holds, which an error below one unit leaves exact.
    pairs += [(2, n) for n in range(-151, 130)] + [(n * n, 0.5) for n in range(2, 60)]
    pairs += [(x, n) for x in (3, -3, 5, 10, -0.5, 1.5) for n in range(17)]
    for _ in range(count):
        x = rng.choice([from_bits(rng.getrandbits(31)), f32(1 + rng.gauss(0, 0.2) ** 3)])
        if 0 < x < INF and x != 1:
            pairs.append((x, f32(rng.uniform(-152, 130) / math.log2(x))))
    return [(float(x), float(y)) for x, y in pairs]


def error(got, exact):
    """In units of the last place. What is NaN, infinite or zero must be just that."""
    if math.isnan(exact) or math.isnan(got):
        return 0 if math.isnan(exact) and math.isnan(got) else INF
    if exact == 0 or math.isinf(f32(exact)):
        return 0 if bits_of(got) == bits_of(f32(exact)) else INF
    if math.copysign(1, got) != math.copysign(1, exact):
        return INF
    return abs(got - exact) / 2.0 ** max(math.frexp(exact)[1] - 24, -149)


def write_model(path, inputs, constants):
    types = {name: f"tensor<{len(values)}xf32>" for name, values in inputs.items()}
    arguments, lines, results = [], [], {}
    for name, values in inputs.items():
        if constants:
            numbers = ", ".join(f"0x{bits_of(x):08X}" for x in values)
            lines.append(f"%{name} = nc.constant dense<[{numbers}]> : {types[name]}")
        else:
            arguments.append(f'%{name}: {types[name]} {{nc.name = "{name}"}}')
    for ops, operands, kind in (UNARY, "%x", types["x"]), (BINARY, "%a, %b", types["a"]):
        lines += [f"%{op} = nc.{op} {operands} : {kind}" for op in ops]
        results |= dict.fromkeys(ops, kind)
    for element in CONVERTS:
        wide, other = types["x"], types["x"].replace("f32", element)
        lines.append(f"%as_{element} = nc.convert %x : {wide} -> {other}")
        lines.append(f"%{element} = nc.convert %as_{element} : {other} -> {wide}")
        results[element] = wide
    lines.append(f"return {', '.join('%' + op for op in results)} : {', '.join(results.values())}")
    named = ", ".join(f'{kind} {{nc.name = "{op}"}}' for op, kind in results.items())
    path.write_text(
        f"func.func @f({', '.join(arguments)}) -> ({named}) {{\n" + "\n".join(lines) + "}"
    )


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        offsets = [len(data), len(data) + 4 * len(values)]
        header[name] = {"dtype": "F32", "shape": [len(values)], "data_offsets": offsets}
        data += array("f", values).tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def read_tensors(path):
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    return {
        name: array("f", raw[start:][slice(*at["data_offsets"])]) for name, at in header.items()
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--constants", action="store_true")
    parser.add_argument("--count", type=int, default=8000)
    parser.add_argument("folder", type=Path)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    rng = random.Random(1)
    xs, pairs = draw(rng, options.count), draw_pairs(rng, options.count)
    inputs = {"x": xs, "a": [x for x, _ in pairs], "b": [y for _, y in pairs]}
    options.folder.mkdir(parents=True, exist_ok=True)
    model, given, taken = (options.folder / name for name in ("f.mlir", "in", "out"))
    write_model(model, inputs, options.constants)
    write_tensors(given, inputs)
    files = ["-o", taken] if options.constants else ["-i", given, "-o", taken]
    command = [*options.command, model, "--entry", "f", *files]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    results = read_tensors(taken)

    failed = False
    for op, (exact, most) in (UNARY | BINARY | {k: (f, 0) for k, f in CONVERTS.items()}).items():
        cases = zip(pairs if op in BINARY else zip(xs), results[op], strict=True)
        if op in ("max", "min"):
            # These compare, and a CPU takes zeros and denormals for equal.
            cases = [(x, got) for x, got in cases if not any(abs(v) < 2.0**-126 for v in x)]
        worst, x, got = max((error(got, exact(*x)), x, got) for x, got in cases)
        failed |= worst > most
        verdict = "ok" if worst <= most else "WRONG"
        print(f"{verdict} {op}: {worst:.3g} ulp at {x}: {got} for {exact(*x)}")
    sys.exit(failed)


main()
