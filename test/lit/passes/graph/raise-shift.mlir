// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-shift | not grep 'nc.shift '
// RUN: ncc check %s

!x = tensor<2x5x3xf32>

// CHECK-LABEL: @by_pad
// CHECK-NEXT:    nc.shift %arg0 axis 1
func.func @by_pad(%x: !x) -> !x {
  %early = nc.slice %x axis 1 from 0 : !x -> tensor<2x4x3xf32>
  // expected-remark@+1 {{raise-shift: along axis 1}}
  %y = nc.pad %early axis 1 from 1 : tensor<2x4x3xf32> -> !x
  return %y : !x
}

// CHECK-LABEL: @by_concat
// CHECK-NEXT:    nc.shift %arg0 axis 1
func.func @by_concat(%x: !x) -> !x {
  %zeros = nc.constant dense<0.0> : tensor<2x1x3xf32>
  %early = nc.slice %x axis 1 from 0 : !x -> tensor<2x4x3xf32>
  // expected-remark@+1 {{raise-shift: along axis 1}}
  %y = nc.concat %zeros, %early axis 1 : tensor<2x1x3xf32>, tensor<2x4x3xf32> -> !x
  return %y : !x
}

// CHECK-LABEL: @by_two
// CHECK-NOT:     nc.shift
func.func @by_two(%x: !x) -> !x {
  %early = nc.slice %x axis 1 from 0 : !x -> tensor<2x3x3xf32>
  // expected-remark@+1 {{raise-shift declined: it moves by 2, not by 1}}
  %y = nc.pad %early axis 1 from 2 : tensor<2x3x3xf32> -> !x
  return %y : !x
}
