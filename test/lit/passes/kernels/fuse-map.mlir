// RUN: ncc-opt %s --nc-fuse='remarks' --verify-diagnostics=only-expected | FileCheck %s
// RUN: ncc-opt %s --nc-fuse='disable=fuse-map' | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<50x50xf32>
!r = tensor<50xf32>

// CHECK-LABEL: @rows
// CHECK-NEXT:    nc.launch
// CHECK-NEXT:    return
// OFF-LABEL:   @rows
// OFF-COUNT-3:   nc.launch
func.func @rows(%x: !m) -> !m {
  %weights = nc.exp %x : !m
  // expected-remark@+1 {{fuse-map: nc.reduce shares a kernel with its user}}
  %sum = nc.reduce sum %weights axes [1] : !m -> !r
  %sums = nc.broadcast %sum axes [0] : !r -> !m
  %y = nc.div %x, %sums : !m
  return %y : !m
}

// CHECK-LABEL: @columns
// CHECK-COUNT-2: nc.launch
func.func @columns(%x: !m) -> !m {
  // expected-remark@+1 {{fuse-map declined: nc.reduce stays apart: each element would be computed many times}}
  %sum = nc.reduce sum %x axes [0] : !m -> !r
  %sums = nc.broadcast %sum axes [1] : !r -> !m
  %y = nc.sub %x, %sums : !m
  return %y : !m
}
