// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise --nc-autodiff --nc-simplify | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise=remarks 2>&1 >/dev/null | FileCheck %s --check-prefix=WHY
// RUN: ncc check %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise --nc-autodiff --nc-decompose \
// RUN:   --nc-lower-loss='chunk-bytes=1 min-rows=4 skip-classes=1' -o %t.mlir
// RUN: ncc check %t.mlir

!x = tensor<2x7x3xf32>
!w = tensor<3x9xf32>
!c = tensor<9xf32>
!l = tensor<2x7x9xf32>
!r = tensor<2x7xf32>
!t = tensor<2x7xi32>
!s = tensor<f32>

func.func private @lse(%z: !l) -> !r {
  %powers = nc.exp %z : !l
  %sum = nc.reduce sum %powers axes [2] : !l -> !r
  %lse = nc.log %sum : !r
  return %lse : !r
}

func.func private @log_softmax(%z: !l) -> !l {
  %lse = call @lse(%z) : (!l) -> !r
  %spread = nc.broadcast %lse axes [0, 1] : !r -> !l
  %logs = nc.sub %z, %spread : !l
  return %logs : !l
}

func.func private @nll(%z: !l, %t: !t) -> !r {
  %logs = call @log_softmax(%z) : (!l) -> !l
  %ids = nc.reshape %t : !t -> tensor<2x7x1xi32>
  %taken = nc.take %logs, %ids axis 2 : !l, tensor<2x7x1xi32> -> tensor<2x7x1xf32>
  %picked = nc.reshape %taken : tensor<2x7x1xf32> -> !r
  %nll = nc.neg %picked : !r
  return %nll : !r
}

func.func private @masked_sum(%terms: !r, %t: !t) -> !s {
  %four = nc.constant dense<4> : !t
  %counts = nc.compare ge %t, %four : !t
  %zero = nc.constant dense<0.0> : !r
  %kept = nc.select %counts, %terms, %zero : !r
  %sum = nc.reduce sum %kept axes [0, 1] : !r -> !s
  return %sum : !s
}

func.func private @taken(%x: !x, %w: !w, %t: !t) -> !s {
  %z = nc.matmul %x, %w : !x, !w -> !l
  %nll = call @nll(%z, %t) : (!l, !t) -> !r
  %loss = call @masked_sum(%nll, %t) : (!r, !t) -> !s
  return %loss : !s
}

// CHECK-LABEL: func.func @take_is_the_plain_loss
// CHECK:         nc.linear_cross_entropy_grad
// CHECK-NOT:     nc.matmul
func.func @take_is_the_plain_loss(%x: !x, %w: !w, %t: !t) -> (!s, !x, !w) {
  %r:3 = nc.grad @taken(%x, %w, %t) wrt [0, 1] : (!x, !w, !t) -> (!s, !x, !w)
  return %r#0, %r#1, %r#2 : !s, !x, !w
}

func.func private @edited(%x: !x, %w: !w, %bias: !c, %heat: !s, %t: !t) -> (!s, !s, !s) {
  %product = nc.matmul %x, %w : !x, !w -> !l
  %biases = nc.broadcast %bias axes [2] : !c -> !l
  %scales = nc.broadcast %heat axes [] : !s -> !l
  %biased = nc.add %product, %biases : !l
  %z = nc.mul %biased, %scales : !l
  %nll = call @nll(%z, %t) : (!l, !t) -> !r
  %ce = call @masked_sum(%nll, %t) : (!r, !t) -> !s
  %lse = call @lse(%z) : (!l) -> !r
  %squares = nc.mul %lse, %lse : !r
  %penalty = call @masked_sum(%squares, %t) : (!r, !t) -> !s
  %best = nc.topk %z : !l -> tensor<2x7x1xi32>
  %guess = nc.reshape %best : tensor<2x7x1xi32> -> !t
  %right = nc.compare eq %guess, %t : !t
  %ones = nc.convert %right : tensor<2x7xi1> -> !r
  %accuracy = call @masked_sum(%ones, %t) : (!r, !t) -> !s
  %loss = nc.add %ce, %penalty : !s
  return %loss, %penalty, %accuracy : !s, !s, !s
}

