// DEFINE: %{opt} = ncc-opt --nc-inline --nc-autodiff --nc-simplify --nc-decompose --nc-round-results \
// DEFINE:   --nc-store-bf16 --nc-share-bf16
// RUN: %{opt} %s --nc-shrink-saved=remarks --verify-diagnostics --nc-fuse=extras | FileCheck %s
// RUN: grep -v expected- %s | %{opt} -o %t.mlir
// RUN: grep -v expected- %s | %{opt} --nc-shrink-saved=disable=recover-saved,save-bf16 -o %t.off
// RUN: diff %t.mlir %t.off
// RUN: ncc check %s --target cuda
// RUN: env PTXSIM_ARCH=sm_90a ncc check %s --target cuda

!x = tensor<80x64xf32>
!w = tensor<64x64xf32>
!s = tensor<f32>

func.func private @head(%h: !x, %w: !w) -> !s {
  %0 = nc.matmul %h, %w reads bf16 : !x, !w -> !x
  %1 = nc.mul %0, %0 : !x
  %2 = nc.reduce sum %1 axes [0, 1] : !x -> !s
  return %2 : !s
}

func.func private @squared(%x: !x, %up: !w, %down: !w) -> !s {
  %zero = nc.constant dense<0.0> : !x
  %0 = nc.matmul %x, %up reads bf16 : !x, !w -> !x
  %1 = nc.max %0, %zero : !x
  // expected-remark @+1 {{recover-saved: the backward pass takes the root of this square}}
  %2 = nc.mul %1, %1 : !x
  %3 = func.call @head(%2, %down) : (!x, !w) -> !s
  return %3 : !s
}

// CHECK-LABEL: @squared_relu
// CHECK: nc.launch @matmul_max{{.*}} -> tensor<80x64xbf16>
func.func @squared_relu(%x: !x, %up: !w, %down: !w) -> (!w, !w) {
  %0:3 = nc.grad @squared(%x, %up, %down) wrt [1, 2] : (!x, !w, !w) -> (!s, !w, !w)
  return %0#1, %0#2 : !w, !w
}

func.func private @twice(%x: !x, %up: !w, %down: !w) -> !s {
  %zero = nc.constant dense<0.0> : !x
  %0 = nc.matmul %x, %up reads bf16 : !x, !w -> !x
  %1 = nc.max %0, %zero : !x
  // expected-remark @+1 {{recover-saved declined: the backward pass needs more than the ReLU}}
  %2 = nc.mul %1, %1 : !x
  %3 = func.call @head(%2, %down) : (!x, !w) -> !s
  %4 = nc.mul %0, %0 : !x
  %5 = nc.reduce sum %4 axes [0, 1] : !x -> !s
  %6 = nc.add %3, %5 : !s
  return %6 : !s
}

func.func @negative_part_matters(%x: !x, %up: !w, %down: !w) -> (!w, !w) {
  %0:3 = nc.grad @twice(%x, %up, %down) wrt [1, 2] : (!x, !w, !w) -> (!s, !w, !w)
  return %0#1, %0#2 : !w, !w
}

func.func private @normed(%table: !x, %ids: tensor<80xi32>, %x: !x, %gain: !s, %w: !w) -> !s {
  // expected-remark @+2 {{save-bf16: is saved as bf16 for the backward pass}}
  // expected-remark @+1 {{save-bf16: reads its rows as bf16}}
  %0 = nc.gather %table, %ids : !x, tensor<80xi32> -> !x
  %1 = nc.broadcast %gain axes [] : !s -> !x
  %2 = nc.mul %0, %1 : !x
  %3 = nc.add %2, %x : !x
  // expected-remark @+1 {{recover-saved: the backward pass undoes this norm}}
  %4 = nc.rms_norm %3 eps 1.0e-5 : !x
  %5 = func.call @head(%4, %w) : (!x, !w) -> !s
  return %5 : !s
}

// No activation passes between two kernels as f32.
// CHECK-LABEL: @norm
// CHECK-NOT: nc.launch {{.*}} -> {{.*}}tensor<80x64xf32>
// CHECK:     nc.launch @scatter_add
func.func @norm(%table: !x, %ids: tensor<80xi32>, %x: !x, %gain: !s, %w: !w) -> (!x, !s, !w) {
  %0:4 = nc.grad @normed(%table, %ids, %x, %gain, %w) wrt [0, 3, 4]
      : (!x, tensor<80xi32>, !x, !s, !w) -> (!s, !x, !s, !w)
  return %0#1, %0#2, %0#3 : !x, !s, !w
}

// A rounded angle would give another cosine, so it gets no remark.
func.func private @wave(%x: !x, %y: !x, %w: !w) -> !s {
  %0 = nc.mul %x, %y : !x
  %1 = nc.sin %0 : !x
  %2 = func.call @head(%1, %w) : (!x, !w) -> !s
  return %2 : !s
}

func.func @not_a_factor(%x: !x, %y: !x, %w: !w) -> !x {
  %0:2 = nc.grad @wave(%x, %y, %w) wrt [0] : (!x, !x, !w) -> (!s, !x)
  return %0#1 : !x
}
