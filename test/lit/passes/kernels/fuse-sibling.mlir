// RUN: ncc-opt %s --nc-fuse='remarks' --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-fuse='disable=fuse-sibling' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<50x50xf32>

// CHECK-LABEL: @same_input
// CHECK-NEXT:    nc.launch
// CHECK-NEXT:    return
// OFF-LABEL:   @same_input
// OFF-NEXT:      nc.launch
// OFF-NEXT:      nc.launch
func.func @same_input(%x: !m) -> (!m, !m) {
  // expected-remark@+1 {{fuse-sibling: nc.sin shares a loop with a kernel that reads the same tensor}}
  %sin = nc.sin %x : !m
  %cos = nc.cos %x : !m
  return %sin, %cos : !m, !m
}

// CHECK-LABEL: @beside_a_matmul
// CHECK-COUNT-2: nc.launch
func.func @beside_a_matmul(%x: !m, %w: !m) -> (!m, !m) {
  // expected-remark@+1 {{fuse-sibling declined: nc.sin stays apart: the kernel that reads the same tensor has an anchor}}
  %sin = nc.sin %x : !m
  %product = nc.matmul %x, %w : !m, !m -> !m
  return %sin, %product : !m, !m
}
