// RUN: ncc-opt %s --nc-recompute=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-recompute=disable=recompute | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!m = tensor<64x64xf32>

// CHECK-LABEL: @cheap
// CHECK:         %[[AGAIN:.*]] = nc.mul %arg0, %arg0 {nc.backward}
// CHECK:         nc.matmul %[[AGAIN]]
// OFF-NOT:       nc.mul {{.*}}nc.backward
func.func @cheap(%h: !m, %g: !m) -> (!m, !m, !m) {
  // expected-remark@+1 {{recompute: built again for the backward pass instead of saved}}
  %square = nc.mul %h, %h : !m
  %y = nc.matmul %square, %g : !m, !m -> !m
  %dh = nc.add %h, %y {nc.backward} : !m
  %dw = nc.matmul %square, %y {nc.backward} : !m, !m -> !m
  return %y, %dh, %dw : !m, !m, !m
}

// CHECK-LABEL: @costly
// CHECK:         nc.tanh
// CHECK-NOT:     nc.tanh
func.func @costly(%h: !m, %g: !m) -> (!m, !m, !m) {
  %tanh = nc.tanh %h : !m
  %y = nc.matmul %tanh, %g : !m, !m -> !m
  %dh = nc.add %h, %y {nc.backward} : !m
  %dw = nc.matmul %tanh, %y {nc.backward} : !m, !m -> !m
  return %y, %dh, %dw : !m, !m, !m
}
