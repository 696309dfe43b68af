// RUN: ncc-opt %s --rules %S/Inputs/rules.pdll --rule-remarks --verify-diagnostics | FileCheck %s
// RUN: ncc check %s --rules %S/Inputs/rules.pdll
// RUN: ncc %s --rules %S/Inputs/rules.pdll --disable Doubling --remarks -o %t.ncx 2>&1 \
// RUN:   | FileCheck %s --check-prefix=OFF --implicit-check-not=Doubling

// OFF: rules.mlir:{{[0-9]+}}:8: remark: DivideByRoot: rewrote nc.div

!m = tensor<2x3xf32>

// CHECK-LABEL: @fires
// CHECK-NEXT:    %[[SCALE:.*]] = nc.rsqrt %arg1
// CHECK-NEXT:    nc.mul %arg0, %[[SCALE]]
func.func @fires(%x: !m, %y: !m) -> !m {
  %root = nc.sqrt %y : !m
  // expected-remark@+1 {{DivideByRoot: rewrote nc.div}}
  %z = nc.div %x, %root : !m
  return %z : !m
}

// CHECK-LABEL: @root_is_shared
// CHECK:         nc.div
func.func @root_is_shared(%x: !m, %y: !m) -> (!m, !m) {
  %root = nc.sqrt %y : !m
  // expected-remark@+1 {{DivideByRoot declined: HasOneUse does not hold}}
  %z = nc.div %x, %root : !m
  return %z, %root : !m, !m
}

// CHECK-LABEL: @shapes
// CHECK:         nc.constant dense<2.0
// CHECK:         nc.add %arg1, %arg1
func.func @shapes(%x: !m, %y: tensor<3xf32>) -> (!m, tensor<3xf32>) {
  // expected-remark@+1 {{Doubling: rewrote nc.add}}
  %a = nc.add %x, %x : !m
  // expected-remark@+1 {{Doubling declined: HasShape does not hold}}
  %b = nc.add %y, %y : tensor<3xf32>
  return %a, %b : !m, tensor<3xf32>
}
