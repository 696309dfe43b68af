// python/tests/test_stablehlo.py checks the numbers.
// RUN: ncc %s --target stablehlo -o - | FileCheck %s
// RUN: ncc %s --target stablehlo --entry other -o - | FileCheck %s --check-prefix=OTHER
// RUN: ncc %s --target stablehlo --set dtype=bf16 -o - | FileCheck %s --check-prefix=BF16
// RUN: ncc %s --target stablehlo --set micro_batch_size=2 -o - | FileCheck %s --check-prefix=LOOP

// No op of ncc's is left in any entry of either family.
// DEFINE: %{whole} = --target stablehlo -o - | FileCheck %s --check-prefix=ANY --implicit-check-not="= nc."
// RUN: ncc %{root}/test/golden/jax-muon/config.json %{whole}
// RUN: ncc %{root}/test/golden/nanochat-window/config.json --entry grad %{whole}
// RUN: ncc %{root}/test/golden/odd-gpt2/config.json --entry init %{whole}
// ANY: func.func public @main(

// RUN: not ncc %s --target stablehlo --entry other --entry train_step 2>&1 | FileCheck %s --check-prefix=TWO
// TWO: error: a StableHLO module holds one entry
// RUN: not ncc %s --target stablehlo --emit asm 2>&1 | FileCheck %s --check-prefix=EMIT
// EMIT: error: {{.*}} leave out --arch, --emit
// RUN: not ncc %s --target stablehlo --set dtype=fp8 -o - 2>&1 | FileCheck %s --check-prefix=FP8
// FP8: error: --target stablehlo has no FP8
// RUN: not env NCC_PYTHON=false ncc bench %s --target stablehlo 2>&1 | FileCheck %s --check-prefix=PYTHON
// PYTHON: error: false has ended; {{.*}} needs the packages ncc and jax

!x = tensor<4x2xf32>
!w = tensor<2x2xf32>

// CHECK:      func.func public @main(
// CHECK-NEXT:   %arg0: tensor<4x2xf32> {nc.name = "x", nc.role = "input"},
// CHECK-NEXT:   %arg1: tensor<2x2xf32> {nc.name = "a \22w\22", nc.role = "parameter", tf.aliasing_output = 1 : i32})
// CHECK-NEXT:   tensor<4x2xf32> {nc.name = "y"},
// CHECK:        stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST]
// BF16:         stablehlo.dot_general {{.*}} : (tensor<4x2xbf16>, tensor<2x2xbf16>) -> tensor<4x2xf32>
// LOOP:         stablehlo.while
// LOOP:         stablehlo.dot_general {{.*}} -> tensor<2x2xf32>
// LOOP:         stablehlo.dynamic_update_slice
func.func @train_step(%x: !x {nc.name = "x", nc.batch_axis = 0},
                      %w: !w {nc.name = "a \"w\"", nc.role = "parameter"})
    -> (!x {nc.name = "y"}, !w {nc.name = "a \"w\""}) {
  %y = nc.matmul %x, %w : !x, !w -> !x
  %next = nc.neg %w : !w
  return %y, %next : !x, !w
}

// OTHER: module @other
// OTHER: stablehlo.logistic
func.func @other(%x: !x) -> !x {
  %y = nc.sigmoid %x : !x
  return %y : !x
}
