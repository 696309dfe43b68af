// RUN: ncc-opt %s --split-input-file --verify-diagnostics

!x = tensor<2x5x1x4xf32>
func.func @f(%x: !x, %t: tensor<2x1x1x4xf32>) {
  // expected-error@+1 {{expects a capture that broadcasts to [2, 1, 5, 5], but got [2, 1, 1, 4]}}
  %y, %lse = nc.attention %x, %x, %x captures(%t) : (!x, !x, !x, tensor<2x1x1x4xf32>) -> (!x, tensor<2x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %read: tensor<f32>):
    nc.yield %dot : tensor<f32>
  }
  return
}

// -----

!x = tensor<2x5x1x4xf32>
func.func @f(%x: !x, %t: tensor<5xf32>) {
  // expected-error@+1 {{expects the rank of a capture from 4 to 5, but got 1}}
  %y, %lse = nc.attention %x, %x, %x captures(%t) : (!x, !x, !x, tensor<5xf32>) -> (!x, tensor<2x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %read: tensor<f32>):
    nc.yield %dot : tensor<f32>
  }
  return
}

// -----

!x = tensor<2x5x1x4xf32>
func.func @f(%x: !x, %t: tensor<2x1x1x5xf32>) {
  // expected-error@+1 {{expects the number of region arguments to be 5, but got 4}}
  %y, %lse = nc.attention %x, %x, %x captures(%t) : (!x, !x, !x, tensor<2x1x1x5xf32>) -> (!x, tensor<2x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return
}

// -----

!x = tensor<2x5x1x4xf32>
func.func @f(%x: !x, %t: tensor<1x1x1x1x3xf32>) {
  // expected-error@+1 {{one gather of each row}}
  %y, %lse = nc.attention %x, %x, %x captures(%t) : (!x, !x, !x, tensor<1x1x1x1x3xf32>) -> (!x, tensor<2x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>, %row: tensor<3xf32>):
    // expected-note@+1 {{but got nc.gather}}
    %a = nc.gather %row, %p : tensor<3xf32>, tensor<i32> -> tensor<f32>
    %b = nc.gather %row, %j : tensor<3xf32>, tensor<i32> -> tensor<f32>
    nc.yield %dot : tensor<f32>
  }
  return
}

// -----

!x = tensor<2x5x1x4xf32>
func.func @f(%x: !x, %t: tensor<2x1x1x1xf32>) {
  // expected-error@+1 {{expects live tiles of i1}}
  %y, %lse = nc.attention %x, %x, %x live(%t) : (!x, !x, !x, tensor<2x1x1x1xf32>) -> (!x, tensor<2x1x5xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %p: tensor<i32>, %j: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return
}
