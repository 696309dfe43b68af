// Spellings of imported models, which must resize, shorten and split.
// RUN: split-file %s %t
// RUN: ncc-opt %t/tied-index.mlir --nc-resize-batch=rows=1 | FileCheck %s --check-prefix=INDEX
// RUN: ncc check %t/tied-index.mlir --set batch_size=1
// RUN: ncc-opt %t/one-row.mlir --nc-resize-batch=rows=3 | FileCheck %s --check-prefix=ROW
// RUN: ncc check %t/one-row.mlir --set batch_size=3
// RUN: ncc-opt %t/dropout.mlir --nc-resize-batch=rows=3 | FileCheck %s --check-prefix=DROPOUT
// RUN: ncc-opt %t/mean.mlir --nc-resize-batch=rows=3 --nc-shorten-rows=length=2 --nc-simplify \
// RUN:   | FileCheck %s --check-prefix=MEAN
// RUN: ncc-opt %t/labels.mlir --nc-shorten-rows=length=3 | FileCheck %s --check-prefix=LABELS
// RUN: ncc check %t/layer.mlir --set batch_size=5
// RUN: ncc check %t/time-major.mlir --set batch_size=6 --set micro_batch_size=2
// RUN: ncc-opt %t/roll.mlir --nc-shorten-rows=length=3 | FileCheck %s --check-prefix=ROLL
// RUN: ncc-opt %t/per-row.mlir --nc-resize-batch=rows=3 --nc-shorten-rows=length=2 \
// RUN:   | FileCheck %s --check-prefix=PER-ROW

//--- tied-index.mlir
// position_ids[arange(batch), i], and the same look-up in an input.
// INDEX-NOT: nc.gather
// INDEX:     return {{.*}} : tensor<1x4xi32>
!ids = tensor<4x4xi32>
func.func @f(%tokens: !ids {nc.batch_axis = 0}) -> (!ids {nc.batch_axis = 0}) {
  %row = nc.iota axis 0 : !ids
  %time = nc.iota axis 1 : !ids
  %length = nc.constant dense<4> : !ids
  %first = nc.mul %row, %length : !ids
  %at = nc.add %first, %time : !ids
  %positions = nc.reshape %time : !ids -> tensor<16xi32>
  %flat = nc.reshape %tokens : !ids -> tensor<16xi32>
  %a = nc.gather %positions, %at : tensor<16xi32>, !ids -> !ids
  %b = nc.gather %flat, %at : tensor<16xi32>, !ids -> !ids
  %sum = nc.add %a, %b : !ids
  return %sum : !ids
}

//--- one-row.mlir
// An example batch of one row meets weights with no broadcast.
// ROW: nc.broadcast %arg1 axes [0, 1] : tensor<1x4xf32> -> tensor<3x4xf32>
// ROW: nc.broadcast %arg2 axes [1] : tensor<4xf32> -> tensor<3x4xf32>
// ROW: return {{.*}} : tensor<12xf32>
func.func @f(%x: tensor<1x4xf32> {nc.batch_axis = 0}, %w: tensor<1x4xf32>, %v: tensor<4xf32>)
    -> tensor<4xf32> {
  %sum = nc.add %x, %w : tensor<1x4xf32>
  %flat = nc.reshape %sum : tensor<1x4xf32> -> tensor<4xf32>
  %product = nc.mul %flat, %v : tensor<4xf32>
  return %product : tensor<4xf32>
}

//--- dropout.mlir
// DROPOUT: nc.random {{.*}} -> tensor<3x4xf32>
!x = tensor<1x4xf32>
func.func @f(%x: !x {nc.batch_axis = 0}, %seed: tensor<i32>) -> !x {
  %draw = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !x
  %rate = nc.constant dense<0.5> : !x
  %kept = nc.compare gt %draw, %rate : !x
  %zero = nc.constant dense<0.0> : !x
  %out = nc.select %kept, %x, %zero : !x
  return %out : !x
}

//--- mean.mlir
// The count is tied to x until the sizes are settled.
// MEAN-NOT: nc.compare
// MEAN:     nc.constant dense<6.0
!x = tensor<4x4xf32>
func.func @f(%x: !x {nc.batch_axis = 0, nc.time_axis = 1}) -> tensor<f32> {
  %sum = nc.reduce sum %x axes [0, 1] : !x -> tensor<f32>
  %same = nc.compare eq %x, %x : !x
  %true = nc.constant dense<true> : tensor<4x4xi1>
  %each = nc.or %same, %true : tensor<4x4xi1>
  %ones = nc.convert %each : tensor<4x4xi1> -> !x
  %count = nc.reduce sum %ones axes [0, 1] : !x -> tensor<f32>
  %mean = nc.div %sum, %count : tensor<f32>
  return %mean : tensor<f32>
}

