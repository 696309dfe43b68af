// RUN: ncc-opt %s --nc-fuse='prologues remarks' --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-fuse='prologues disable=fuse-prologue' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<50x50xf32>

// CHECK-LABEL: @cheap
// CHECK-NEXT:    nc.launch @matmul
// CHECK-NEXT:    return
// OFF-LABEL:   @cheap
// OFF-NEXT:      nc.launch
// OFF-NEXT:      nc.launch @matmul
func.func @cheap(%h: !m, %w: !m) -> !m {
  // expected-remark@+1 {{fuse-prologue: nc.mul is computed as the matmul reads it}}
  %square = nc.mul %h, %h : !m
  %y = nc.matmul %square, %w : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @costly
// CHECK-NEXT:    nc.launch @tanh
// CHECK-NEXT:    nc.launch @matmul
func.func @costly(%h: !m, %w: !m) -> !m {
  // expected-remark@+1 {{fuse-prologue declined: nc.tanh stays apart: it is not a cheap function of one tensor}}
  %tanh = nc.tanh %h : !m
  %y = nc.matmul %tanh, %w : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @wide
// CHECK-NEXT:    nc.launch @mul
// CHECK-NEXT:    nc.launch @matmul
func.func @wide(%h: !m, %w: tensor<50x600xf32>) -> tensor<50x600xf32> {
  // expected-remark@+1 {{fuse-prologue declined: nc.mul stays apart: the matmul would compute each element several times}}
  %square = nc.mul %h, %h : !m
  %y = nc.matmul %square, %w : !m, tensor<50x600xf32> -> tensor<50x600xf32>
  return %y : tensor<50x600xf32>
}

// CHECK-LABEL: @nothing_in_memory
// CHECK-NEXT:    nc.launch @tanh
// CHECK-NEXT:    nc.launch @matmul
func.func @nothing_in_memory(%h: !m, %w: !m) -> !m {
  %tanh = nc.tanh %h : !m
  // expected-remark@+1 {{fuse-prologue declined: nc.mul stays apart: its operand would be stored in its place}}
  %square = nc.mul %tanh, %tanh : !m
  %y = nc.matmul %square, %w : !m, !m -> !m
  return %y : !m
}
