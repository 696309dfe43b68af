// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-tables --nc-raise=disable=raise-loss | not grep 'nc.linear_cross_entropy '
// RUN: ncc check %s

// The targets run from -1 to 11, so some are negative and some lie past the 7 classes.
!x = tensor<40x3xf32>
!w = tensor<3x7xf32>
!l = tensor<40x7xf32>
!r = tensor<40xf32>
!t = tensor<40xi32>

func.func private @pick(%values: !l, %targets: !t) -> !l {
  %column = nc.iota axis 1 : tensor<40x7xi32>
  %wanted = nc.broadcast %targets axes [0] : !t -> tensor<40x7xi32>
  %hit = nc.compare eq %column, %wanted : tensor<40x7xi32>
  %zero = nc.constant dense<0.0> : !l
  %picked = nc.select %hit, %values, %zero : !l
  return %picked : !l
}

func.func private @terms(%logits: !l, %targets: !t) -> (!r, !r) {
  %weights = nc.exp %logits : !l
  %sum = nc.reduce sum %weights axes [1] : !l -> !r
  %lse = nc.log %sum : !r
  %row = call @pick(%logits, %targets) : (!l, !t) -> !l
  // expected-remark@+1 {{raise-loss: a function of a row of 7 logits}}
  %picked = nc.reduce sum %row axes [1] : !l -> !r
  return %lse, %picked : !r, !r
}

// CHECK-LABEL: @padded_and_capped
// CHECK:         nc.linear_cross_entropy %arg0, %arg1, {{.*}} classes 7
// CHECK:           nc.softcap
// CHECK-NOT:     nc.matmul
func.func @padded_and_capped(%x: !x, %w: tensor<3x8xf32>, %targets: !t) -> !r {
  %padded = nc.matmul %x, %w : !x, tensor<3x8xf32> -> tensor<40x8xf32>
  %real = nc.slice %padded axis 1 from 0 : tensor<40x8xf32> -> !l
  %logits = nc.softcap %real cap 2.0 : !l
  %lse, %picked = call @terms(%logits, %targets) : (!l, !t) -> (!r, !r)
  // expected-remark@+1 {{raise-loss: 7 classes}}
  %losses = nc.sub %lse, %picked : !r
  return %losses : !r
}

// CHECK-LABEL: @log_probability
// CHECK:         nc.linear_cross_entropy
// CHECK-NOT:     nc.matmul
func.func @log_probability(%x: !x, %w: !w, %targets: !t) -> !r {
  %logits = nc.matmul %x, %w : !x, !w -> !l
  %shares = nc.softmax %logits : !l
  %logs = nc.log %shares : !l
  %row = call @pick(%logs, %targets) : (!l, !t) -> !l
  // expected-remark@+1 {{raise-loss: 7 classes}}
  %picked = nc.reduce sum %row axes [1] : !l -> !r
  return %picked : !r
}

// CHECK-LABEL: @ignores_negative_targets
// CHECK-NEXT:    nc.linear_cross_entropy %arg0, %arg1, %arg2
// CHECK-NOT:     nc.select
// CHECK:         return
func.func @ignores_negative_targets(%x: !x, %w: !w, %targets: !t) -> !r {
  %logits = nc.matmul %x, %w : !x, !w -> !l
  %first = nc.constant dense<0> : !t
  %clipped = nc.max %targets, %first : !t
  %lse, %picked = call @terms(%logits, %clipped) : (!l, !t) -> (!r, !r)
  // expected-remark@+1 {{raise-loss: 7 classes}}
  %losses = nc.sub %lse, %picked : !r
  %counts = nc.compare ge %targets, %first : !t
  %zero = nc.constant dense<0.0> : !r
  %kept = nc.select %counts, %losses, %zero : !r
  return %kept : !r
}

// CHECK-LABEL: @with_a_bias
// CHECK-NEXT:    nc.linear_loss(%arg0) times(%arg1) rows(%arg3) shared(%arg2)
// CHECK-NOT:     nc.matmul
func.func @with_a_bias(%x: !x, %w: !w, %bias: tensor<7xf32>, %targets: !t) -> !r {
  %product = nc.matmul %x, %w : !x, !w -> !l
  %biases = nc.broadcast %bias axes [1] : tensor<7xf32> -> !l
  %logits = nc.add %product, %biases : !l
  %lse, %picked = call @terms(%logits, %targets) : (!l, !t) -> (!r, !r)
  %losses = nc.sub %lse, %picked : !r
  return %losses : !r
}

// CHECK-LABEL: @given_logits
func.func @given_logits(%logits: !l, %targets: !t) -> !r {
  %lse, %picked = call @terms(%logits, %targets) : (!l, !t) -> (!r, !r)
  // expected-remark@+1 {{raise-loss declined: the logits do not come from a matmul}}
  %losses = nc.sub %lse, %picked : !r
  return %losses : !r
}
