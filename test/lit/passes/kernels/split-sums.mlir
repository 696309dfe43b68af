// RUN: ncc-opt %s --nc-split-sums | FileCheck %s
// RUN: ncc-opt %s --nc-split-sums=disable=defer-sums | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s --threads 3

!m = tensor<601x35xf32>

// CHECK-LABEL: @large
// CHECK:         nc.partial_sum
// CHECK:         nc.tanh
// CHECK:         nc.reduce sum
// OFF-LABEL:   @large
// OFF:           nc.reduce sum
// OFF:           nc.tanh
func.func @large(%x: !m) -> (tensor<35xf32>, !m) {
  %sum = nc.reduce sum %x axes [0] : !m -> tensor<35xf32>
  %y = nc.tanh %x : !m
  return %sum, %y : tensor<35xf32>, !m
}

// CHECK-LABEL: @small_or_along_rows
// CHECK-NOT:     nc.partial_sum
func.func @small_or_along_rows(%x: !m, %y: tensor<9x9xf32>) -> (tensor<601xf32>, tensor<9xf32>) {
  %rows = nc.reduce sum %x axes [1] : !m -> tensor<601xf32>
  %columns = nc.reduce sum %y axes [0] : tensor<9x9xf32> -> tensor<9xf32>
  return %rows, %columns : tensor<601xf32>, tensor<9xf32>
}
