// RUN: ncc-opt %s --nc-fuse='remarks' --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-fuse='disable=fuse-epilogue' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<50x50xf32>

// CHECK-LABEL: @activation
// CHECK-NEXT:    nc.launch @matmul_tanh
// CHECK-NEXT:    return
// OFF-LABEL:   @activation
// OFF-COUNT-2:   nc.launch
// OFF:           return
func.func @activation(%x: !m, %w: !m, %residual: !m) -> !m {
  // expected-remark@+1 {{fuse-epilogue: nc.matmul shares a kernel with its user}}
  %product = nc.matmul %x, %w : !m, !m -> !m
  %tanh = nc.tanh %product : !m
  %y = nc.add %tanh, %residual : !m
  return %y : !m
}

// CHECK-LABEL: @two_products
// CHECK-COUNT-2: nc.launch @matmul
func.func @two_products(%x: !m, %w: !m) -> !m {
  // expected-remark@+1 {{fuse-epilogue declined: nc.matmul stays apart: the kernel already has an anchor}}
  %first = nc.matmul %x, %w : !m, !m -> !m
  %second = nc.matmul %w, %x : !m, !m -> !m
  %y = nc.sub %first, %second : !m
  return %y : !m
}
