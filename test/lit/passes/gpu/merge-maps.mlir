// RUN: ncc-opt %s --nc-split-sums=rows-first --nc-fuse=extras --nc-merge-maps | FileCheck %s
// RUN: ncc %s --target cuda --remarks -o %t.ncx 2>&1 | FileCheck %s --check-prefix REMARK
// RUN: ncc-opt %s --nc-split-sums=rows-first --nc-fuse=extras --nc-merge-maps=disable=merge-maps \
// RUN:   | FileCheck %s --check-prefix OFF
// RUN: not ncc-opt %s --nc-split-sums=rows-first --nc-fuse=extras --nc-deduplicate --nc-merge-maps 2>&1 \
// RUN:   | FileCheck %s --check-prefix LATE
// RUN: ncc check %s --target cuda

// REMARK: merge-maps: walks its rows together with
// OFF: nc.launch {{.*}} -> (tensor<160x128xf32>, tensor<160xf32>)
// LATE: nc-merge-maps must run before nc-deduplicate

!m = tensor<160x128xf32>
!t = tensor<128x160xf32>
!s = tensor<f32>

// One kernel walks the rows for both sums, and h is never stored.
// CHECK-LABEL: @two_sums
// CHECK:      nc.launch {{.*}} -> (tensor<160xf32>, tensor<160xf32>)
// CHECK-NEXT: nc.launch {{.*}} : (tensor<160xf32>) -> tensor<f32>
// CHECK-NEXT: nc.launch {{.*}} : (tensor<160xf32>) -> tensor<f32>
// CHECK-NEXT: return
func.func @two_sums(%x: !m, %a: !m, %b: !m) -> (!s, !s) {
  %h = nc.sigmoid %x : !m
  %ha = nc.mul %h, %a : !m
  %0 = nc.reduce sum %ha axes [0, 1] : !m -> !s
  %hb = nc.mul %h, %b : !m
  %1 = nc.reduce sum %hb axes [0, 1] : !m -> !s
  return %0, %1 : !s, !s
}

// The second kernel needs the total, so it cannot run with the first.
// CHECK-LABEL: @needs_the_total
// CHECK-COUNT-3: nc.launch
func.func @needs_the_total(%x: !m) -> !m {
  %h = nc.sigmoid %x : !m
  %total = nc.reduce sum %h axes [0, 1] : !m -> !s
  %wide = nc.broadcast %total axes [] : !s -> !m
  %0 = nc.div %h, %wide : !m
  return %0 : !m
}

// Nor can one that reads the first's result by columns.
// CHECK-LABEL: @by_columns
// CHECK-COUNT-2: nc.launch
func.func @by_columns(%x: !m) -> (!m, !t) {
  %h = nc.sigmoid %x : !m
  %flipped = nc.transpose %h order [1, 0] : !m -> !t
  %0 = nc.exp %flipped : !t
  return %h, %0 : !m, !t
}