// One op gives every term and every gradient, and the terms share one exponential.
// CHECK-LABEL: func.func @bias_temperature_z_loss_and_accuracy
// CHECK-NOT:     nc.matmul
// CHECK:         nc.linear_loss({{.*}} seeds({{.*}}) wrt [0, 1,
// CHECK:           nc.exp
// CHECK-NOT:     {{nc.exp|nc.linear_loss|nc.matmul}}
func.func @bias_temperature_z_loss_and_accuracy(%x: !x, %w: !w, %bias: !c, %heat: !s, %t: !t)
    -> (!s, !s, !s, !x, !w, !c, !s) {
  %r:7 = nc.grad @edited(%x, %w, %bias, %heat, %t) wrt [0, 1, 2, 3]
      : (!x, !w, !c, !s, !t) -> (!s, !s, !s, !x, !w, !c, !s)
  return %r#0, %r#1, %r#2, %r#3, %r#4, %r#5, %r#6 : !s, !s, !s, !x, !w, !c, !s
}

func.func private @focal(%x: !x, %stored: tensor<9x3xf32>, %weights: !r, %t: !t) -> !s {
  %w = nc.transpose %stored order [1, 0] : tensor<9x3xf32> -> !w
  %z = nc.matmul %x, %w : !x, !w -> !l
  %nll = call @nll(%z, %t) : (!l, !t) -> !r
  %focus = nc.tanh %nll : !r
  %terms = nc.mul %focus, %nll : !r
  %weighted = nc.mul %terms, %weights : !r
  %loss = nc.reduce sum %weighted axes [0, 1] : !r -> !s
  return %loss : !s
}

// CHECK-LABEL: func.func @function_of_the_cross_entropy
// CHECK-NOT:     nc.linear_cross_entropy
// CHECK:         nc.linear_loss({{.*}} wrt [0, 1]
// CHECK-NOT:     {{nc.linear|nc.matmul}}
func.func @function_of_the_cross_entropy(%x: !x, %w: tensor<9x3xf32>, %weights: !r, %t: !t)
    -> (!s, !x, tensor<9x3xf32>, !r) {
  %r:4 = nc.grad @focal(%x, %w, %weights, %t) wrt [0, 1, 2]
      : (!x, tensor<9x3xf32>, !r, !t) -> (!s, !x, tensor<9x3xf32>, !r)
  return %r#0, %r#1, %r#2, %r#3 : !s, !x, tensor<9x3xf32>, !r
}

func.func private @distilled(%x: !x, %w: !w, %y: !x, %v: !w) -> !s {
  %teacher = nc.matmul %y, %v : !x, !w -> !l
  %student = nc.matmul %x, %w : !x, !w -> !l
  %wanted = nc.softmax %teacher : !l
  %logs = call @log_softmax(%student) : (!l) -> !l
  %terms = nc.mul %wanted, %logs : !l
  %loss = nc.reduce sum %terms axes [0, 1, 2] : !l -> !s
  return %loss : !s
}

// CHECK-LABEL: func.func @two_heads
// CHECK:         nc.linear_loss(%arg0, %arg2) times(%arg1, %arg3) {{.*}} wrt [0, 2]
// CHECK-NOT:     {{nc.linear|nc.matmul}}
func.func @two_heads(%x: !x, %w: !w, %y: !x, %v: !w) -> (!s, !x, !w) {
  %r:3 = nc.grad @distilled(%x, %w, %y, %v) wrt [0, 1] : (!x, !w, !x, !w) -> (!s, !x, !w)
  return %r#0, %r#1, %r#2 : !s, !x, !w
}

// logits[:, :-1, :8] with the classes second, against targets[:, 1:].
func.func private @shifted(%x: !x, %w: !w, %t: !t) -> !s {
  %z = nc.matmul %x, %w : !x, !w -> !l
  %early = nc.slice %z axis 1 from 0 : !l -> tensor<2x6x9xf32>
  %real = nc.slice %early axis 2 from 0 : tensor<2x6x9xf32> -> tensor<2x6x8xf32>
  %turned = nc.transpose %real order [0, 2, 1] : tensor<2x6x8xf32> -> tensor<2x8x6xf32>
  %powers = nc.exp %turned : tensor<2x8x6xf32>
  %sum = nc.reduce sum %powers axes [1] : tensor<2x8x6xf32> -> tensor<2x6xf32>
  %lse = nc.log %sum : tensor<2x6xf32>
  %next = nc.slice %t axis 1 from 1 : !t -> tensor<2x6xi32>
  %ids = nc.reshape %next : tensor<2x6xi32> -> tensor<2x1x6xi32>
  %taken = nc.take %turned, %ids axis 1 : tensor<2x8x6xf32>, tensor<2x1x6xi32> -> tensor<2x1x6xf32>
  %picked = nc.reshape %taken : tensor<2x1x6xf32> -> tensor<2x6xf32>
  %nll = nc.sub %lse, %picked : tensor<2x6xf32>
  %loss = nc.reduce sum %nll axes [0, 1] : tensor<2x6xf32> -> !s
  return %loss : !s
}

