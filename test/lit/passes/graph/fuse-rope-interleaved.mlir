// Interleaved pairs leave the columns of q and k in another order than nc.rope gives them.
// RUN: ncc-opt %s --nc-inline --nc-fuse-composites | FileCheck %s
// RUN: ncc check %s

!x = tensor<1x5x2x8xf32>
!table = tensor<5x4xf32>

func.func private @interleave(%x: !x) -> !x {
  %halves = nc.reshape %x : !x -> tensor<10x2x4xf32>
  %pairs = nc.transpose %halves order [0, 2, 1] : tensor<10x2x4xf32> -> tensor<10x4x2xf32>
  %out = nc.reshape %pairs : tensor<10x4x2xf32> -> !x
  return %out : !x
}

func.func private @attend(%q: !x, %k: !x, %v: !x) -> !x {
  %out, %lse = nc.attention %q, %k, %v causal : (!x, !x, !x) -> (!x, tensor<1x2x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !x
}

// CHECK-LABEL: @both
// CHECK-NEXT:    nc.attention %arg0, %arg1, %arg0 rope(%arg2, %arg3)
func.func @both(%q: !x, %k: !x, %cos: !table, %sin: !table) -> !x {
  %a = nc.rope %q, %cos, %sin : !x, !table
  %b = nc.rope %k, %cos, %sin : !x, !table
  %queries = call @interleave(%a) : (!x) -> !x
  %keys = call @interleave(%b) : (!x) -> !x
  %out = call @attend(%queries, %keys, %q) : (!x, !x, !x) -> !x
  return %out : !x
}

// CHECK-LABEL: @only_queries
// CHECK-NOT:     rope(
func.func @only_queries(%q: !x, %k: !x, %cos: !table, %sin: !table) -> !x {
  %a = nc.rope %q, %cos, %sin : !x, !table
  %b = nc.rope %k, %cos, %sin : !x, !table
  %queries = call @interleave(%a) : (!x) -> !x
  %out = call @attend(%queries, %b, %q) : (!x, !x, !x) -> !x
  return %out : !x
}
