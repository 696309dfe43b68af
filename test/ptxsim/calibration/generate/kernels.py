"""The Triton kernels of the calibration set."""

# Triton reads annotations as part of its language, so these are not typed for mypy.
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def matmul(
    a,
    b,
    c,
    m,
    n,
    k,
    lda,
    ldb,
    ldc,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    A_TRANS: tl.constexpr,
    B_TRANS: tl.constexpr,
):
    """c = A @ B. `a` holds A as [m, k], or [k, m] if A_TRANS; `b` holds B as [k, n], or [n, k]."""
    rows = (tl.program_id(0) * BM + tl.arange(0, BM))[:, None]
    cols = (tl.program_id(1) * BN + tl.arange(0, BN))[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, k, BK):
        ka = (k0 + tl.arange(0, BK))[None, :]
        kb = (k0 + tl.arange(0, BK))[:, None]
        a_at = ka * lda + rows if A_TRANS else rows * lda + ka
        b_at = cols * ldb + kb if B_TRANS else kb * ldb + cols
        a_tile = tl.load(a + a_at, mask=(rows < m) & (ka < k), other=0.0)
        b_tile = tl.load(b + b_at, mask=(kb < k) & (cols < n), other=0.0)
        acc = tl.dot(a_tile, b_tile, acc)
    tl.store(c + rows * ldc + cols, acc.to(c.dtype.element_ty), mask=(rows < m) & (cols < n))


@triton.jit
def matmul_tma(
    a, b, c, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, B_TRANS: tl.constexpr
):
    """c = A @ B through tensor descriptors, which do all the bounds handling."""
    row = tl.program_id(0) * BM
    col = tl.program_id(1) * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, k, BK):
        a_tile = a.load([row, k0])
        if B_TRANS:
            b_tile = b.load([col, k0]).T
        else:
            b_tile = b.load([k0, col])
        acc = tl.dot(a_tile, b_tile, acc)
    c.store([row, col], acc.to(c.dtype))


@triton.jit
def attention(q, k, v, o, lse, seq, scale, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """Causal attention with an online softmax. q, k, v, o: [heads, seq, D]; lse: [heads, seq].

    `seq` must be a multiple of BM, and BM a multiple of BN.
    """
    first = tl.program_id(0) * BM
    head = tl.program_id(1) * seq
    queries = first + tl.arange(0, BM)
    dims = tl.arange(0, D)[None, :]
    q_at = (head + queries)[:, None] * D + dims
    q_tile = tl.load(q + q_at)

    top = tl.full((BM,), float("-inf"), tl.float32)
    total = tl.zeros((BM,), tl.float32)
    acc = tl.zeros((BM, D), tl.float32)
    for key0 in range(0, first + BM, BN):
        keys = key0 + tl.arange(0, BN)
        kv_at = (head + keys)[:, None] * D + dims
        score = tl.dot(q_tile, tl.load(k + kv_at).T) * scale
        score = tl.where(keys[None, :] <= queries[:, None], score, float("-inf"))
        new_top = tl.maximum(top, tl.max(score, 1))
        weight = tl.exp(score - new_top[:, None])
        decay = tl.exp(top - new_top)
        total = total * decay + tl.sum(weight, 1)
        acc = tl.dot(weight.to(tl.bfloat16), tl.load(v + kv_at), acc * decay[:, None])
        top = new_top
    tl.store(o + q_at, (acc / total[:, None]).to(tl.bfloat16))
    tl.store(lse + head + queries, top + tl.log(total))


@triton.jit
def fp8_convert(x, to_e4m3, from_e4m3, wide_e4m3, to_e5m2, from_e5m2, wide_e5m2, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    values = tl.load(x + at)
    tl.store(to_e4m3 + at, values.to(tl.float8e4nv))
    tl.store(to_e5m2 + at, values.to(tl.float8e5))
    tl.store(wide_e4m3 + at, tl.load(from_e4m3 + at).to(tl.float32))
    tl.store(wide_e5m2 + at, tl.load(from_e5m2 + at).to(tl.float32))


@triton.jit
def chain(a, b, c, out, D: tl.constexpr):
    """The first product stays in registers, and is the second's A."""
    square = tl.arange(0, D)[:, None] * D + tl.arange(0, D)[None, :]
    rows = tl.program_id(0) * D * D + square
    first = tl.dot(tl.load(a + rows), tl.load(b + square).T).to(a.dtype.element_ty)
    tl.store(out + rows, tl.dot(first, tl.load(c + square).T))


@triton.jit
def heads_tma(a, b, c, T: tl.constexpr):
    """a: [batch, m, heads, k]; b: [heads, n, k]; c: [batch, heads, n, m]. k and n fit one tile."""
    row, head, batch = tl.program_id(0) * T, tl.program_id(1), tl.program_id(2)
    product = tl.dot(
        a.load([batch, row, head, 0]).reshape(T, T), b.load([head, 0, 0]).reshape(T, T).T
    )
    c.store([batch, head, 0, row], product.to(c.dtype).T.reshape(1, 1, T, T))


@triton.jit
def sum_tma(x, total):
    row, col = tl.program_id(1) * 32, tl.program_id(2) * 4
    total.atomic_add([0, row, col], x.load([tl.program_id(0), row, col]))
