// The gradient of a maximum looks for the element that equals it. A norm sums in another order when
// the maximum's loop computes it, so both must read one stored copy.
// RUN: ncc-opt %s --nc-autodiff --nc-decompose --nc-fuse=remarks --verify-diagnostics=only-expected -o /dev/null
// RUN: ncc check %s

!x = tensor<3x40x6xf32>

func.func private @peaks(%x: !x) -> tensor<f32> {
  // expected-remark@+1 {{stays apart: it is compared with its maximum}}
  %normed = nc.rms_norm %x eps 0.01 : !x
  %peak = nc.reduce max %normed axes [0, 2] : !x -> tensor<40xf32>
  %sum = nc.reduce sum %peak axes [0] : tensor<40xf32> -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @slope(%x: !x) -> !x {
  %sum, %dx = nc.grad @peaks(%x) wrt [0] : (!x) -> (tensor<f32>, !x)
  return %dx : !x
}
