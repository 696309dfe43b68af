// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-softmax | not grep 'nc.softmax '
// RUN: ncc check %s

!m = tensor<5x5xf32>
!r = tensor<5xf32>

// CHECK-LABEL: @less_the_maximum
// CHECK-NEXT:    nc.softmax %arg0
// CHECK-NEXT:    return
func.func @less_the_maximum(%x: !m) -> !m {
  %peak = nc.reduce max %x axes [1] : !m -> !r
  %fixed = nc.stop_gradient %peak : !r
  %peaks = nc.broadcast %fixed axes [0] : !r -> !m
  %shifted = nc.sub %x, %peaks : !m
  %weights = nc.exp %shifted : !m
  %sum = nc.reduce sum %weights axes [1] : !m -> !r
  %sums = nc.broadcast %sum axes [0] : !r -> !m
  // expected-remark@+1 {{raise-softmax: rows of 5}}
  %y = nc.div %weights, %sums : !m
  return %y : !m
}

// CHECK-LABEL: @exp_of_log_softmax
// CHECK-NEXT:    nc.softmax %arg0
// CHECK-NEXT:    return
func.func @exp_of_log_softmax(%x: !m) -> !m {
  %weights = nc.exp %x : !m
  %sum = nc.reduce sum %weights axes [1] : !m -> !r
  %log = nc.log %sum : !r
  %logs = nc.broadcast %log axes [0] : !r -> !m
  %shifted = nc.sub %x, %logs : !m
  // expected-remark@+1 {{raise-softmax: rows of 5}}
  %y = nc.exp %shifted : !m
  return %y : !m
}

// CHECK-LABEL: @over_columns
// CHECK-NOT:     nc.softmax
func.func @over_columns(%x: !m) -> !m {
  %weights = nc.exp %x : !m
  %sum = nc.reduce sum %weights axes [0] : !m -> !r
  %sums = nc.broadcast %sum axes [1] : !r -> !m
  // expected-remark@+1 {{raise-softmax declined: the weights are not summed along the last axis}}
  %y = nc.div %weights, %sums : !m
  return %y : !m
}

// CHECK-LABEL: @sum_under_the_mask
// CHECK:         nc.softmax
func.func @sum_under_the_mask(%x: !m) -> !m {
  %row = nc.iota axis 0 : tensor<5x5xi32>
  %column = nc.iota axis 1 : tensor<5x5xi32>
  %seen = nc.compare le %column, %row : tensor<5x5xi32>
  %fill = nc.constant dense<0xFF800000> : !m
  %masked = nc.select %seen, %x, %fill : !m
  %weights = nc.exp %masked : !m
  %zero = nc.constant dense<0.0> : !m
  %kept = nc.select %seen, %weights, %zero : !m
  %sum = nc.reduce sum %kept axes [1] : !m -> !r
  %sums = nc.broadcast %sum axes [0] : !r -> !m
  // expected-remark@+1 {{raise-softmax: rows of 5}}
  %y = nc.div %weights, %sums : !m
  return %y : !m
}

// CHECK-LABEL: @mask_that_drops_weights
// CHECK-NOT:     nc.softmax
func.func @mask_that_drops_weights(%x: !m) -> !m {
  %row = nc.iota axis 0 : tensor<5x5xi32>
  %column = nc.iota axis 1 : tensor<5x5xi32>
  %seen = nc.compare le %column, %row : tensor<5x5xi32>
  %fill = nc.constant dense<-1.0> : !m
  %masked = nc.select %seen, %x, %fill : !m
  %weights = nc.exp %masked : !m
  %zero = nc.constant dense<0.0> : !m
  %kept = nc.select %seen, %weights, %zero : !m
  %sum = nc.reduce sum %kept axes [1] : !m -> !r
  %sums = nc.broadcast %sum axes [0] : !r -> !m
  %y = nc.div %weights, %sums : !m
  return %y : !m
}
