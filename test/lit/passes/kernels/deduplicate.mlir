// RUN: ncc-opt %s --nc-fuse --nc-deduplicate | FileCheck %s
// RUN: ncc-opt %s --nc-fuse --nc-deduplicate=disable=deduplicate | grep -c nc.kernel | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

// OFF: 3

!m = tensor<20x20xf32>

// The third layer differs in a constant.
// CHECK-LABEL: @layers
// CHECK-NEXT:    nc.launch @[[LAYER:[a-z_0-9]+]](
// CHECK-NEXT:    nc.launch @[[LAYER]](
// CHECK-NOT:     nc.launch @[[LAYER]](
// CHECK-COUNT-2: nc.kernel
// CHECK-NOT:     nc.kernel
func.func @layers(%x: !m, %w1: !m, %w2: !m) -> !m {
  %one = nc.constant dense<1.0> : !m
  %two = nc.constant dense<2.0> : !m
  %p1 = nc.matmul %x, %w1 : !m, !m -> !m
  %y1 = nc.min %p1, %one : !m
  %p2 = nc.matmul %y1, %w2 : !m, !m -> !m
  %y2 = nc.min %p2, %one : !m
  %p3 = nc.matmul %y2, %w1 : !m, !m -> !m
  %y3 = nc.min %p3, %two : !m
  return %y3 : !m
}
