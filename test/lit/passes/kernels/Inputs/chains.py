"""Compiles long chains of views: chains.py FOLDER [FLAG...].

Short ones are checked for their numbers, and long ones for code that is linear in the graph.
"""

import subprocess
import sys
from pathlib import Path

ROWS, COLUMNS = 4, 512
lines = []


def tensor(columns=COLUMNS, rows=ROWS):
    return f"tensor<{rows}x{columns}xf32>"


def emit(text):
    lines.append(f"  %v{len(lines)} = nc.{text}")
    return f"%v{len(lines) - 1}"


def add(a, b):
    return emit(f"add {a}, {b} : {tensor()}")


def tanh(x, type=None):
    return emit(f"tanh {x} : {type or tensor()}")


def part(x, start, length):
    return emit(f"slice {x} axis 1 from {start} : {tensor()} -> {tensor(length)}")


def pad(x, start, length):
    return emit(f"pad {x} axis 1 from {start} : {tensor(length)} -> {tensor()}")


def shift(x, by=1):
    return pad(part(x, 0, COLUMNS - by), by, COLUMNS - by)


def stencil(x, rounds):
    for _ in range(rounds):
        x = add(x, shift(x))
    return x, tensor()


def dilated(x, rounds):
    for i in range(rounds):
        x = tanh(add(x, shift(x, 1 << i % 5)))
    return x, tensor()


def rotated(x, rounds):
    for _ in range(rounds):
        parts = f"{part(x, 3, COLUMNS - 3)}, {part(x, 0, 3)}"
        types = f"{tensor(COLUMNS - 3)}, {tensor(3)}"
        x = tanh(add(x, emit(f"concat {parts} axis 1 : {types} -> {tensor()}")))
    return x, tensor()


def views(x, rounds):
    total = x
    for _ in range(rounds):
        x = shift(x)
        total = add(total, x)
    return total, tensor()


def pads(x, rounds):
    total = x
    for i in range(rounds):
        total = add(total, pad(tanh(part(x, i % COLUMNS, 1), tensor(1)), 7 * i % COLUMNS, 1))
    return total, tensor()


def centred(x, rounds):
    for _ in range(rounds):
        row = emit(f"reduce max {x} axes [1] : {tensor()} -> tensor<{ROWS}xf32>")
        spread = emit(f"broadcast {row} axes [0] : tensor<{ROWS}xf32> -> {tensor()}")
        x = tanh(emit(f"sub {spread}, {shift(x)} : {tensor()}"))
    return x, tensor()


def history(x, rounds, axis=1):
    steps = [part(x, 0, 8)]
    for _ in range(rounds):
        steps.append(tanh(steps[-1], tensor(8)))
    result = tensor(8 * rounds) if axis else tensor(8, ROWS * rounds)
    types = ", ".join([tensor(8)] * rounds)
    return emit(f"concat {', '.join(steps[1:])} axis {axis} : {types} -> {result}"), result


def stacked(x, rounds):
    return history(x, rounds, axis=0)


def appended(x, rounds):
    whole = step = part(x, 0, 8)
    for i in range(1, rounds):
        step = tanh(step, tensor(8))
        types = f"{tensor(8 * i)}, {tensor(8)} -> {tensor(8 * i + 8)}"
        whole = emit(f"concat {whole}, {step} axis 1 : {types}")
    return whole, tensor(8 * rounds)


def write(kind, rounds):
    lines.clear()
    value, type = kind("%x", rounds)
    path = Path(sys.argv[1]) / f"{kind.__name__}-{rounds}.mlir"
    head = f"func.func @f(%x: {tensor()}) -> {type} {{"
    path.write_text("\n".join([head, *lines, f"  return {value} : {type}", "}"]))
    return path


def ncc(*arguments):
    command = ["ncc", *arguments, *sys.argv[2:]]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


Path(sys.argv[1]).mkdir(exist_ok=True)
for kind in stencil, dilated, rotated, views, pads, centred, history, stacked, appended:
    ncc("check", write(kind, 20))
    instructions = ncc(write(kind, 300), "--emit", "llvm").count("\n")
    assert instructions < 40 * max(len(lines), 500), (kind.__name__, instructions)
