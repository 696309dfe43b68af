// RUN: ncc-opt %s --split-input-file --nc-shorten-rows=length=3 --verify-diagnostics | FileCheck %s

// Flattened rows meet a table that is cut in each row. A mean by a constant takes the new count.
// CHECK-LABEL: @flattened(%arg0: tensor<2x3xf32> {{.*}}, %arg1: tensor<8xf32>
// CHECK:         nc.slice %{{.*}} axis 1 from 0 : tensor<2x4xf32> -> tensor<2x3xf32>
// CHECK:         nc.reduce sum %{{.*}} : tensor<6xf32>
// CHECK:         nc.div
// CHECK:         %[[RATIO:.*]] = nc.constant dense<1.3333
// CHECK:         nc.mul %{{.*}}, %[[RATIO]]
func.func @flattened(%x: tensor<2x4xf32> {nc.time_axis = 1}, %w: tensor<8xf32>) -> tensor<f32> {
  %flat = nc.reshape %x : tensor<2x4xf32> -> tensor<8xf32>
  %terms = nc.mul %flat, %w : tensor<8xf32>
  %sum = nc.reduce sum %terms axes [0] : tensor<8xf32> -> tensor<f32>
  %count = nc.constant dense<8.0> : tensor<f32>
  %mean = nc.div %sum, %count : tensor<f32>
  return %mean : tensor<f32>
}

// -----

// The mean is over all positions but the first: 12 terms become 8.
// CHECK-LABEL: @shifted
// CHECK:         nc.constant dense<1.5
func.func @shifted(%x: tensor<4x4xf32> {nc.time_axis = 1}) -> tensor<f32> {
  %later = nc.slice %x axis 1 from 1 : tensor<4x4xf32> -> tensor<4x3xf32>
  %sum = nc.reduce sum %later axes [0, 1] : tensor<4x3xf32> -> tensor<f32>
  %count = nc.constant dense<12.0> : tensor<f32>
  %mean = nc.div %sum, %count : tensor<f32>
  return %mean : tensor<f32>
}

// -----

// CHECK-LABEL: @delayed
// CHECK:         nc.slice %arg0 axis 0 from 0 : tensor<3xf32> -> tensor<2xf32>
// CHECK:         nc.concat {{.*}} -> tensor<3xf32>
func.func @delayed(%x: tensor<8xf32> {nc.time_axis = 0}, %first: tensor<1xf32>) -> tensor<8xf32> {
  %early = nc.slice %x axis 0 from 0 : tensor<8xf32> -> tensor<7xf32>
  %late = nc.concat %first, %early axis 0 : tensor<1xf32>, tensor<7xf32> -> tensor<8xf32>
  return %late : tensor<8xf32>
}

// -----

func.func @unknown_divisor(%x: tensor<4xf32> {nc.time_axis = 0}) -> tensor<f32> {
  %share = nc.constant dense<0.125> : tensor<4xf32>
  %terms = nc.mul %x, %share : tensor<4xf32>
  // expected-error @+1 {{cannot shorten the rows: nc.reduce depends on their length}}
  %sum = nc.reduce sum %terms axes [0] : tensor<4xf32> -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

func.func @blocks(%x: tensor<4xf32> {nc.time_axis = 0}) -> tensor<2x2xf32> {
  // expected-error @+1 {{nc.reshape splits the positions}}
  %pairs = nc.reshape %x : tensor<4xf32> -> tensor<2x2xf32>
  return %pairs : tensor<2x2xf32>
}

// -----

func.func @last(%x: tensor<4xf32> {nc.time_axis = 0}) -> tensor<1xf32> {
  // expected-error @+1 {{nc.slice needs longer ones}}
  %last = nc.slice %x axis 0 from 3 : tensor<4xf32> -> tensor<1xf32>
  return %last : tensor<1xf32>
}
