// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-rope | not grep 'nc.rope '
// RUN: ncc check %s

!x = tensor<2x5x3x4xf32>
!half = tensor<2x5x3x2xf32>
!table = tensor<5x2xf32>
!wide = tensor<5x4xf32>

func.func private @products(%x: !x, %cos: !table, %sin: !table) -> (!half, !half, !half, !half) {
  %low = nc.slice %x axis 3 from 0 : !x -> !half
  %high = nc.slice %x axis 3 from 2 : !x -> !half
  %c = nc.broadcast %cos axes [1, 3] : !table -> !half
  %s = nc.broadcast %sin axes [1, 3] : !table -> !half
  %lc = nc.mul %low, %c : !half
  %ls = nc.mul %s, %low : !half
  %hc = nc.mul %c, %high : !half
  %hs = nc.mul %high, %s : !half
  return %lc, %ls, %hc, %hs : !half, !half, !half, !half
}

func.func private @swap(%x: !x, %cos: !wide, %sin: !wide) -> (!x, !x) {
  %low = nc.slice %x axis 3 from 0 : !x -> !half
  %high = nc.slice %x axis 3 from 2 : !x -> !half
  %negated = nc.neg %high : !half
  %swapped = nc.concat %negated, %low axis 3 : !half, !half -> !x
  %c = nc.broadcast %cos axes [1, 3] : !wide -> !x
  %s = nc.broadcast %sin axes [1, 3] : !wide -> !x
  %straight = nc.mul %x, %c : !x
  %turned = nc.mul %swapped, %s : !x
  return %straight, %turned : !x, !x
}

// CHECK-LABEL: @forwards
// CHECK-NEXT:    nc.rope %arg0, %arg1, %arg2
// CHECK-NEXT:    return
func.func @forwards(%x: !x, %cos: !table, %sin: !table) -> !x {
  %lc, %ls, %hc, %hs = call @products(%x, %cos, %sin) : (!x, !table, !table) -> (!half, !half, !half, !half)
  %first = nc.sub %lc, %hs : !half
  %second = nc.add %ls, %hc : !half
  // expected-remark@+1 {{raise-rope: 5 positions}}
  %y = nc.concat %first, %second axis 3 : !half, !half -> !x
  return %y : !x
}

// CHECK-LABEL: @backwards
// CHECK-NEXT:    %[[SIN:.*]] = nc.neg %arg2
// CHECK-NEXT:    nc.rope %arg0, %arg1, %[[SIN]]
func.func @backwards(%x: !x, %cos: !table, %sin: !table) -> !x {
  %lc, %ls, %hc, %hs = call @products(%x, %cos, %sin) : (!x, !table, !table) -> (!half, !half, !half, !half)
  %first = nc.add %lc, %hs : !half
  %second = nc.sub %hc, %ls : !half
  // expected-remark@+1 {{raise-rope: 5 positions}}
  %y = nc.concat %first, %second axis 3 : !half, !half -> !x
  return %y : !x
}

// CHECK-LABEL: @rotate_half
// CHECK-NEXT:    nc.rope %arg0, %arg1, %arg2
func.func @rotate_half(%x: !x, %cos: !table, %sin: !table) -> !x {
  %c = nc.concat %cos, %cos axis 1 : !table, !table -> !wide
  %s = nc.concat %sin, %sin axis 1 : !table, !table -> !wide
  %straight, %turned = call @swap(%x, %c, %s) : (!x, !wide, !wide) -> (!x, !x)
  // expected-remark@+1 {{raise-rope: 5 positions}}
  %y = nc.add %straight, %turned : !x
  return %y : !x
}

// CHECK-LABEL: @wrong_sign
// CHECK-NOT:     nc.rope
func.func @wrong_sign(%x: !x, %cos: !table, %sin: !table) -> !x {
  %lc, %ls, %hc, %hs = call @products(%x, %cos, %sin) : (!x, !table, !table) -> (!half, !half, !half, !half)
  %first = nc.add %lc, %hs : !half
  %second = nc.add %ls, %hc : !half
  // expected-remark@+1 {{raise-rope declined: the four products do not form a rotation}}
  %y = nc.concat %first, %second axis 3 : !half, !half -> !x
  return %y : !x
}

func.func @unknown_tables(%x: !x, %cos: !wide, %sin: !wide) -> !x {
  %straight, %turned = call @swap(%x, %cos, %sin) : (!x, !wide, !wide) -> (!x, !x)
  // expected-remark@+1 {{raise-rope declined: the two halves of a table are not known to be equal}}
  %y = nc.add %straight, %turned : !x
  return %y : !x
}
