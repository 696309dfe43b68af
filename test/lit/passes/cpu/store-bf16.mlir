// RUN: ncc-opt %s --nc-store-bf16=only-replacing | FileCheck %s
// RUN: ncc %s --arch znver4 --entry only_multiplied --report - -o %t.ncx | FileCheck %s --check-prefix=IN-PLACE
// RUN: ncc check %s

// IN-PLACE: lhs_in_place = true

!m = tensor<48x48xf32>

// CHECK-LABEL: @only_multiplied
// CHECK:         %[[H:.*]] = nc.mul
// CHECK-NEXT:    nc.convert %[[H]] : {{.*}} -> tensor<48x48xbf16>
// CHECK-NOT:     -> tensor<48x48xbf16>
func.func @only_multiplied(%x: !m, %y: !m, %w: !m) -> !m {
  %h = nc.mul %x, %y : !m
  %z = nc.matmul %h, %w reads bf16 : !m, !m -> !m
  return %z : !m
}

// CHECK-LABEL: @also_added
// CHECK-NOT:     nc.convert
func.func @also_added(%x: !m, %y: !m, %w: !m) -> !m {
  %h = nc.mul %x, %y : !m
  %z = nc.matmul %h, %w reads bf16 : !m, !m -> !m
  %sum = nc.add %h, %z : !m
  return %sum : !m
}
