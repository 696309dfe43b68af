// Each processor gets its own widest multiply-add, and bf16 uses dot products where there are any.
// RUN: ncc %s --entry plain --arch haswell --emit asm -o - | FileCheck %s --check-prefix=AVX2
// RUN: ncc %s --entry plain --arch skylake-avx512 --emit asm -o - | FileCheck %s --check-prefix=AVX512
// RUN: ncc %s --entry plain --arch neoverse-v1 --emit asm -o - | FileCheck %s --check-prefix=NEON
// RUN: ncc %s --entry narrow --arch skylake-avx512 --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=AVX512 --implicit-check-not=bf16ps
// RUN: ncc %s --entry narrow --arch znver4 --emit asm -o - | FileCheck %s --check-prefix=BF16
// RUN: ncc %s --entry narrow --arch sapphirerapids --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=AVX512 --implicit-check-not=dpbf16ps
// RUN: ncc %s --entry bytes16 --arch haswell --emit asm -o - | FileCheck %s --check-prefix=MADD
// RUN: ncc %s --entry bytes16 --arch alderlake --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=VNNI --implicit-check-not=vpmaddwd
// RUN: ncc %s --entry bytes64 --arch icelake-server --emit asm -o - \
// RUN:   | FileCheck %s --check-prefix=VNNI --implicit-check-not=vpmaddwd
// RUN: ncc %s --entry tail --arch haswell --emit asm -o - | FileCheck %s --check-prefix=TAIL
// RUN: not ncc %s --arch nehalem -o %t 2>&1 | FileCheck %s --check-prefix=OLD

// AVX2: vfmadd231ps {{.*}}%ymm
// AVX512: vfmadd231ps {{.*}}%zmm
// NEON: fmla {{.*}}.4s
// BF16: vdpbf16ps {{.*}}%zmm
// MADD: vpmaddwd {{.*}}%ymm
// VNNI: vpdpwssd
// TAIL: vsqrtps
// TAIL-NOT: vmaskmovps %ymm
// OLD: 'nehalem' has neither AVX2 with FMA nor NEON

func.func @plain(%a: tensor<48x100xf32>, %b: tensor<100x64xf32>) -> tensor<48x64xf32> {
  %c = nc.matmul %a, %b : tensor<48x100xf32>, tensor<100x64xf32> -> tensor<48x64xf32>
  return %c : tensor<48x64xf32>
}

func.func @narrow(%a: tensor<48x100xf32>, %b: tensor<100x64xf32>) -> tensor<48x64xf32> {
  %c = nc.matmul %a, %b reads bf16 : tensor<48x100xf32>, tensor<100x64xf32> -> tensor<48x64xf32>
  return %c : tensor<48x64xf32>
}

func.func @bytes16(%a: tensor<6x100xf32>, %words: tensor<4x50x8xi32>) -> tensor<6x64xf32> {
  %rows = nc.round_rows %a : tensor<6x100xf32>
  %b = nc.unpack_bytes %words pairs : tensor<4x50x8xi32> -> tensor<100x64xf32>
  %c = nc.matmul %rows, %b {nc.streamed} : tensor<6x100xf32>, tensor<100x64xf32> -> tensor<6x64xf32>
  return %c : tensor<6x64xf32>
}

func.func @bytes64(%a: tensor<6x100xf32>, %words: tensor<1x50x32xi32>) -> tensor<6x64xf32> {
  %rows = nc.round_rows %a : tensor<6x100xf32>
  %b = nc.unpack_bytes %words pairs : tensor<1x50x32xi32> -> tensor<100x64xf32>
  %c = nc.matmul %rows, %b {nc.streamed} : tensor<6x100xf32>, tensor<100x64xf32> -> tensor<6x64xf32>
  return %c : tensor<6x64xf32>
}

func.func @tail(%x: tensor<7xf32>) -> tensor<7xf32> {
  %y = nc.sqrt %x : tensor<7xf32>
  return %y : tensor<7xf32>
}