//--- labels.mlir
// Hugging Face pads the labels with -100, and moves them one to the left.
// LABELS: nc.concat {{.*}} : tensor<2x3xi32>, tensor<2x1xi32> -> tensor<2x4xi32>
// LABELS: nc.slice {{.*}} axis 1 from 1 : tensor<2x4xi32> -> tensor<2x3xi32>
func.func @f(%labels: tensor<2x8xi32> {nc.time_axis = 1}) -> tensor<2x8xi32> {
  %ignored = nc.constant dense<-100> : tensor<2x1xi32>
  %padded = nc.concat %labels, %ignored axis 1 : tensor<2x8xi32>, tensor<2x1xi32> -> tensor<2x9xi32>
  %next = nc.slice %padded axis 1 from 1 : tensor<2x9xi32> -> tensor<2x8xi32>
  return %next : tensor<2x8xi32>
}

//--- layer.mlir
// A layer is given a mask that has the batch's size.
!x = tensor<2x4xf32>
func.func private @layer(%x: !x, %mask: !x) -> !x {
  %out = nc.mul %x, %mask : !x
  return %out : !x
}
func.func @f(%x: !x {nc.batch_axis = 0}) -> !x {
  %mask = nc.iota axis 1 : !x
  %out = call @layer(%x, %mask) : (!x, !x) -> !x
  return %out : !x
}

//--- time-major.mlir
// A linear layer on [time, batch] flattened, as in torch.nn.MultiheadAttention.
func.func private @loss(%x: tensor<2x5x4xf32>, %w: tensor<4x3xf32>, %bias: tensor<3xf32>)
    -> tensor<f32> {
  %turned = nc.transpose %x order [1, 0, 2] : tensor<2x5x4xf32> -> tensor<5x2x4xf32>
  %flat = nc.reshape %turned : tensor<5x2x4xf32> -> tensor<10x4xf32>
  %product = nc.matmul %flat, %w : tensor<10x4xf32>, tensor<4x3xf32> -> tensor<10x3xf32>
  %biases = nc.broadcast %bias axes [1] : tensor<3xf32> -> tensor<10x3xf32>
  %sum = nc.add %product, %biases : tensor<10x3xf32>
  %split = nc.reshape %sum : tensor<10x3xf32> -> tensor<5x2x3xf32>
  %out = nc.tanh %split : tensor<5x2x3xf32>
  %loss = nc.reduce sum %out axes [0, 1, 2] : tensor<5x2x3xf32> -> tensor<f32>
  return %loss : tensor<f32>
}
func.func @f(%x: tensor<2x5x4xf32> {nc.batch_axis = 0}, %w: tensor<4x3xf32>, %bias: tensor<3xf32>)
    -> (tensor<f32>, tensor<4x3xf32>) {
  %loss, %gradient = nc.grad @loss(%x, %w, %bias) wrt [1]
      : (tensor<2x5x4xf32>, tensor<4x3xf32>, tensor<3xf32>) -> (tensor<f32>, tensor<4x3xf32>)
  return %loss, %gradient : tensor<f32>, tensor<4x3xf32>
}

//--- roll.mlir
// previous = x.roll(1); previous[0] = 0
// ROLL: nc.slice %arg0 axis 0 from 0 : tensor<3xf32> -> tensor<2xf32>
func.func @f(%x: tensor<8xf32> {nc.time_axis = 0}) -> tensor<8xf32> {
  %last = nc.slice %x axis 0 from 7 : tensor<8xf32> -> tensor<1xf32>
  %early = nc.slice %x axis 0 from 0 : tensor<8xf32> -> tensor<7xf32>
  %rolled = nc.concat %last, %early axis 0 : tensor<1xf32>, tensor<7xf32> -> tensor<8xf32>
  %kept = nc.slice %rolled axis 0 from 1 : tensor<8xf32> -> tensor<7xf32>
  %previous = nc.pad %kept axis 0 from 1 : tensor<7xf32> -> tensor<8xf32>
  return %previous : tensor<8xf32>
}

//--- per-row.mlir
// A sum that is only there to be differentiated, as for a custom backward.
// PER-ROW: nc.grad {{.*}} -> (tensor<f32>, tensor<3x2xf32>)
!x = tensor<2x4xf32>
func.func private @product(%a: !x, %b: !x) -> tensor<f32> {
  %terms = nc.mul %a, %b : !x
  %sum = nc.reduce sum %terms axes [0, 1] : !x -> tensor<f32>
  return %sum : tensor<f32>
}
func.func @f(%x: !x {nc.batch_axis = 0, nc.time_axis = 1}) -> !x {
  %half = nc.constant dense<0.5> : !x
  %slope = nc.mul %x, %half : !x
  %sum, %gradient = nc.grad @product(%x, %slope) wrt [0] : (!x, !x) -> (tensor<f32>, !x)
  return %gradient : !x
}
