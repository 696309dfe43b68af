// RUN: ncc-opt %s --nc-tables | FileCheck %s
// RUN: ncc check %s
// RUN: ncc check %s --disable all

!v = tensor<4096xf32>

// In f32 these angles, of up to 4e4, would be off by 2e-3.
// CHECK-LABEL: @long_angles
// CHECK-NEXT:    %[[TABLE:.*]] = nc.table
// CHECK:           nc.iota
// CHECK:           nc.sin
// CHECK:         nc.mul %arg0, %[[TABLE]]
func.func @long_angles(%x: !v) -> !v {
  %position = nc.iota axis 0 : !v
  %step = nc.constant dense<9.7> : !v
  %angle = nc.mul %position, %step : !v
  %sin = nc.sin %angle : !v
  %y = nc.mul %x, %sin : !v
  return %y : !v
}

// CHECK-LABEL: @equal_tables_merge
// CHECK:         %[[TABLE:.*]] = nc.table
// CHECK-NOT:     nc.table
// CHECK:         return %[[TABLE]], %[[TABLE]]
func.func @equal_tables_merge() -> (!v, !v) {
  %position = nc.iota axis 0 : !v
  %a = nc.cos %position : !v
  %b = nc.cos %position : !v
  return %a, %b : !v, !v
}

// CHECK-LABEL: @ends_at_a_broadcast
// CHECK:         %[[TABLE:.*]] = nc.table : tensor<4096xf32>
// CHECK:         nc.broadcast %[[TABLE]]
func.func @ends_at_a_broadcast() -> tensor<3x4096xf32> {
  %position = nc.iota axis 0 : !v
  %cos = nc.cos %position : !v
  %rows = nc.broadcast %cos axes [1] : !v -> tensor<3x4096xf32>
  return %rows : tensor<3x4096xf32>
}

// CHECK-LABEL: @depends_on_an_input
// CHECK-NOT:     nc.table
func.func @depends_on_an_input(%x: !v) -> !v {
  %sin = nc.sin %x : !v
  return %sin : !v
}
