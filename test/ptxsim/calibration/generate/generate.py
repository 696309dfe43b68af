"""Writes the calibration set. Usage: generate.py OUT_DIR [CASE ...]"""

import sys
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gluon_kernels
import kernels
import numpy as np
from casefile import DTYPES, Case, Output, write_case
from numpy.random import Generator
from producers import Descriptor, Pointer, compile_cuda, compile_triton, pointer, scalar

BF16_ULP = 2.0**-7  # relative spacing at worst: twice the error of a correct rounding
SENTINEL = -768.0  # in the cells of an output that the kernel must leave alone


def f64(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def normal(rng: Generator, shape: tuple, dtype: str) -> np.ndarray:
    values = rng.standard_normal(shape).astype(DTYPES[dtype])
    if dtype == "F32":  # exact in tf32, so that the way a kernel narrows them does not matter
        values = (values.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)
    return values


def padded(matrix: np.ndarray, fill: float) -> np.ndarray:
    """`matrix` with 2 more rows and 16 more columns of `fill`."""
    out = np.full((matrix.shape[0] + 2, matrix.shape[1] + 16), fill, matrix.dtype)
    out[: matrix.shape[0], : matrix.shape[1]] = matrix
    return out


def softmax(rng: Generator) -> Case:
    rows, cols, scale = 7, 203, 0.75
    x = (4 * rng.standard_normal((rows, cols))).astype(np.float32)
    x[3] += 150  # overflows unless the row's maximum is subtracted
    e = np.exp(f64(x) * scale - (f64(x) * scale).max(1, keepdims=True))
    params = [
        pointer("x"),
        pointer("y"),
        scalar("cols", "s32", cols),
        scalar("scale", "f32", scale),
    ]
    kernel = compile_cuda(
        "simt_softmax.cu", "row_softmax", [rows, 1, 1], [96, 1, 1], 4 * cols, params
    )
    return Case(
        "y = softmax(x * scale) along each row",
        kernel,
        {"x": x},
        {"y": Output("F32", e / e.sum(1, keepdims=True), 1e-9, 5e-5)},
    )


def scatter_add(rng: Generator) -> Case:
    rows, cols, slots, scale = 93, 40, 11, 0.6875  # src * scale is exact in f32
    src = normal(rng, (rows, cols), "BF16")
    index = rng.integers(-1, slots, rows).astype(np.int32)
    table = normal(rng, (slots, cols), "F32")
    used = index >= 0
    expect = f64(table)
    np.add.at(expect, index[used], f64((f64(src[used]) * scale).astype(DTYPES["BF16"])))
    params = [
        *map(pointer, ["src", "index", "table", "count"]),
        scalar("rows", "s32", rows),
        scalar("cols", "s32", cols),
        scalar("scale", "f32", scale),
    ]
    grid = [ceil_div(cols, 16), ceil_div(rows, 4), 1]
    kernel = compile_cuda("simt_scatter_add.cu", "scatter_add", grid, [16, 4, 1], 0, params)
    return Case(
        "table[index[r]] += bf16(src[r] * scale), count[index[r]] += 1, for index[r] >= 0",
        kernel,
        {"src": src, "index": index, "table": table, "count": np.zeros(slots, np.int32)},
        {
            "table": Output("F32", expect, 1e-5, 0),
            "count": Output("I32", f64(np.bincount(index[used], minlength=slots)), 0, 0),
        },
    )


def matmul_data(
    rng: Generator,
    dtype: str,
    out_dtype: str,
    layout: str,
    shape: tuple,
    tile: tuple,
    b_dtype: str = "",
) -> tuple:
    """Returns a description, the initial buffers, the output and the grid of a matmul.

    Where the tiles overhang, the inputs are surrounded by NaN and the output by SENTINEL.
    """
    m, n, k = shape
    a, b = normal(rng, (m, k), dtype), normal(rng, (k, n), b_dtype or dtype)
    c = f64(a) @ f64(b)
    inputs = {"a": a.T if layout[0] == "t" else a, "b": b.T if layout[1] == "t" else b}
    if any(size % step for size, step in zip(shape, tile)):
        inputs = {name: padded(matrix, np.nan) for name, matrix in inputs.items()}
        c = padded(c, SENTINEL)
        inputs["c"] = np.full(c.shape, SENTINEL, DTYPES[out_dtype])
    # FP8 tensor cores are reported to keep only about 14 bits while they accumulate.
    atol = 0.25 if dtype.startswith("F8") else 1e-3
    output = Output(out_dtype, c, atol, BF16_ULP if out_dtype == "BF16" else 0)
    operands = " @ ".join(name + (".T" if t == "t" else "") for name, t in zip("ab", layout))
    description = f"c = {operands}; m, n, k = {m}, {n}, {k}; tile {'x'.join(map(str, tile))}"
    return description, inputs, output, [ceil_div(m, tile[0]), ceil_div(n, tile[1]), 1]


def matmul(
    rng: Generator,
    sm: int,
    dtype: str,
    layout: str,
    shape: tuple,
    tile: tuple,
    out_dtype: str = "F32",
    swizzle: int | None = None,
    b_dtype: str = "",
    **options: int,
) -> Case:
    """With `swizzle` (bytes) the Gluon kernel is used; otherwise Triton picks the layouts."""
    description, inputs, c, grid = matmul_data(rng, dtype, out_dtype, layout, shape, tile, b_dtype)
    args = {
        "a": Pointer("a", dtype),
        "b": Pointer("b", b_dtype or dtype),
        "c": Pointer("c", out_dtype),
        **dict(zip("mnk", shape)),
        "lda": inputs["a"].shape[1],
        "ldb": inputs["b"].shape[1],
        "ldc": c.expect.shape[1],
    }
    constants = {
        **dict(zip(["BM", "BN", "BK"], tile)),
        "A_TRANS": layout[0] == "t",
        "B_TRANS": layout[1] == "t",
    }
    fn = kernels.matmul
    if swizzle is not None:
        assert "c" not in inputs, "the Gluon kernel takes whole tiles only"
        fn = gluon_kernels.matmul_explicit
        constants.update(gluon_kernels.shared_layouts(tile, layout, swizzle))
    return Case(
        description, compile_triton(fn, sm, grid, args, constants, **options), inputs, {"c": c}
    )


def matmul_tma(rng: Generator, layout: str, shape: tuple, tile: tuple, out_dtype: str) -> Case:
    description, inputs, c, grid = matmul_data(rng, "BF16", out_dtype, layout, shape, tile)
    (m, n, k), (bm, bn, bk), b_trans = shape, tile, layout[1] == "t"
    b_shape, b_tile = ([n, k], [bn, bk]) if b_trans else ([k, n], [bk, bn])
    args = {
        "a": Descriptor("a", "BF16", [m, k], [inputs["a"].shape[1], 1], [bm, bk]),
        "b": Descriptor("b", "BF16", b_shape, [inputs["b"].shape[1], 1], b_tile),
        "c": Descriptor("c", out_dtype, [m, n], [c.expect.shape[1], 1], [bm, bn]),
        "k": k,
    }
    constants = {"BM": bm, "BN": bn, "BK": bk, "B_TRANS": b_trans}
    return Case(
        description, compile_triton(kernels.matmul_tma, 90, grid, args, constants), inputs, {"c": c}
    )


def attention(rng: Generator, sm: int) -> Case:
    heads, seq, d, bm, bn, scale = 2, 192, 64, 64, 32, 0.25
    inputs = {name: normal(rng, (heads, seq, d), "BF16") for name in "qkv"}
    q, k, v = map(f64, inputs.values())
    weight = np.tril(np.exp(q @ k.transpose(0, 2, 1) * scale))
    total = weight.sum(2)
    args = {
        **{name: Pointer(name, "BF16") for name in "qkvo"},
        "lse": Pointer("lse", "F32"),
        "seq": seq,
        "scale": scale,
    }
    kernel = compile_triton(
        kernels.attention, sm, [seq // bm, heads, 1], args, {"BM": bm, "BN": bn, "D": d}
    )
    # The kernel rounds the weights to bf16 before the second product, hence the atol of `o`.
    return Case(
        "o = causal softmax(q @ k.T * scale) @ v; lse = log of the softmax denominator",
        kernel,
        inputs,
        {
            "o": Output("BF16", weight @ v / total[..., None], 8e-3, BF16_ULP),
            "lse": Output("F32", np.log(total), 1e-4, 0),
        },
    )


def fp8_convert(rng: Generator, sm: int) -> Case:
    rows, cols = 8, 256
    codes = np.arange(256, dtype=np.uint8)
    inputs, outputs, ties = {}, {}, []
    formats = {"e4m3": ("F8_E4M3", 448), "e5m2": ("F8_E5M2", 57344)}
    for name, (dtype, _) in formats.items():
        finite = codes[np.isfinite(codes.view(DTYPES[dtype]).astype(np.float32))]
        inputs[f"from_{name}"] = np.resize(finite, (rows, cols)).view(DTYPES[dtype])
        outputs[f"wide_{name}"] = Output("F32", f64(inputs[f"from_{name}"]), 0, 0)
        values = np.unique(f64(finite.view(DTYPES[dtype])))
        ties.append(((values[1:] + values[:-1]) / 2).astype(np.float32))
    tie = np.concatenate(ties)
    edges = [tie, np.nextafter(tie, np.inf), np.nextafter(tie, -np.inf), [np.inf, -1e9, 465, -0.0]]
    x = (rng.standard_normal(rows * cols) * 30).astype(np.float32)
    x[: sum(map(len, edges))] = np.concatenate(edges)
    if sm == 89:  # there Triton first truncates to f16, which must lose nothing
        x = np.clip(x, -65504, 65504).astype(np.float16).astype(np.float32)
    inputs["x"] = rng.permutation(x).reshape(rows, cols)
    args = {"x": Pointer("x", "F32")}
    for name, (dtype, largest) in formats.items():
        rounded = np.clip(inputs["x"], -largest, largest).astype(DTYPES[dtype])
        outputs[f"to_{name}"] = Output("U8", f64(rounded.view(np.uint8)), 0, 0)
        for prefix, held in [("to", dtype), ("from", dtype), ("wide", "F32")]:
            args[f"{prefix}_{name}"] = Pointer(f"{prefix}_{name}", held)
    kernel = compile_triton(kernels.fp8_convert, sm, [2, 1, 1], args, {"N": rows * cols // 2})
    return Case(
        "to_F = the bits of x in the format F, saturated; wide_F = from_F in f32",
        kernel,
        inputs,
        outputs,
    )


def fp8_chain(rng: Generator) -> Case:
    """Small whole numbers keep every sum exact, so the rounding in the middle is certain."""
    m, d = 128, 64
    inputs = {
        name: rng.integers(-2, 3, (rows, d)).astype(DTYPES["F8_E4M3"])
        for name, rows in [("a", m), ("b", d), ("c", d)]
    }
    a, b, c = map(f64, inputs.values())
    expect = f64((a @ b.T).astype(DTYPES["F8_E4M3"])) @ c.T
    args = {**{name: Pointer(name, "F8_E4M3") for name in "abc"}, "out": Pointer("out", "F32")}
    kernel = compile_triton(kernels.chain, 90, [m // d, 1, 1], args, {"D": d})
    return Case(
        "out = e4m3(a @ b.T) @ c.T", kernel, inputs, {"out": Output("F32", expect, 0.25, 0)}
    )


def describe(
    name: str, dtype: str, held: np.ndarray, shape: list, tile: list, layout: Any = None
) -> Descriptor:
    strides = [int(np.prod(held.shape[axis + 1 :])) for axis in range(held.ndim)]
    return Descriptor(name, dtype, shape, strides, tile, layout)


def heads_tma(rng: Generator) -> Case:
    batch, m, heads, k, n, tile = 2, 100, 3, 64, 40, 64
    a, b = normal(rng, (batch, m, heads, k), "BF16"), normal(rng, (heads, n, k), "BF16")
    c = np.full((batch, heads, n + 1, 112), SENTINEL)
    inputs = {"a": a, "b": b, "c": c.astype(DTYPES["BF16"])}
    c[:, :, :n, :104] = 0
    c[:, :, :n, :m] = np.einsum("bmhk,hnk->bhnm", f64(a), f64(b))
    args = {
        "a": describe("a", "BF16", a, list(a.shape), [1, tile, 1, k]),
        "b": describe("b", "BF16", b, list(b.shape), [1, tile, k]),
        "c": describe("c", "BF16", c, [batch, heads, n, 104], [1, 1, tile, tile]),
    }
    kernel = compile_triton(kernels.heads_tma, 90, [2, heads, batch], args, {"T": tile})
    return Case(
        "c[b, h] = (a[b, :, h] @ b[h].T).T",
        kernel,
        inputs,
        {"c": Output("BF16", c, 1e-3, BF16_ULP)},
    )


def sum_tma(rng: Generator) -> Case:
    x, total = normal(rng, (5, 50, 12), "F32"), normal(rng, (1, 50, 12), "F32")
    args = {
        "x": describe("x", "F32", x, list(x.shape), [1, 32, 4]),
        "total": describe("total", "F32", total, list(total.shape), [1, 32, 4]),
    }
    kernel = compile_triton(kernels.sum_tma, 90, [5, 2, 3], args, {})
    expect = f64(total) + f64(x).sum(0)
    return Case(
        "total += the sum of x over its first axis",
        kernel,
        {"x": x, "total": total},
        {"total": Output("F32", expect, 1e-5, 0)},
    )


def specialized(rng: Generator) -> Case:
    shape, tile = (168, 136, 232), (128, 64, 64)
    description, inputs, c, _ = matmul_data(rng, "BF16", "BF16", "nt", shape, tile)
    m, n, k = shape
    layout = gluon_kernels.shared_layout([64, 64], 1, 128)
    args: dict = {
        name: describe(name, "BF16", inputs[name], size, [64, 64], layout)
        for name, size in [("a", [m, k]), ("b", [n, k]), ("c", [m, n])]
    }
    args.update(k=k, tiles_n=ceil_div(n, 64), tiles=ceil_div(m, 128) * ceil_div(n, 64))
    kernel = compile_triton(gluon_kernels.matmul_specialized, 90, [2, 1, 1], args, {"STAGES": 3})
    return Case(
        description + "; persistent, with one producer and two consumers", kernel, inputs, {"c": c}
    )


def mm(sm: int, dtype: str, layout: str, shape: tuple, tile: tuple, **options: Any) -> Callable:
    return partial(matmul, sm=sm, dtype=dtype, layout=layout, shape=shape, tile=tile, **options)


def tma(layout: str, shape: tuple, tile: tuple, out_dtype: str) -> Callable:
    return partial(matmul_tma, layout=layout, shape=shape, tile=tile, out_dtype=out_dtype)


# Shapes and tiles are (m, n, k). Every k loop runs long enough to reuse a pipeline stage.
CASES: dict[str, Callable] = {
    "simt_softmax": softmax,
    "simt_scatter_add": scatter_add,
    "sm80_bf16_nn": mm(80, "BF16", "nn", (100, 176, 208), (64, 64, 32)),
    "sm80_bf16_tt": mm(80, "BF16", "tt", (128, 96, 256), (64, 32, 64), out_dtype="BF16"),
    "sm80_tf32_nn": mm(80, "F32", "nn", (128, 96, 160), (64, 32, 32)),
    "sm80_attention": partial(attention, sm=80),
    "sm89_e4m3_nt": mm(89, "F8_E4M3", "nt", (128, 96, 256), (64, 32, 64)),
    "sm90_bf16_nt_sw128": mm(90, "BF16", "nt", (128, 96, 256), (64, 32, 64)),
    "sm90_bf16_nt_sw64": mm(90, "BF16", "nt", (128, 192, 160), (64, 64, 32)),
    "sm90_bf16_nt_sw32": mm(90, "BF16", "nt", (128, 96, 80), (64, 32, 16)),
    "sm90_bf16_tn_sw128": mm(90, "BF16", "tn", (128, 256, 160), (64, 128, 32), out_dtype="BF16"),
    "sm90_bf16_tn_sw64": mm(90, "BF16", "tn", (128, 96, 160), (64, 32, 32)),
    "sm90_bf16_tn_sw32": mm(90, "BF16", "tn", (128, 48, 256), (64, 16, 64)),
    "sm90_bf16_nn_2wg": mm(90, "BF16", "nn", (168, 112, 240), (128, 64, 64), num_warps=8),
    "sm90_tf32_nt": mm(90, "F32", "nt", (128, 96, 160), (64, 32, 32)),
    "sm90_e4m3_nt": mm(90, "F8_E4M3", "nt", (128, 96, 256), (64, 32, 64)),
    "sm90_attention": partial(attention, sm=90),
    "sm90_tma_nt_sw128": tma("nt", (100, 168, 232), (64, 64, 64), "F32"),
    "sm90_tma_nn_sw64": tma("nn", (100, 88, 152), (64, 32, 32), "BF16"),
    "sm90_tma_nt_sw32": tma("nt", (100, 40, 104), (64, 16, 16), "BF16"),
    "sm90_gluon_nt_sw0": mm(90, "BF16", "nt", (128, 192, 96), (64, 64, 32), swizzle=0),
    "sm90_gluon_tn_sw0": mm(90, "BF16", "tn", (128, 192, 96), (64, 64, 32), swizzle=0),
    "sm90_gluon_tn_sw32": mm(90, "BF16", "tn", (128, 192, 96), (64, 64, 32), swizzle=32),
    "sm90_gluon_tn_sw64": mm(90, "BF16", "tn", (128, 192, 96), (64, 64, 32), swizzle=64),
    "sm80_f16_nt": mm(80, "F16", "nt", (64, 48, 80), (32, 16, 16)),
    "sm89_fp8_convert": partial(fp8_convert, sm=89),
    "sm90_fp8_convert": partial(fp8_convert, sm=90),
    "sm89_e5m2_e4m3_nt": mm(89, "F8_E5M2", "nt", (128, 64, 256), (64, 32, 64), b_dtype="F8_E4M3"),
    "sm90_e5m2_e4m3_nt": mm(
        90, "F8_E5M2", "nt", (128, 128, 256), (64, 128, 128), b_dtype="F8_E4M3", out_dtype="BF16"
    ),
    "sm90_e4m3_chain": fp8_chain,
    "sm90_bf16_nn_n256": mm(90, "BF16", "nn", (128, 256, 96), (64, 256, 32), out_dtype="BF16"),
    "sm90_tma_heads": heads_tma,
    "sm90_tma_sum": sum_tma,
    "sm90_gluon_specialized": specialized,
}


def main() -> None:
    out, names = Path(sys.argv[1]), sys.argv[2:] or CASES
    for name in names:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        write_case(out / name, CASES[name](rng))
        print(name, flush=True)


if __name__ == "__main__":
    main()
