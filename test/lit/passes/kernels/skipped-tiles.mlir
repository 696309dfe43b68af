// A tile that is skipped does not pass on the NaNs of its values, as weights of 0 would.
// RUN: ncc run %s --entry f -o %t.safetensors --threads 1
// RUN: tail -c 4 %t.safetensors | od -An -td4 | FileCheck %s -DNANS=0
// RUN: ncc run %s --entry f -o %t.safetensors --threads 1 --disable skip-tiles
// RUN: tail -c 4 %t.safetensors | od -An -td4 | FileCheck %s -DNANS=256
// CHECK: {{^ *}}[[NANS]]{{$}}

!x = tensor<1x256x1x1xf32>
!p = tensor<1x256x1x1xi32>

// Keys from 32 on are padding, under a finite mask. Values from 128 on are NaN.
func.func @f(%length: tensor<1x1x1x1xi32> {nc.default = 32}) -> tensor<i32> {
  %position = nc.iota axis 1 : !x
  %last = nc.constant dense<127.0> : !x
  %left = nc.sub %last, %position : !x
  %v = nc.sqrt %left : !x
  %q = nc.sin %position : !x
  %y, %lse = nc.attention %q, %q, %v captures(%length)
      : (!x, !x, !x, tensor<1x1x1x1xi32>) -> (!x, tensor<1x1x256xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %end: tensor<i32>):
    %kept = nc.compare lt %j, %end : tensor<i32>
    %low = nc.constant dense<-1.0e9> : tensor<f32>
    %capped = nc.tanh %dot : tensor<f32>
    %score = nc.select %kept, %capped, %low : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  %is_nan = nc.compare ne %y, %y : !x
  %each = nc.convert %is_nan : tensor<1x256x1x1xi1> -> !p
  %count = nc.reduce sum %each axes [0, 1, 2, 3] : !p -> tensor<i32>
  return %count : tensor<i32>
}
