// RUN: ncc-opt %s --nc-fold-constants | FileCheck %s
// RUN: ncc check %s

// CHECK-LABEL: @concat_of_ranges
// CHECK-NOT:     nc.concat
// CHECK:         nc.iota axis 1 : tensor<1x8xi32>
// CHECK:         nc.constant dense<-1>
// CHECK:         nc.broadcast {{.*}} -> tensor<3x8xi32>
func.func @concat_of_ranges() -> tensor<3x8xi32> {
  %first = nc.constant dense<-1> : tensor<3x1xi32>
  %rest = nc.iota axis 1 : tensor<3x7xi32>
  %all = nc.concat %first, %rest axis 1 : tensor<3x1xi32>, tensor<3x7xi32> -> tensor<3x8xi32>
  return %all : tensor<3x8xi32>
}

// CHECK-LABEL: @repeated_rows
// CHECK:         nc.constant dense<{{\[\[}}3, 1, 4]]>
// CHECK:         nc.broadcast
func.func @repeated_rows() -> tensor<2x3xi32> {
  %rows = nc.constant dense<[[3, 1, 4], [3, 1, 4]]> : tensor<2x3xi32>
  return %rows : tensor<2x3xi32>
}

// CHECK-LABEL: @slice_of_arithmetic
// CHECK-NOT:     nc.slice
// CHECK:         nc.compare le {{.*}} : tensor<3x9xi32>
func.func @slice_of_arithmetic() -> tensor<3x9xi1> {
  %i = nc.iota axis 0 : tensor<9x9xi32>
  %j = nc.iota axis 1 : tensor<9x9xi32>
  %mask = nc.compare le %j, %i : tensor<9x9xi32>
  %last = nc.slice %mask axis 0 from 6 : tensor<9x9xi1> -> tensor<3x9xi1>
  return %last : tensor<3x9xi1>
}

// OPT's positions start at 2.
// CHECK-LABEL: @learned_positions
// CHECK-NOT:     nc.gather
// CHECK:         nc.slice %arg0 axis 0 from 2 : tensor<9x4xf32> -> tensor<5x4xf32>
func.func @learned_positions(%table: tensor<9x4xf32>) -> tensor<3x5x4xf32> {
  %time = nc.iota axis 1 : tensor<3x5xi32>
  %two = nc.constant dense<2> : tensor<3x5xi32>
  %ids = nc.add %time, %two : tensor<3x5xi32>
  %rows = nc.gather %table, %ids : tensor<9x4xf32>, tensor<3x5xi32> -> tensor<3x5x4xf32>
  return %rows : tensor<3x5x4xf32>
}

// x[j, 1 + i] of a matrix of 4 by 6, and then a range that runs past its row.
// CHECK-LABEL: @two_indices
// CHECK:         nc.transpose {{.*}} -> tensor<5x4xf32>
// CHECK-COUNT-1: nc.gather
// CHECK-NOT:     nc.gather
func.func @two_indices(%x: tensor<24xf32>) -> (tensor<5x4xf32>, tensor<5x4xf32>) {
  %i = nc.iota axis 0 : tensor<5x4xi32>
  %j = nc.iota axis 1 : tensor<5x4xi32>
  %one = nc.constant dense<1> : tensor<5x4xi32>
  %six = nc.constant dense<6> : tensor<5x4xi32>
  %row = nc.mul %six, %j : tensor<5x4xi32>
  %at = nc.add %row, %i : tensor<5x4xi32>
  %inside = nc.add %at, %one : tensor<5x4xi32>
  %past = nc.add %inside, %one : tensor<5x4xi32>
  %a = nc.gather %x, %inside : tensor<24xf32>, tensor<5x4xi32> -> tensor<5x4xf32>
  %b = nc.gather %x, %past : tensor<24xf32>, tensor<5x4xi32> -> tensor<5x4xf32>
  return %a, %b : tensor<5x4xf32>, tensor<5x4xf32>
}

// A table keeps all the digits of these.
// CHECK-LABEL: @inexact
// CHECK:         nc.concat
func.func @inexact() -> tensor<4x2xf32> {
  %time = nc.iota axis 0 : tensor<4x1xf32>
  %wave = nc.sin %time : tensor<4x1xf32>
  %both = nc.concat %wave, %wave axis 1 : tensor<4x1xf32>, tensor<4x1xf32> -> tensor<4x2xf32>
  return %both : tensor<4x2xf32>
}
