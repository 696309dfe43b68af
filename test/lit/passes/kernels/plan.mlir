// RUN: ncc-opt %s --nc-fuse=disable=all --nc-plan=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse=disable=all --nc-plan=disable=reuse-buffers,in-place | FileCheck %s --check-prefix=OFF
// RUN: ncc-opt %s --nc-fuse=disable=all --nc-plan=linger=1 | FileCheck %s --check-prefix=LINGER
// RUN: not ncc-opt %s --nc-plan 2>&1 | FileCheck %s --check-prefix=UNFUSED
// RUN: ncc check %s
// RUN: ncc check %s --disable fuse-map,fuse-sibling,fuse-epilogue

// UNFUSED: error: nc-plan cannot take nc.matmul; run nc-fuse first

!m = tensor<4x4xf32>

// A matmul cannot write over its operand, so two buffers take turns.
// CHECK-LABEL: @reuses_buffers
// CHECK-SAME:    nc.frame_bytes = 128
// OFF-LABEL:   @reuses_buffers
// OFF-SAME:      nc.frame_bytes = 192
// LINGER-LABEL: @reuses_buffers
// LINGER-SAME:    nc.frame_bytes = 192
func.func @reuses_buffers(%x: !m) -> !m {
  %a = nc.matmul %x, %x : !m, !m -> !m
  %b = nc.matmul %a, %x : !m, !m -> !m
  %c = nc.matmul %b, %x : !m, !m -> !m
  %d = nc.matmul %c, %x : !m, !m -> !m
  return %d : !m
}

// CHECK-LABEL: @in_place
// CHECK-SAME:    nc.frame_bytes = 64
// OFF-LABEL:   @in_place
// OFF-SAME:      nc.frame_bytes = 128
func.func @in_place(%x: !m) -> !m {
  %a = nc.sin %x : !m
  %b = nc.cos %a : !m
  %c = nc.tanh %b : !m
  return %c : !m
}

// CHECK-LABEL: @update_waits
// CHECK-NEXT:    nc.launch @matmul
// CHECK-NEXT:    nc.launch @tanh
// CHECK-NEXT:    return
func.func @update_waits(%w: !m {nc.name = "w", nc.role = "parameter"}) -> (!m {nc.name = "w"}, !m) {
  %next = nc.tanh %w : !m
  %y = nc.matmul %w, %w : !m, !m -> !m
  return %next, %y : !m, !m
}

// CHECK-LABEL: @update_is_copied
// CHECK:         nc.launch @copy
func.func @update_is_copied(%w: !m {nc.name = "w", nc.role = "parameter"}) -> (!m {nc.name = "w"}, !m) {
  // expected-remark@+1 {{in-place declined: the old value is still needed}}
  %next = nc.tanh %w : !m
  %y = nc.matmul %w, %next : !m, !m -> !m
  return %next, %y : !m, !m
}
