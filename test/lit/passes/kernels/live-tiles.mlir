// RUN: ncc-opt %s --nc-live-tiles | ncc-opt | FileCheck %s
// RUN: ncc-opt %s --nc-live-tiles=disable=skip-tiles | not grep 'live('
// RUN: ncc check %s --threads 1

!x = tensor<2x200x1x4xf32>
!lse = tensor<2x1x200xf32>
!keep = tensor<2x1x1x200xi1>

// Layers that share a mask share its tiles.
// CHECK-LABEL: @padded
// CHECK:         nc.attention {{.*}} live([[TILES:%[0-9]+]]) causal {{.*}} tensor<2x1x7x7xi1>
// CHECK:         nc.attention {{.*}} live([[TILES]]) causal
func.func @padded(%x: !x, %keep: !keep) -> !x {
  %y, %first = nc.attention %x, %x, %x captures(%keep) causal : (!x, !x, !x, !keep) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %kept: tensor<i1>):
    %never = nc.constant dense<0xFF800000> : tensor<f32>
    %score = nc.select %kept, %dot, %never : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  %z, %second = nc.attention %x, %x, %y captures(%keep) causal : (!x, !x, !x, !keep) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %kept: tensor<i1>):
    %never = nc.constant dense<0xFF800000> : tensor<f32>
    %score = nc.select %kept, %dot, %never : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  return %z : !x
}

// Dot products of 4e6 outweigh a mask of -1e4, so those tiles must stay alive.
// CHECK-LABEL: @outweighed
// CHECK:         nc.attention {{.*}} live(
func.func @outweighed(%v: !x) -> !x {
  %position = nc.iota axis 1 : !x
  %gain = nc.constant dense<5.0> : !x
  %k = nc.mul %position, %gain : !x
  %q = nc.constant dense<1.0e3> : !x
  %y, %lse = nc.attention %q, %k, %v : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    %edge = nc.constant dense<40> : tensor<i32>
    %kept = nc.compare lt %j, %edge : tensor<i32>
    %none = nc.constant dense<0.0> : tensor<f32>
    %low = nc.constant dense<-1.0e4> : tensor<f32>
    %bias = nc.select %kept, %none, %low : tensor<f32>
    %score = nc.add %dot, %bias : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @unmasked
// CHECK-NOT:     live(
func.func @unmasked(%x: !x, %scale: tensor<2x1x200x1xf32>) -> !x {
  %y, %lse = nc.attention %x, %x, %x captures(%scale) causal
      : (!x, !x, !x, tensor<2x1x200x1xf32>) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %gain: tensor<f32>):
    %score = nc.mul %dot, %gain : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  return %y : !x
}
