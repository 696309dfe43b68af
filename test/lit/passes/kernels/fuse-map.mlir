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

// The reshape must follow the launch that its input moves down to.
// CHECK-LABEL: @returned_reshape
// CHECK-NEXT:    nc.launch
// CHECK-NEXT:    nc.reshape
func.func @returned_reshape(%x: !m) -> (tensor<2500xf32>, !m) {
  %tanh = nc.tanh %x : !m
  %flat = nc.reshape %tanh : !m -> tensor<2500xf32>
  %y = nc.add %tanh, %x : !m
  return %flat, %y : tensor<2500xf32>, !m
}