// CHECK-LABEL: func.func @sliced_and_transposed
// CHECK:         nc.linear_loss(%arg0) times(%arg1) {{.*}} wrt [0, 1]
// CHECK-NOT:     {{nc.linear|nc.matmul}}
func.func @sliced_and_transposed(%x: !x, %w: !w, %t: !t) -> (!s, !x, !w) {
  %r:3 = nc.grad @shifted(%x, %w, %t) wrt [0, 1] : (!x, !w, !t) -> (!s, !x, !w)
  return %r#0, %r#1, %r#2 : !s, !x, !w
}

func.func private @preference(%x: !x, %w: !w, %bias: !c, %t: !t) -> !s {
  %product = nc.matmul %x, %w : !x, !w -> !l
  %biases = nc.broadcast %bias axes [2] : !c -> !l
  %z = nc.add %product, %biases : !l
  %nll = call @nll(%z, %t) : (!l, !t) -> !r
  %sum = call @masked_sum(%nll, %t) : (!r, !t) -> !s
  %loss = nc.sin %sum : !s
  return %loss : !s
}

// No token's gradient is known until all have been summed, so the logits are computed twice.
// CHECK-LABEL: func.func @function_of_the_sum
// CHECK:         nc.linear_loss
// CHECK:         nc.cos
// CHECK:         nc.linear_loss({{.*}} wrt [1]
// CHECK-NOT:     nc.matmul
func.func @function_of_the_sum(%x: !x, %w: !w, %bias: !c, %t: !t) -> (!s, !w) {
  %r:2 = nc.grad @preference(%x, %w, %bias, %t) wrt [1] : (!x, !w, !c, !t) -> (!s, !w)
  return %r#0, %r#1 : !s, !w
}

// CHECK-LABEL: func.func @mean_of_each_class
// CHECK-NOT:     nc.linear
// WHY: raise-loss declined: nc.reduce reduces each class over the tokens
func.func @mean_of_each_class(%x: !x, %w: !w, %t: !t) -> (!r, !c) {
  %z = nc.matmul %x, %w : !x, !w -> !l
  %nll = call @nll(%z, %t) : (!l, !t) -> !r
  %sums = nc.reduce sum %z axes [0, 1] : !l -> !c
  return %nll, %sums : !r, !c
}

// CHECK-LABEL: func.func @neighbours
// CHECK-NOT:     nc.linear
// WHY: raise-loss declined: nc.sub pairs the logits of different tokens
func.func @neighbours(%x: !x, %w: !w) -> (!r, tensor<2x6xf32>) {
  %z = nc.matmul %x, %w : !x, !w -> !l
  %lse = call @lse(%z) : (!l) -> !r
  %early = nc.slice %z axis 1 from 0 : !l -> tensor<2x6x9xf32>
  %late = nc.slice %z axis 1 from 1 : !l -> tensor<2x6x9xf32>
  %change = nc.sub %late, %early : tensor<2x6x9xf32>
  %most = nc.reduce max %change axes [2] : tensor<2x6x9xf32> -> tensor<2x6xf32>
  return %lse, %most : !r, tensor<2x6xf32>
}

// A target past the classes would read the next token's logits.
// CHECK-LABEL: func.func @gather_without_a_range
// CHECK-NOT:     nc.linear
func.func @gather_without_a_range(%x: !x, %w: !w, %t: tensor<14xi32>) -> tensor<14xf32> {
  %z = nc.matmul %x, %w : !x, !w -> !l
  %logs = call @log_softmax(%z) : (!l) -> !l
  %flat = nc.reshape %logs : !l -> tensor<126xf32>
  %row = nc.iota axis 0 : tensor<14xi32>
  %classes = nc.constant dense<9> : tensor<14xi32>
  %start = nc.mul %row, %classes : tensor<14xi32>
  %ids = nc.add %start, %t : tensor<14xi32>
  %picked = nc.gather %flat, %ids : tensor<126xf32>, tensor<14xi32> -> tensor<14xf32>
  return %picked : tensor<14xf32>
}
