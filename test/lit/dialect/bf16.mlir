// RUN: ncc check %s
// RUN: sed 's/^!wide = .*/!wide = tensor<37xi32>/' %s | not ncc-opt 2>&1 | FileCheck %s --check-prefix WRONG

// WRONG: converts bf16 and FP8 only from and to f32

!x = tensor<37xf32>
!wide = tensor<37xf32>

func.func private @round(%x: !x) -> !wide {
  %narrow = nc.convert %x : !x -> tensor<37xbf16>
  %wide = nc.convert %narrow : tensor<37xbf16> -> !wide
  return %wide : !wide
}

func.func @rounded(%x: !x) -> !wide {
  %y = call @round(%x) : (!x) -> !wide
  return %y : !wide
}
