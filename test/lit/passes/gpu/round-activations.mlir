// RUN: ncc-opt %s --nc-round-results --nc-store-bf16 --nc-share-bf16 | FileCheck %s
// RUN: ncc-opt %s --nc-round-results=remarks --nc-store-bf16 --nc-share-bf16=remarks 2>&1 \
// RUN:   | FileCheck %s --check-prefix REMARK
// RUN: ncc-opt %s --nc-round-results=disable=round-results --nc-share-bf16=disable=share-bf16 \
// RUN:   | FileCheck %s --check-prefix OFF
// RUN: ncc check %s --target cuda
// RUN: env PTXSIM_ARCH=sm_90a ncc check %s --target cuda

// OFF-NOT: xbf16
// REMARK-DAG: round-results: result 0 is kept as bf16
// REMARK-DAG: round-results declined: its elements reach a result
// REMARK-DAG: share-bf16: all its users read the bf16 copy

!m = tensor<64x64xf32>
!v = tensor<64xf32>

// The first product is an activation, and the second reaches the result.
// CHECK-LABEL: @two_layers
// CHECK:      %[[FIRST:.*]] = nc.matmul
// CHECK-NEXT: %[[NARROW:.*]] = nc.convert %[[FIRST]] : tensor<64x64xf32> -> tensor<64x64xbf16>
// CHECK-NEXT: %[[WIDE:.*]] = nc.convert %[[NARROW]]
// CHECK-NEXT: nc.tanh %[[WIDE]]
// CHECK:      %[[SECOND:.*]] = nc.matmul
// CHECK-NEXT: nc.neg %[[SECOND]]
func.func @two_layers(%x: !m, %w: !m) -> !m {
  %0 = nc.matmul %x, %w reads bf16 : !m, !m -> !m
  %1 = nc.tanh %0 : !m
  %2 = nc.matmul %1, %w reads bf16 : !m, !m -> !m
  %3 = nc.neg %2 : !m
  return %3 : !m
}

// CHECK-LABEL: @shared
// CHECK:      %[[H:.*]] = nc.sigmoid
// CHECK-NEXT: %[[NARROW:.*]] = nc.convert %[[H]]
// CHECK-NEXT: %[[WIDE:.*]] = nc.convert %[[NARROW]]
// CHECK:      nc.reduce sum %[[WIDE]]
func.func @shared(%x: !m, %w: !m) -> (!m, !v) {
  %h = nc.sigmoid %x : !m
  %0 = nc.matmul %h, %w reads bf16 : !m, !m -> !m
  %1 = nc.reduce sum %h axes [1] : !m -> !v
  return %0, %1 : !m, !v
}

// A matmul reads the decayed weight as bf16, but its update starts from the f32 one.
// CHECK-LABEL: @update
// CHECK: %[[DECAYED:.*]] = nc.mul %arg0
// CHECK: nc.sub %[[DECAYED]],
func.func @update(%w: !m {nc.name = "w", nc.role = "parameter"}, %x: !m) -> (!m {nc.name = "w"}) {
  %decay = nc.constant dense<0.999> : !m
  %decayed = nc.mul %w, %decay : !m
  %step = nc.matmul %x, %decayed reads bf16 : !m, !m -> !m
  %new = nc.sub %decayed, %step : !m
  return %new : !m
}

// CHECK-LABEL: @part_of_an_argument
// CHECK: %[[PART:.*]] = nc.slice
// CHECK: nc.sub %[[PART]],
func.func @part_of_an_argument(%all: tensor<256x64xf32>, %w: !m) -> !m {
  %x = nc.slice %all axis 0 from 64 : tensor<256x64xf32> -> !m
  %step = nc.matmul %x, %w reads bf16 : !m, !m -> !m
  %new = nc.sub %x, %step : !m
  return %new : !m
}
