// RUN: ncc-opt %s --nc-simplify | FileCheck %s
// RUN: ncc check %s

!m = tensor<3x5xf32>

// CHECK-LABEL: @identities
// CHECK-NEXT:    return %arg0
func.func @identities(%x: !m, %y: !m) -> !m {
  %zero = nc.constant dense<0.0> : !m
  %one = nc.constant dense<1.0> : !m
  %true = nc.constant dense<true> : tensor<3x5xi1>
  %a = nc.add %zero, %x : !m
  %b = nc.mul %a, %one : !m
  %c = nc.neg %b : !m
  %d = nc.neg %c : !m
  %e = nc.select %true, %d, %y : !m
  return %e : !m
}

// An infinite x would give NaN, not 0.
// CHECK-LABEL: @times_zero_stays
// CHECK:         nc.mul
func.func @times_zero_stays(%x: !m) -> !m {
  %zero = nc.constant dense<0.0> : !m
  %a = nc.mul %x, %zero : !m
  return %a : !m
}

// CHECK-LABEL: @square
// CHECK-NEXT:    nc.mul %arg0, %arg0
func.func @square(%x: !m) -> !m {
  %two = nc.constant dense<2.0> : !m
  %a = nc.pow %x, %two : !m
  return %a : !m
}

// Only a power of two has an exact reciprocal.
// CHECK-LABEL: @quotients
// CHECK:         nc.constant dense<2.500000e-01>
// CHECK:         nc.mul
// CHECK:         nc.div
func.func @quotients(%x: !m) -> (!m, !m) {
  %four = nc.constant dense<4.0> : !m
  %three = nc.constant dense<3.0> : !m
  %a = nc.div %x, %four : !m
  %b = nc.div %x, %three : !m
  return %a, %b : !m, !m
}

// CHECK-LABEL: @equal_ops_merge
// CHECK-NEXT:    %[[SUM:.*]] = nc.add
// CHECK-NEXT:    nc.mul %[[SUM]], %[[SUM]]
func.func @equal_ops_merge(%x: !m, %y: !m) -> !m {
  %a = nc.add %x, %y : !m
  %b = nc.add %y, %x : !m
  %c = nc.mul %a, %b : !m
  return %c : !m
}

// CHECK-LABEL: @recomputed_ops_stay_apart
// CHECK-COUNT-2: nc.tanh
func.func @recomputed_ops_stay_apart(%x: !m) -> (!m, !m) {
  %a = nc.tanh %x : !m
  %b = nc.tanh %x {nc.backward} : !m
  return %a, %b : !m, !m
}

// CHECK-LABEL: @views_cancel
// CHECK-NEXT:    return %arg0
func.func @views_cancel(%x: !m) -> !m {
  %a = nc.transpose %x order [1, 0] : !m -> tensor<5x3xf32>
  %b = nc.reshape %a : tensor<5x3xf32> -> tensor<5x1x3xf32>
  %c = nc.transpose %b order [2, 1, 0] : tensor<5x1x3xf32> -> tensor<3x1x5xf32>
  %d = nc.reduce sum %c axes [1] : tensor<3x1x5xf32> -> !m
  return %d : !m
}

// CHECK-LABEL: @slice_of_concat
// CHECK-NEXT:    nc.slice %arg1 axis 1 from 1
func.func @slice_of_concat(%x: !m, %y: !m) -> tensor<3x2xf32> {
  %a = nc.concat %x, %y axis 1 : !m, !m -> tensor<3x10xf32>
  %b = nc.slice %a axis 1 from 6 : tensor<3x10xf32> -> tensor<3x2xf32>
  return %b : tensor<3x2xf32>
}

// CHECK-LABEL: @slice_of_pad
// CHECK-NEXT:    %[[KEPT:.*]] = nc.slice %arg0 axis 1 from 0 : {{.*}} -> tensor<3x2xf32>
// CHECK-NEXT:    nc.pad %[[KEPT]] axis 1 from 1
func.func @slice_of_pad(%x: !m) -> tensor<3x3xf32> {
  %a = nc.pad %x axis 1 from 2 : !m -> tensor<3x9xf32>
  %b = nc.slice %a axis 1 from 1 : tensor<3x9xf32> -> tensor<3x3xf32>
  return %b : tensor<3x3xf32>
}

// CHECK-LABEL: @above_the_broadcast
// CHECK-NEXT:    %[[ROW:.*]] = nc.exp %arg0 : tensor<5xf32>
// CHECK-NEXT:    nc.broadcast %[[ROW]]
func.func @above_the_broadcast(%x: tensor<5xf32>) -> !m {
  %a = nc.broadcast %x axes [1] : tensor<5xf32> -> !m
  %b = nc.exp %a : !m
  return %b : !m
}

// CHECK-LABEL: @transposed_product
// CHECK:         %[[PRODUCT:.*]] = nc.matmul {{.*}} -> tensor<2x3xf32>
// CHECK-NEXT:    return %[[PRODUCT]]
func.func @transposed_product(%x: !m, %w: tensor<5x2xf32>) -> tensor<2x3xf32> {
  %a = nc.matmul %x, %w : !m, tensor<5x2xf32> -> tensor<3x2xf32>
  %b = nc.transpose %a order [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  return %b : tensor<2x3xf32>
}

// CHECK-LABEL: @integers_wrap_at_run_time
// CHECK:         nc.mul
func.func @integers_wrap_at_run_time() -> tensor<i32> {
  %big = nc.constant dense<100000> : tensor<i32>
  %a = nc.mul %big, %big : tensor<i32>
  return %a : tensor<i32>
}

// CHECK-LABEL: @repeats_behind_a_new_axis
// CHECK-NEXT:    nc.exp %arg0 : tensor<5xf32>
// CHECK-NEXT:    nc.broadcast {{.*}} axes [1]
// CHECK-NEXT:    return
func.func @repeats_behind_a_new_axis(%x: tensor<5xf32>) -> tensor<2x5x1xf32> {
  %rows = nc.broadcast %x axes [1] : tensor<5xf32> -> tensor<2x5xf32>
  %columns = nc.reshape %rows : tensor<2x5xf32> -> tensor<2x5x1xf32>
  %y = nc.exp %columns : tensor<2x5x1xf32>
  return %y : tensor<2x5x1xf32>
}

// CHECK-LABEL: @times_its_relu
// CHECK:         %[[RELU:.*]] = nc.max %arg0
// CHECK-NEXT:    nc.mul %[[RELU]], %[[RELU]]
// CHECK-NEXT:    nc.mul %arg1, %[[RELU]]
func.func @times_its_relu(%x: tensor<9xf32>, %y: tensor<9xf32>) -> (tensor<9xf32>, tensor<9xf32>) {
  %zero = nc.constant dense<0.0> : tensor<9xf32>
  %relu = nc.max %x, %zero : tensor<9xf32>
  %own = nc.mul %x, %relu : tensor<9xf32>
  %other = nc.mul %y, %relu : tensor<9xf32>
  return %own, %other : tensor<9xf32>, tensor<9xf32>
}
