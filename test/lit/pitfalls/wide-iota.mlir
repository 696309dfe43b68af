// Positions past 2^32 do not wrap.
// RUN: ncc run %s --entry f -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s
// CHECK: result0: 4.29497e+09 4.29497e+09 4.29497e+09 4.29497e+09

func.func @f(%one: tensor<f32> {nc.name = "one", nc.default = 1.0}) -> tensor<4xf32> {
  %i = nc.iota axis 0 : tensor<4294967303xf32>
  %r = nc.slice %i axis 0 from 4294967299 : tensor<4294967303xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}
