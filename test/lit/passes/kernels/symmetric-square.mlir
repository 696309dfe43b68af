// RUN: ncc-opt %s --nc-symmetrize=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc check %s

!x = tensor<70x9xf32>
!t = tensor<9x70xf32>
!g = tensor<70x70xf32>

// CHECK-LABEL: @of_a_gram_matrix
// CHECK:         %[[GRAM:.*]] = nc.matmul
// CHECK:         %[[FLIPPED:.*]] = nc.transpose %[[GRAM]]
// CHECK:         nc.matmul %[[FLIPPED]], %[[GRAM]]
func.func @of_a_gram_matrix(%x: !x) -> !g {
  %t = nc.transpose %x order [1, 0] : !x -> !t
  %gram = nc.matmul %x, %t : !x, !t -> !g
  // expected-remark@+1 {{symmetric-square: the square of a Gram matrix is symmetric}}
  %square = nc.matmul %gram, %gram : !g, !g -> !g
  return %square : !g
}

// CHECK-LABEL: @of_any_product
// CHECK-NOT:     nc.transpose
func.func @of_any_product(%x: !x, %t: !t) -> !g {
  %product = nc.matmul %x, %t : !x, !t -> !g
  %square = nc.matmul %product, %product : !g, !g -> !g
  return %square : !g
}
