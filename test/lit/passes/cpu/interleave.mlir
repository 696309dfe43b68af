// RUN: ncc-opt %s --nc-fuse --nc-interleave='threads=4 remarks' --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse --nc-interleave='threads=4 disable=interleave' | not grep nc.alongside
// RUN: ncc check %s --threads 4

!m = tensor<20x20xf32>

// CHECK-LABEL: @two_chains
// CHECK-NEXT:    %[[X:.*]] = nc.launch @{{.*}}(%arg0) :
// CHECK-NEXT:    %[[Y:.*]] = nc.launch @{{.*}}(%arg1) {nc.alongside}
// CHECK-NEXT:    nc.launch @{{.*}}(%[[X]]) :
// CHECK-NEXT:    nc.launch @{{.*}}(%[[Y]]) {nc.alongside}
// expected-remark@+1 {{interleave: 2 small launches run alongside another}}
func.func @two_chains(%x: !m, %y: !m) -> (!m, !m) {
  %x2 = nc.matmul %x, %x : !m, !m -> !m
  %x4 = nc.matmul %x2, %x2 : !m, !m -> !m
  %y2 = nc.matmul %y, %y : !m, !m -> !m
  %y4 = nc.matmul %y2, %y2 : !m, !m -> !m
  return %x4, %y4 : !m, !m
}

// CHECK-LABEL: @one_chain
// CHECK-NOT:     nc.alongside
// expected-remark@+1 {{interleave declined: no small launches are independent}}
func.func @one_chain(%x: !m) -> !m {
  %x2 = nc.matmul %x, %x : !m, !m -> !m
  %x4 = nc.matmul %x2, %x2 : !m, !m -> !m
  return %x4 : !m
}
