// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-rms-norm | not grep 'nc.rms_norm '
// RUN: ncc check %s

!m = tensor<3x5xf32>
!r = tensor<3xf32>

func.func private @sum_of_squares(%x: !m) -> !r {
  %squares = nc.mul %x, %x : !m
  %sum = nc.reduce sum %squares axes [1] : !m -> !r
  return %sum : !r
}

// CHECK-LABEL: @times_rsqrt
// CHECK-NEXT:    nc.rms_norm %arg0 eps 2.500000e-01
// CHECK-NEXT:    return
func.func @times_rsqrt(%x: !m) -> !m {
  %sum = call @sum_of_squares(%x) : (!m) -> !r
  %width = nc.constant dense<5.0> : !r
  %mean = nc.div %sum, %width : !r
  %eps = nc.constant dense<0.25> : !r
  %shifted = nc.add %mean, %eps : !r
  %scale = nc.rsqrt %shifted : !r
  %scales = nc.broadcast %scale axes [0] : !r -> !m
  // expected-remark@+1 {{raise-rms-norm: rows of 5}}
  %y = nc.mul %scales, %x : !m
  return %y : !m
}

// CHECK-LABEL: @over_sqrt
// CHECK-NEXT:    nc.rms_norm %arg0 eps 0.0
func.func @over_sqrt(%x: !m) -> !m {
  %sum = call @sum_of_squares(%x) : (!m) -> !r
  %fifth = nc.constant dense<0.2> : !r
  %mean = nc.mul %fifth, %sum : !r
  %means = nc.broadcast %mean axes [0] : !r -> !m
  %root = nc.sqrt %means : !m
  // expected-remark@+1 {{raise-rms-norm: rows of 5}}
  %y = nc.div %x, %root : !m
  return %y : !m
}

// CHECK-LABEL: @unbiased
// CHECK-NOT:     nc.rms_norm
func.func @unbiased(%x: !m) -> !m {
  %sum = call @sum_of_squares(%x) : (!m) -> !r
  %count = nc.constant dense<4.0> : !r
  %mean = nc.div %sum, %count : !r
  %scale = nc.rsqrt %mean : !r
  %scales = nc.broadcast %scale axes [0] : !r -> !m
  // expected-remark@+1 {{raise-rms-norm declined: the sum is not divided by the width, 5}}
  %y = nc.mul %x, %scales : !m
  return %y : !m
}

func.func @eps_outside(%x: !m) -> !m {
  %sum = call @sum_of_squares(%x) : (!m) -> !r
  %width = nc.constant dense<5.0> : !r
  %mean = nc.div %sum, %width : !r
  %root = nc.sqrt %mean : !r
  %eps = nc.constant dense<0.25> : !r
  %size = nc.add %root, %eps : !r
  %sizes = nc.broadcast %size axes [0] : !r -> !m
  // expected-remark@+1 {{raise-rms-norm declined: eps is added after the root}}
  %y = nc.div %x, %sizes : !m
  return %y : !m
}

// The shapes fit, but each row's scale goes to a column.
func.func @scales_columns(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %squares = nc.mul %x, %x : tensor<3x3xf32>
  %sum = nc.reduce sum %squares axes [1] : tensor<3x3xf32> -> !r
  %width = nc.constant dense<3.0> : !r
  %mean = nc.div %sum, %width : !r
  %scale = nc.rsqrt %mean : !r
  %scales = nc.broadcast %scale axes [1] : !r -> tensor<3x3xf32>
  // expected-remark@+1 {{raise-rms-norm declined: the squares are not summed along the last axis}}
  %y = nc.mul %x, %scales : tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}
