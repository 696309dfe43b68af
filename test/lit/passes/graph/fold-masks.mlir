// Masks as frameworks spell them become attention's ranges.
// RUN: ncc-opt %s --nc-inline --nc-fold-constants --nc-simplify --nc-tables --nc-raise | FileCheck %s
// RUN: ncc check %s

!x = tensor<2x6x4xf32>
!scores = tensor<2x6x6xf32>
!mask = tensor<6x6xi1>
!ints = tensor<6x6xi32>

// The softmax is JAX's, whose maximum starts from minus infinity.
func.func private @attend(%x: !x, %mask: !mask) -> !x {
  %keys = nc.transpose %x order [0, 2, 1] : !x -> tensor<2x4x6xf32>
  %dots = nc.matmul %x, %keys : !x, tensor<2x4x6xf32> -> !scores
  %seen = nc.broadcast %mask axes [1, 2] : !mask -> tensor<2x6x6xi1>
  %hidden = nc.constant dense<0xFF800000> : !scores
  %scores = nc.select %seen, %dots, %hidden : !scores
  %largest = nc.reduce max %scores axes [2] : !scores -> tensor<2x6xf32>
  %initial = nc.constant dense<0xFF800000> : tensor<2x6xf32>
  %top = nc.max %initial, %largest : tensor<2x6xf32>
  %tops = nc.broadcast %top axes [0, 1] : tensor<2x6xf32> -> !scores
  %shifted = nc.sub %scores, %tops : !scores
  %exp = nc.exp %shifted : !scores
  %sum = nc.reduce sum %exp axes [2] : !scores -> tensor<2x6xf32>
  %sums = nc.broadcast %sum axes [0, 1] : tensor<2x6xf32> -> !scores
  %weights = nc.div %exp, %sums : !scores
  %out = nc.matmul %weights, %x : !scores, !x -> !x
  return %out : !x
}

// CHECK-LABEL: @dense
// CHECK:         nc.attention %{{[^ ]+ [^ ]+ [^ ]+}} causal :
func.func @dense(%x: !x) -> !x {
  %numbers = nc.constant dense<[[1, 0, 0, 0, 0, 0],
      [1, 1, 0, 0, 0, 0],
      [1, 1, 1, 0, 0, 0],
      [1, 1, 1, 1, 0, 0],
      [1, 1, 1, 1, 1, 0],
      [1, 1, 1, 1, 1, 1]]> : !ints
  %mask = nc.convert %numbers : !ints -> !mask
  %out = call @attend(%x, %mask) : (!x, !mask) -> !x
  return %out : !x
}

// A longer buffer of floats, cut to the length and compared with zero.
// CHECK-LABEL: @sliced_window
// CHECK:         nc.attention {{.*}} causal window 3 leading 1 :
func.func @sliced_window(%x: !x) -> !x {
  %buffer = nc.constant dense<[[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0],
      [1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0],
      [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0],
      [1.0, 0.0, 1.0, 1.0, 1.0, 0.0, 0.0],
      [1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0],
      [1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0]]> : tensor<7x7xf32>
  %rows = nc.slice %buffer axis 0 from 0 : tensor<7x7xf32> -> tensor<6x7xf32>
  %part = nc.slice %rows axis 1 from 0 : tensor<6x7xf32> -> tensor<6x6xf32>
  %zero = nc.constant dense<0.0> : tensor<6x6xf32>
  %hidden = nc.compare eq %part, %zero : tensor<6x6xf32>
  %mask = nc.not %hidden : !mask
  %out = call @attend(%x, %mask) : (!x, !mask) -> !x
  return %out : !x
}

// CHECK-LABEL: @through_gather
// CHECK:         nc.attention %{{[^ ]+ [^ ]+ [^ ]+}} causal :
func.func @through_gather(%x: !x) -> !x {
  %positions = nc.iota axis 0 : tensor<6xi32>
  %i = nc.iota axis 0 : !ints
  %j = nc.iota axis 1 : !ints
  %query = nc.gather %positions, %i : tensor<6xi32>, !ints -> !ints
  %key = nc.gather %positions, %j : tensor<6xi32>, !ints -> !ints
  %mask = nc.compare le %key, %query : !ints
  %out = call @attend(%x, %mask) : (!x, !mask) -> !x
  return %out : !x
}

// One element off the band.
// CHECK-LABEL: @irregular
// CHECK-NOT:     causal
// CHECK:         return
func.func @irregular(%x: !x) -> !x {
  %numbers = nc.constant dense<[[1, 0, 0, 0, 0, 0],
      [1, 1, 0, 0, 0, 0],
      [1, 1, 1, 0, 1, 0],
      [1, 1, 1, 1, 0, 0],
      [1, 1, 1, 1, 1, 0],
      [1, 1, 1, 1, 1, 1]]> : !ints
  %mask = nc.convert %numbers : !ints -> !mask
  %out = call @attend(%x, %mask) : (!x, !mask) -> !x
  return %out : !x
}
