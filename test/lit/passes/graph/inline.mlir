// RUN: ncc-opt %s --nc-inline | FileCheck %s --implicit-check-not=call --implicit-check-not=@unused
// RUN: ncc-opt %s --nc-inline=entries=twice | FileCheck %s --check-prefix=ONE --implicit-check-not=func.func
// RUN: ncc-opt %s --nc-inline=entries=twice --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LOC
// RUN: not ncc-opt %s --nc-inline=entries=thrice 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: ncc check %s

!v = tensor<3xf32>

func.func private @unused(%x: !v) -> !v {
  return %x : !v
}

func.func private @layer(%x: !v) -> !v {
  // LOC: nc.tanh {{.*}} loc(callsite("{{.*}}inline.mlir":[[#@LINE+1]]:{{[0-9]+}} at "{{.*}}inline.mlir":
  %y = nc.tanh %x : !v
  return %y : !v
}

// CHECK-LABEL: @twice
// CHECK-NEXT:    %[[A:.*]] = nc.tanh %arg0
// CHECK-NEXT:    nc.tanh %[[A]]
// ONE:         func.func @twice
func.func @twice(%x: !v) -> !v {
  %a = call @layer(%x) : (!v) -> !v
  %b = call @layer(%a) : (!v) -> !v
  return %b : !v
}

// What nc.grad names stays a function, with its own calls inlined.
// CHECK-LABEL: private @total
// CHECK-NEXT:    nc.tanh
func.func private @total(%x: !v) -> tensor<f32> {
  %y = call @layer(%x) : (!v) -> !v
  %sum = nc.reduce sum %y axes [0] : !v -> tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: @slope
// CHECK-NEXT:    nc.grad @total
func.func @slope(%x: !v) -> !v {
  %sum, %dx = nc.grad @total(%x) wrt [0] : (!v) -> (tensor<f32>, !v)
  return %dx : !v
}

// UNKNOWN: error: no entry named 'thrice'; the model has: twice, slope
