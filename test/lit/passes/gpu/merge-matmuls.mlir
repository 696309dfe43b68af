// RUN: ncc-opt %s --nc-inline --nc-autodiff --nc-simplify --nc-decompose --nc-merge-matmuls=remarks \
// RUN:   --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-autodiff --nc-simplify --nc-merge-matmuls=disable=merge-matmuls \
// RUN:   | FileCheck %s --check-prefix OFF
// RUN: ncc check %s --target cuda
// RUN: env PTXSIM_ARCH=sm_90a ncc check %s --target cuda

// OFF-NOT: xbf16

!x = tensor<2x40x64xf32>
!y = tensor<2x40x32xf32>
!square = tensor<64x64xf32>
!thin = tensor<64x32xf32>
!flat = tensor<32x64xf32>

func.func private @total(%q: !x, %k: !y, %x: !x) -> tensor<f32> {
  %0 = nc.rms_norm %q eps 1.0e-5 : !x
  %1 = nc.rms_norm %k eps 1.0e-5 : !y
  %2 = nc.concat %1, %1 axis 2 : !y, !y -> !x
  %3 = nc.add %0, %2 : !x
  %4 = nc.add %3, %x : !x
  %5 = nc.tanh %4 : !x
  %6 = nc.reduce sum %5 axes [0, 1, 2] : !x -> tensor<f32>
  return %6 : tensor<f32>
}

func.func private @plain(%x: !x, %wq: !square, %wk: !thin) -> tensor<f32> {
  // expected-remark @+2 {{merge-matmuls: 2 products read their input once}}
  // expected-remark @+1 {{merge-matmuls: the gradients of 2 products take two matmuls}}
  %q = nc.matmul %x, %wq reads bf16 : !x, !square -> !x
  %k = nc.matmul %x, %wk reads bf16 : !x, !thin -> !y
  %0 = func.call @total(%q, %k, %x) : (!x, !y, !x) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @in_by_out
// CHECK:     nc.matmul {{.*}} -> tensor<2x40x96xf32>
// CHECK:     nc.matmul {{.*}} -> tensor<64x96xf32>
// CHECK:     nc.matmul {{.*}} tensor<96x64xf32> -> tensor<2x40x64xf32>
// CHECK-NOT: nc.matmul
func.func @in_by_out(%x: !x, %wq: !square, %wk: !thin) -> (!x, !square, !thin) {
  %0:4 = nc.grad @plain(%x, %wq, %wk) wrt [0, 1, 2]
      : (!x, !square, !thin) -> (tensor<f32>, !x, !square, !thin)
  return %0#1, %0#2, %0#3 : !x, !square, !thin
}

func.func private @flipped(%x: !x, %wk: !flat, %wq: !square) -> tensor<f32> {
  %tq = nc.transpose %wq order [1, 0] : !square -> !square
  %tk = nc.transpose %wk order [1, 0] : !flat -> !thin
  // expected-remark @+2 {{merge-matmuls: 2 products read their input once}}
  // expected-remark @+1 {{merge-matmuls: the gradients of 2 products take two matmuls}}
  %q = nc.matmul %x, %tq reads bf16 : !x, !square -> !x
  %k = nc.matmul %x, %tk reads bf16 : !x, !thin -> !y
  %0 = func.call @total(%q, %k, %x) : (!x, !y, !x) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @out_by_in
// CHECK:     nc.matmul {{.*}} -> tensor<2x40x96xf32>
// CHECK:     nc.matmul {{.*}} -> tensor<96x64xf32>
// CHECK:     nc.matmul {{.*}} tensor<96x64xf32> -> tensor<2x40x64xf32>
// CHECK-NOT: nc.matmul
func.func @out_by_in(%x: !x, %wk: !flat, %wq: !square) -> (!x, !flat, !square) {
  %0:4 = nc.grad @flipped(%x, %wk, %wq) wrt [0, 1, 2]
      : (!x, !flat, !square) -> (tensor<f32>, !x, !flat, !square)
  return %0#1, %0#2, %0#3 : !x, !flat, !square
}

!up = tensor<64x128xf32>
!down = tensor<128x64xf32>
!hidden = tensor<2x40x128xf32>

func.func private @gated(%x: !x, %wg: !up, %wu: !up, %wd: !down) -> tensor<f32> {
  // expected-remark @+2 {{merge-matmuls declined: the product would lose its epilogue}}
  // expected-remark @+1 {{merge-matmuls declined: copying the gradients together would cost}}
  %g = nc.matmul %x, %wg reads bf16 : !x, !up -> !hidden
  // expected-remark @+1 {{merge-matmuls declined: the product would lose its epilogue}}
  %u = nc.matmul %x, %wu reads bf16 : !x, !up -> !hidden
  %0 = nc.mul %g, %u : !hidden
  %1 = nc.matmul %0, %wd reads bf16 : !hidden, !down -> !x
  %2 = nc.mul %1, %1 : !x
  %3 = nc.reduce sum %2 axes [0, 1, 2] : !x -> tensor<f32>
  return %3 : tensor<f32>
}

// CHECK-LABEL: @gate_and_up
// CHECK-NOT: nc.concat
func.func @gate_and_up(%x: !x, %wg: !up, %wu: !up, %wd: !down) -> (!x, !up, !up) {
  %0:4 = nc.grad @gated(%x, %wg, %wu, %wd) wrt [0, 1, 2]
      : (!x, !up, !up, !down) -> (tensor<f32>, !x, !up, !up)
  return %0#1, %0#2, %0#3 : !x, !up, !up
}
