"""wgmma matmuls in Gluon, Triton's lower-level language, for what Triton never picks itself."""

# Triton reads annotations as part of its language, so these are not typed for mypy.
# mypy: ignore-errors

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma


def shared_layout(shape, fast_axis, swizzle):
    """The layout of a bf16 tile in which `fast_axis` is contiguous."""
    if swizzle:
        return gl.NVMMASharedLayout(swizzle, 16, transposed=fast_axis == 0)

    def steps(axis, start, stop):
        powers = [1 << i for i in range(start.bit_length() - 1, stop.bit_length() - 1)]
        return [[p, 0] if axis == 0 else [0, p] for p in powers]

    # No swizzle: strips 16 bytes wide, the arrangement that Triton's own GPU tests use.
    fast, slow = fast_axis, 1 - fast_axis
    return gl.SharedLinearLayout(
        steps(fast, 1, 8) + steps(slow, 1, shape[slow]) + steps(fast, 8, shape[fast])
    )


def shared_layouts(tile, layout, swizzle):
    bm, bn, bk = tile
    return {
        "A_SHARED": shared_layout([bm, bk], 0 if layout[0] == "t" else 1, swizzle),
        "B_SHARED": shared_layout([bk, bn], 0 if layout[1] == "t" else 1, swizzle),
    }


@gluon.jit
def load_tile(base, ld, row0, col0, ROWS: gl.constexpr, COLS: gl.constexpr, TRANS: gl.constexpr):
    if TRANS:
        layout: gl.constexpr = gl.BlockedLayout([8, 1], [4, 8], [1, 4], [0, 1])
    else:
        layout: gl.constexpr = gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0])
    rows = (row0 + gl.arange(0, ROWS, gl.SliceLayout(1, layout)))[:, None]
    cols = (col0 + gl.arange(0, COLS, gl.SliceLayout(0, layout)))[None, :]
    return gl.load(base + (cols * ld + rows if TRANS else rows * ld + cols))


@gluon.jit
def matmul_explicit(
    a,
    b,
    c,
    k,
    lda,
    ldb,
    ldc,
    BM: gl.constexpr,
    BN: gl.constexpr,
    BK: gl.constexpr,
    A_TRANS: gl.constexpr,
    B_TRANS: gl.constexpr,
    A_SHARED: gl.constexpr,
    B_SHARED: gl.constexpr,
):
    """As kernels.matmul, for whole tiles only and with no pipelining."""
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BN, 16])
    row = gl.program_id(0) * BM
    col = gl.program_id(1) * BN
    a_tile = gl.allocate_shared_memory(gl.bfloat16, [BM, BK], A_SHARED)
    b_tile = gl.allocate_shared_memory(gl.bfloat16, [BK, BN], B_SHARED)
    acc = gl.zeros([BM, BN], gl.float32, mma)
    for k0 in range(0, k, BK):
        a_tile.store(load_tile(a, lda, row, k0, BM, BK, A_TRANS))
        b_tile.store(load_tile(b, ldb, k0, col, BK, BN, B_TRANS))
        hopper.fence_async_shared()
        acc = hopper.warpgroup_mma(a_tile, b_tile, acc)
    rows = (row + gl.arange(0, BM, gl.SliceLayout(1, mma)))[:, None]
    cols = (col + gl.arange(0, BN, gl.SliceLayout(0, mma)))[None, :]
    gl.store(c + rows * ldc + cols, acc)


@gluon.jit
def produce(a, b, a_tiles, b_tiles, full, empty, k, tiles_n, tiles, STAGES: gl.constexpr):
    step = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        row, col = tile // tiles_n * 128, tile % tiles_n * 64
        for k0 in range(0, k, 64):
            stage = step % STAGES
            mbarrier.wait(empty.index(stage), (step // STAGES & 1) ^ 1)
            ready = full.index(stage)
            mbarrier.expect(ready, 3 * 64 * 64 * 2)
            tma.async_copy_global_to_shared(a, [row, k0], ready, a_tiles.index(2 * stage))
            tma.async_copy_global_to_shared(a, [row + 64, k0], ready, a_tiles.index(2 * stage + 1))
            tma.async_copy_global_to_shared(b, [col, k0], ready, b_tiles.index(stage))
            step += 1


@gluon.jit
def consume(
    c,
    a_tiles,
    b_tiles,
    c_tile,
    full,
    empty,
    k,
    tiles_n,
    tiles,
    STAGES: gl.constexpr,
    HALF: gl.constexpr,
):
    mma: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 64, 16])
    step = 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        acc = gl.zeros([64, 64], gl.float32, mma)
        for _ in range(0, k, 64):
            stage = step % STAGES
            mbarrier.wait(full.index(stage), step // STAGES & 1)
            acc = hopper.warpgroup_mma(
                a_tiles.index(2 * stage + HALF), b_tiles.index(stage).permute((1, 0)), acc
            )
            mbarrier.arrive(empty.index(stage))
            step += 1
        tma.store_wait(0)
        gl.thread_barrier()
        c_tile.store(acc.to(gl.bfloat16))
        hopper.fence_async_shared()
        tma.async_copy_shared_to_global(
            c, [tile // tiles_n * 128 + 64 * HALF, tile % tiles_n * 64], c_tile
        )
    tma.store_wait(0)


@gluon.jit
def matmul_specialized(a, b, c, k, tiles_n, tiles, STAGES: gl.constexpr):
    """c = a @ b.T in tiles of 128 x 64, with one warp that loads and two warpgroups that multiply."""
    a_tiles = gl.allocate_shared_memory(gl.bfloat16, [2 * STAGES, 64, 64], a.layout)
    b_tiles = gl.allocate_shared_memory(gl.bfloat16, [STAGES, 64, 64], b.layout)
    c_tiles = gl.allocate_shared_memory(gl.bfloat16, [2, 64, 64], c.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=2)
    gl.warp_specialize(
        [
            (
                consume,
                (
                    c,
                    a_tiles,
                    b_tiles,
                    c_tiles.index(0),
                    full,
                    empty,
                    k,
                    tiles_n,
                    tiles,
                    STAGES,
                    gl.constexpr(0),
                ),
            ),
            (
                consume,
                (
                    c,
                    a_tiles,
                    b_tiles,
                    c_tiles.index(1),
                    full,
                    empty,
                    k,
                    tiles_n,
                    tiles,
                    STAGES,
                    gl.constexpr(1),
                ),
            ),
            (produce, (a, b, a_tiles, b_tiles, full, empty, k, tiles_n, tiles, STAGES)),
        ],
        [4, 1],
        [232, 40],
    )
