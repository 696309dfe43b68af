// RoPE as PyTorch models spell it, on [batch, heads, time, width].
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc check %s

!x = tensor<2x3x5x12xf32>
!part = tensor<2x3x5x4xf32>
!half = tensor<2x3x5x2xf32>
!rest = tensor<2x3x5x8xf32>
!table = tensor<5x2xf32>
!wide = tensor<5x4xf32>

// GPT-NeoX turns the first columns. Its tables are the first rows of longer ones.
// CHECK-LABEL: @partial
// CHECK:         nc.rope {{.*}} : tensor<2x5x3x4xf32>, tensor<5x2xf32>
// CHECK:         nc.concat
func.func @partial(%x: !x, %cos: tensor<9x2xf32>, %sin: !table) -> !x {
  %turned = nc.slice %x axis 3 from 0 : !x -> !part
  %kept = nc.slice %x axis 3 from 4 : !x -> !rest
  %low = nc.slice %turned axis 3 from 0 : !part -> !half
  %high = nc.slice %turned axis 3 from 2 : !part -> !half
  %negated = nc.neg %high : !half
  %swapped = nc.concat %negated, %low axis 3 : !half, !half -> !part
  %long = nc.concat %cos, %cos axis 1 : tensor<9x2xf32>, tensor<9x2xf32> -> tensor<9x4xf32>
  %cos2 = nc.slice %long axis 0 from 1 : tensor<9x4xf32> -> !wide
  %sin2 = nc.concat %sin, %sin axis 1 : !table, !table -> !wide
  %c = nc.broadcast %cos2 axes [2, 3] : !wide -> !part
  %s = nc.broadcast %sin2 axes [2, 3] : !wide -> !part
  %a = nc.mul %turned, %c : !part
  %b = nc.mul %swapped, %s : !part
  // expected-remark @below {{raise-rope: 5 positions}}
  %sum = nc.add %a, %b : !part
  %out = nc.concat %sum, %kept axis 3 : !part, !rest -> !x
  return %out : !x
}

// The last columns, by halves, and one concat for all.
// CHECK-LABEL: @partial_by_halves
// CHECK:         nc.slice %arg0 axis 3 from 8 : tensor<2x3x5x12xf32> -> tensor<2x3x5x4xf32>
// CHECK:         nc.rope
func.func @partial_by_halves(%x: !x, %cos: !table, %sin: !table) -> !x {
  %kept = nc.slice %x axis 3 from 0 : !x -> !rest
  %low = nc.slice %x axis 3 from 8 : !x -> !half
  %high = nc.slice %x axis 3 from 10 : !x -> !half
  %c = nc.broadcast %cos axes [2, 3] : !table -> !half
  %s = nc.broadcast %sin axes [2, 3] : !table -> !half
  %lc = nc.mul %low, %c : !half
  %ls = nc.mul %low, %s : !half
  %hc = nc.mul %high, %c : !half
  %hs = nc.mul %high, %s : !half
  %first = nc.add %hs, %lc : !half
  %second = nc.sub %hc, %ls : !half
  // expected-remark @below {{raise-rope: 5 positions}}
  %out = nc.concat %kept, %first, %second axis 3 : !rest, !half, !half -> !x
  return %out : !x
}

!pairs = tensor<2x3x5x6x2xf32>
!one = tensor<2x3x5x6x1xf32>
!angles = tensor<5x6xf32>

// GPT-J: x * repeat(cos) + stack(-odd, even) * repeat(sin).
// CHECK-LABEL: @interleaved
// CHECK:         nc.rope {{.*}} : tensor<2x5x3x12xf32>, tensor<5x6xf32>
func.func @interleaved(%x: !x, %cos: !angles, %sin: !angles) -> !x {
  %pairs = nc.reshape %x : !x -> !pairs
  %even = nc.slice %pairs axis 4 from 0 : !pairs -> !one
  %odd = nc.slice %pairs axis 4 from 1 : !pairs -> !one
  %negated = nc.neg %odd : !one
  %stacked = nc.concat %negated, %even axis 4 : !one, !one -> !pairs
  %swapped = nc.reshape %stacked : !pairs -> !x
  %cos2 = nc.broadcast %cos axes [2, 3] : !angles -> !pairs
  %sin2 = nc.broadcast %sin axes [2, 3] : !angles -> !pairs
  %c = nc.reshape %cos2 : !pairs -> !x
  %s = nc.reshape %sin2 : !pairs -> !x
  %a = nc.mul %x, %c : !x
  %b = nc.mul %swapped, %s : !x
  // expected-remark @below {{raise-rope: 5 positions, in interleaved pairs}}
  %out = nc.add %a, %b : !x
  return %out : !x
}

// A product of complex numbers.
// CHECK-LABEL: @complex
// CHECK:         nc.rope {{.*}} : tensor<2x5x3x12xf32>, tensor<5x6xf32>
func.func @complex(%x: !pairs, %cos: !angles, %sin: !angles) -> !pairs {
  %real = nc.slice %x axis 4 from 0 : !pairs -> !one
  %imaginary = nc.slice %x axis 4 from 1 : !pairs -> !one
  %c = nc.broadcast %cos axes [2, 3] : !angles -> !one
  %s = nc.broadcast %sin axes [2, 3] : !angles -> !one
  %rc = nc.mul %real, %c : !one
  %rs = nc.mul %real, %s : !one
  %ic = nc.mul %imaginary, %c : !one
  %is = nc.mul %imaginary, %s : !one
  %first = nc.sub %rc, %is : !one
  %second = nc.add %rs, %ic : !one
  // expected-remark @below {{raise-rope: 5 positions, in interleaved pairs}}
  %out = nc.concat %first, %second axis 4 : !one, !one -> !pairs
  return %out : !pairs
}
