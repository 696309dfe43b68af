// RUN: ncc check %s --threads 2
// RUN: ncc check %s --target cuda
// RUN: env PTXSIM_ARCH=sm_90a ncc check %s --target cuda --entry experts

// The ops keep the batch apart, so it can be resized and sliced.
// RUN: ncc-opt %s --nc-inline --nc-autodiff --nc-decompose --nc-split-batch=micro-batch=2 \
// RUN:   | FileCheck %s
// RUN: ncc check %s --entry experts --set batch_size=6 --memory-budget 1

!tokens = tensor<4x19x64xf32>
!chosen = tensor<4x19x8xf32>
!ids = tensor<4x19x8xi32>

func.func private @route(%x: !tokens, %scores: !tokens) -> tensor<f32> {
  %normed = nc.layer_norm %x eps 1.0e-5 : !tokens
  %running = nc.cumsum %normed axis 1 : !tokens
  %best = nc.topk %scores : !tokens -> !ids
  %gates = nc.take %running, %best axis 2 : !tokens, !ids -> !chosen
  %spread = nc.scatter %scores, %best, %gates axis 2 : !tokens, !ids, !chosen
  %squares = nc.mul %spread, %spread : !tokens
  %loss = nc.reduce sum %squares axes [0, 1, 2] : !tokens -> tensor<f32>
  return %loss : tensor<f32>
}

// CHECK-LABEL: @experts
// CHECK:       nc.loop
// CHECK:       nc.topk {{.*}} -> tensor<2x19x8xi32>
func.func @experts(%x: !tokens {nc.batch_axis = 0}, %scores: !tokens {nc.batch_axis = 0})
    -> (tensor<f32>, !tokens) {
  %loss, %dx = nc.grad @route(%x, %scores) wrt [0] : (!tokens, !tokens) -> (tensor<f32>, !tokens)
  return %loss, %dx : tensor<f32>, !tokens
}

// A GPU takes the best of each run first.
func.func @long_rows(%x: tensor<2x5003xf32>, %ties: tensor<3x700xi32> {nc.range = array<i64: -9, 9>})
    -> (tensor<2x5003xf32>, tensor<2x20xi32>, tensor<3x1xi32>, tensor<3x700xi32>) {
  %0 = nc.cumsum %x axis 1 reverse : tensor<2x5003xf32>
  %1 = nc.topk %x : tensor<2x5003xf32> -> tensor<2x20xi32>
  %2 = nc.topk %ties : tensor<3x700xi32> -> tensor<3x1xi32>
  %3 = nc.topk %ties : tensor<3x700xi32> -> tensor<3x700xi32>
  return %0, %1, %2, %3 : tensor<2x5003xf32>, tensor<2x20xi32>, tensor<3x1xi32>, tensor<3x700xi32>
}

// Many terms for each element are added in runs.
func.func @histogram(%bins: tensor<3x2xf32>, %ids: tensor<1001x2xi32> {nc.range = array<i64: -1, 4>},
                     %terms: tensor<1001x2xf32>) -> tensor<3x2xf32> {
  %0 = nc.scatter %bins, %ids, %terms axis 0 : tensor<3x2xf32>, tensor<1001x2xi32>, tensor<1001x2xf32>
  return %0 : tensor<3x2xf32>
}
