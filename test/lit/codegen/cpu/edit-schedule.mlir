// A schedule that is edited in a dump is obeyed, or refused with the rule that it breaks.
// REQUIRES: x86
// DEFINE: %{for} = --arch haswell --threads 1
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: ncc %s %{for} --dump-dir dumps --emit asm -o picked.s
// RUN: cp dumps/*-nc-schedule.mlir last.mlir
// RUN: FileCheck %s --check-prefix=PICKED < picked.s
// PICKED: tile.6x16

// As it is, the dump gives the same code.
// RUN: ncc last.mlir %{for} --emit asm -o again.s
// RUN: cmp picked.s again.s

// RUN: sed 's/tile_columns = 16, tile_rows = 6/tile_columns = 24, tile_rows = 4/' last.mlir > edited.mlir
// RUN: ncc edited.mlir %{for} --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=EDITED --implicit-check-not=tile.6x16
// RUN: ncc check edited.mlir %{for}
// EDITED: tile.4x24

// Settings that are left out are picked to suit those that are given.
// RUN: sed 's/#nc.schedule<[^>]*>/#nc.schedule<matmul, tile_columns = 8>/' last.mlir > part.mlir
// RUN: ncc part.mlir %{for} -o part.ncx --print-ir-after nc-schedule 2>&1 | FileCheck %s --check-prefix=PART
// PART: #nc.schedule<matmul, tile_columns = 8, tile_rows = 12, block_depth = 112,

// DEFINE: %{refused} = > bad.mlir; not ncc bad.mlir %{for} -o bad.ncx 2>&1 | FileCheck %s --check-prefix
// RUN: sed 's/block_rows = 96/block_rows = 50/' last.mlir %{refused}=ROWS
// ROWS: error: invalid schedule for @matmul: block_rows must be a multiple of 48 from 48 to 96, but is 50
// RUN: sed 's/tile_columns = 16/tile_columns = 24/' last.mlir %{refused}=REGISTERS
// REGISTERS: tile_rows must be one of 2, 3, 4, but is 6
// RUN: sed 's/keep_lhs = false/keep_lhs = true/' last.mlir %{refused}=KEEP
// KEEP: keep_lhs can be true only if lhs is transposed
// RUN: sed 's/schedule<matmul/schedule<gram/' last.mlir %{refused}=KIND
// KIND: kind must be matmul, but is gram
// RUN: sed 's/prefetch = true/stages = 2/' last.mlir %{refused}=NAME
// NAME: matmul has no setting stages; it has tile_columns, tile_rows, block_depth,

func.func @f(%a: tensor<96x100xf32>, %b: tensor<100x48xf32>) -> tensor<96x48xf32> {
  %c = nc.matmul %a, %b : tensor<96x100xf32>, tensor<100x48xf32> -> tensor<96x48xf32>
  return %c : tensor<96x48xf32>
}
