// Scalars take the same ways as vectors, and a fold keeps a zero's sign where it shows.
// RUN: ncc run %s --entry f -o %t.out && %{root}/test/tensors show %t.out | FileCheck %s
// RUN: env LD_LIBRARY_PATH=%{build}/ptxsim PTXSIM_SEED=1 PTXSIM_ARCH=sm_80 ncc run %s --entry f --target cuda -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s

// CHECK:      cos: 0.86799{{$}}
// CHECK-NEXT: log_exp: -99.98{{[0-9]*$}}
// CHECK-NEXT: over_difference: inf{{$}}
// CHECK-NEXT: over_sum: inf{{$}}
// CHECK-NEXT: sin: -0.49657{{$}}
// CHECK-NEXT: whole: 32768{{$}}
!f = tensor<f32>
func.func @f(%base: !f {nc.default = 2.0}, %n: !f {nc.default = 15.0},
             %angle: !f {nc.default = 1.0e16}, %low: !f {nc.default = -100.0},
             %nothing: !f {nc.default = 0.0}, %minus_zero: !f {nc.default = -0.0})
    -> (tensor<i32> {nc.name = "whole"}, !f {nc.name = "sin"}, !f {nc.name = "cos"},
        !f {nc.name = "log_exp"}, !f {nc.name = "over_difference"}, !f {nc.name = "over_sum"}) {
  %power = nc.pow %base, %n : !f
  %whole = nc.convert %power : !f -> tensor<i32>
  %sin = nc.sin %angle : !f
  %cos = nc.cos %angle : !f
  // 27 steps of 2^-149.
  %denormal = nc.exp %low : !f
  %log = nc.log %denormal : !f
  %zero = nc.constant dense<0.0> : !f
  %difference = nc.sub %zero, %nothing : !f
  %sum = nc.add %minus_zero, %zero : !f
  %over_difference = nc.div %base, %difference : !f
  %over_sum = nc.div %base, %sum : !f
  return %whole, %sin, %cos, %log, %over_difference, %over_sum : tensor<i32>, !f, !f, !f, !f, !f
}
