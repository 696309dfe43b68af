// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-softcap | not grep 'nc.softcap '
// RUN: ncc check %s

!m = tensor<3x5xf32>

// CHECK-LABEL: @quotient_spelling
// CHECK-NEXT:    nc.softcap %arg0 cap 3.0
// CHECK-NEXT:    return
func.func @quotient_spelling(%x: !m) -> !m {
  %cap = nc.constant dense<3.0> : !m
  %scaled = nc.div %x, %cap : !m
  %tanh = nc.tanh %scaled : !m
  // expected-remark@+1 {{raise-softcap: cap 3.00}}
  %y = nc.mul %cap, %tanh : !m
  return %y : !m
}

// CHECK-LABEL: @reciprocal_spelling
// CHECK-NEXT:    nc.softcap %arg0 cap 3.0
// CHECK-NEXT:    return
func.func @reciprocal_spelling(%x: !m) -> !m {
  %cap = nc.constant dense<3.0> : !m
  %third = nc.constant dense<0.333333343> : !m
  %scaled = nc.mul %third, %x : !m
  %tanh = nc.tanh %scaled : !m
  // expected-remark@+1 {{raise-softcap: cap 3.00}}
  %y = nc.mul %tanh, %cap : !m
  return %y : !m
}

// CHECK-LABEL: @two_constants
// CHECK-NOT:     nc.softcap
func.func @two_constants(%x: !m) -> !m {
  %cap = nc.constant dense<3.0> : !m
  %other = nc.constant dense<3.001> : !m
  %scaled = nc.div %x, %other : !m
  %tanh = nc.tanh %scaled : !m
  // expected-remark@+1 {{raise-softcap declined: tanh's input is not divided by the cap}}
  %y = nc.mul %cap, %tanh : !m
  return %y : !m
}
