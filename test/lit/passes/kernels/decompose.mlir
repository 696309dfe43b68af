// RUN: ncc-opt %s --nc-decompose | FileCheck %s --implicit-check-not='= nc.rms_norm' --implicit-check-not='= nc.softmax'
// RUN: ncc check %s

!m = tensor<7x33xf32>

// CHECK-LABEL: @rows
// CHECK:         nc.rsqrt {{.*}}{nc.origin = "rms_norm"}
// CHECK:         nc.exp {{.*}}{nc.backward, nc.origin = "softmax"}
func.func @rows(%x: !m) -> !m {
  %normed = nc.rms_norm %x eps 0.25 : !m
  %weights = nc.softmax %normed {nc.backward} : !m
  return %weights : !m
}
