// RUN: ncc-opt %s --nc-resize-batch=rows=7 --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: private @layer
// CHECK:         nc.matmul {{.*}} -> tensor<7x4xf32>
// CHECK:         nc.constant dense<2.000000e+00> : tensor<7x4xf32>
func.func private @layer(%x: tensor<4x4xf32>, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = nc.matmul %x, %w : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  %two = nc.constant dense<2.0> : tensor<4x4xf32>
  %z = nc.add %y, %two : tensor<4x4xf32>
  return %z : tensor<4x4xf32>
}

// Only the axis that carries the batch changes, though others have its length.
// CHECK: @model(%arg0: tensor<7x4xf32> {nc.batch_axis = 0 : i64}, %arg1: tensor<4x4xf32>) -> tensor<7x4xf32>
func.func @model(%x: tensor<4x4xf32> {nc.batch_axis = 0}, %w: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %y = call @layer(%x, %w) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}

// -----

func.func @mixes(%x: tensor<4xf32> {nc.batch_axis = 0}) -> tensor<4xf32> {
  // expected-error@+1 {{cannot change the batch size: nc.softmax mixes the rows of the batch}}
  %y = nc.softmax %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @declared_axis(%x: tensor<4xf32> {nc.batch_axis = 0}, %w: tensor<4xf32>)
    -> (tensor<4xf32> {nc.batch_axis = 0}) {
  // expected-error@+1 {{gives result 0, whose nc.batch_axis does not run over the inputs' rows}}
  return %w : tensor<4xf32>
}

// -----

func.func @loops(%x: tensor<4xf32> {nc.batch_axis = 0}) -> tensor<4xf32> {
  // expected-error@+1 {{nc.loop has a fixed number of trips}}
  %sum = nc.loop() trips 2 teams 1 sums 1 : () -> tensor<4xf32> {
  ^bb0(%total: tensor<4xf32>):
    %next = nc.add %total, %x : tensor<4xf32>
    nc.yield %next : tensor<4xf32>
  }
  return %sum : tensor<4xf32>
}

// -----

func.func @counted_mean(%x: tensor<4xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %sum = nc.reduce sum %x axes [0] : tensor<4xf32> -> tensor<f32>
  %ones = nc.constant dense<1.0> : tensor<4xf32>
  // expected-error@+1 {{nc.reduce may count the rows of the old batch}}
  %rows = nc.reduce sum %ones axes [0] : tensor<4xf32> -> tensor<f32>
  %mean = nc.div %sum, %rows : tensor<f32>
  return %mean : tensor<f32>
}
