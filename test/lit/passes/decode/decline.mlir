// Where positions interact in a way that no cache can follow, `forward` stays.
// RUN: ncc-opt %s --split-input-file --verify-diagnostics --nc-derive-decode | FileCheck %s
// CHECK-COUNT-5: func.func @forward
// CHECK-NOT:     @decode

func.func @forward(%x: tensor<1x8xf32> {nc.time_axis = 1}) -> tensor<1x8xf32> {
  // expected-warning @below {{decoding cannot use a cache: nc.reduce mixes positions}}
  %sum = nc.reduce sum %x axes [1] : tensor<1x8xf32> -> tensor<1xf32>
  %all = nc.broadcast %sum axes [0] : tensor<1xf32> -> tensor<1x8xf32>
  return %all : tensor<1x8xf32>
}

// -----

func.func @forward(%x: tensor<8x8xf32> {nc.time_axis = 0}) -> tensor<8x8xf32> {
  %turned = nc.transpose %x order [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  // expected-warning @below {{nc.add pairs each position with others}}
  %sum = nc.add %x, %turned : tensor<8x8xf32>
  return %sum : tensor<8x8xf32>
}

// -----

// The next token, rather than the one before.
func.func @forward(%x: tensor<1x8xf32> {nc.time_axis = 1}) -> tensor<1x8xf32> {
  // expected-warning @below {{nc.slice mixes positions}}
  %later = nc.slice %x axis 1 from 1 : tensor<1x8xf32> -> tensor<1x7xf32>
  %next = nc.pad %later axis 1 from 0 : tensor<1x7xf32> -> tensor<1x8xf32>
  return %next : tensor<1x8xf32>
}

// -----

!heads = tensor<1x8x1x4xf32>
func.func @forward(%x: !heads {nc.time_axis = 1}) -> !heads {
  // expected-warning @below {{nc.attention is not causal}}
  %out, %lse = nc.attention %x, %x, %x : (!heads, !heads, !heads) -> (!heads, tensor<1x1x8xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !heads
}

// -----

// expected-warning @below {{has no input with an nc.time_axis}}
func.func @forward(%x: tensor<1x8xf32>) -> tensor<1x8xf32> {
  return %x : tensor<1x8xf32>
}
