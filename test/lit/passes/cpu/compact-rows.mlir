// RUN: ncc-opt %s --nc-compact-rows=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc check %s --no-finite-differences

!table = tensor<4100x64xf32>
!rows = tensor<3x100x64xf32>
!ids = tensor<3x100xi32>

// Ids repeat, and some lie outside the table.
// CHECK-LABEL: @updated
// CHECK:         %[[COMPACT:.*]] = nc.scatter_add {{.*}} : tensor<301x64xf32>
// CHECK:         nc.gather %[[COMPACT]], {{.*}} -> tensor<4100x64xf32>
func.func @updated(%w: !table, %ids: !ids {nc.range = array<i64: -300, 4400>}, %rows: !rows) -> !table {
  %zeros = nc.constant dense<0.0> : !table
  // expected-remark @below {{compact-rows: at most 300 of 4100 rows are stored}}
  %gradient = nc.scatter_add %zeros, %ids, %rows : !table, !ids, !rows
  %next = nc.sub %w, %gradient : !table
  return %next : !table
}

// CHECK-LABEL: @returned
// CHECK-NOT:     nc.gather
func.func @returned(%ids: !ids, %rows: !rows) -> !table {
  %zeros = nc.constant dense<0.0> : !table
  // expected-remark @below {{compact-rows declined: the whole table is needed in memory}}
  %gradient = nc.scatter_add %zeros, %ids, %rows : !table, !ids, !rows
  return %gradient : !table
}
