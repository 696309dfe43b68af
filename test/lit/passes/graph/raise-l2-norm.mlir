// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-l2-norm | not grep 'nc.l2_norm '
// RUN: ncc check %s

!m = tensor<3x5xf32>
!r = tensor<3xf32>

// CHECK-LABEL: @over_length
// CHECK-NEXT:    nc.l2_norm %arg0 eps 2.500000e-01
// CHECK-NEXT:    return
func.func @over_length(%x: !m) -> !m {
  %two = nc.constant dense<2.0> : !m
  %squares = nc.pow %x, %two : !m
  %sum = nc.reduce sum %squares axes [1] : !m -> !r
  %length = nc.sqrt %sum : !r
  %eps = nc.constant dense<0.25> : !r
  %size = nc.add %eps, %length : !r
  %sizes = nc.broadcast %size axes [0] : !r -> !m
  // expected-remark@+1 {{raise-l2-norm: rows of 5}}
  %y = nc.div %x, %sizes : !m
  return %y : !m
}

// CHECK-LABEL: @eps_inside
// CHECK-NOT:     nc.l2_norm
func.func @eps_inside(%x: !m) -> !m {
  %squares = nc.mul %x, %x : !m
  %sum = nc.reduce sum %squares axes [1] : !m -> !r
  %eps = nc.constant dense<0.25> : !r
  %shifted = nc.add %sum, %eps : !r
  %scale = nc.rsqrt %shifted : !r
  %scales = nc.broadcast %scale axes [0] : !r -> !m
  // expected-remark@+1 {{raise-l2-norm declined: eps is under the root}}
  %y = nc.mul %x, %scales : !m
  return %y : !m
}
