// A denormal constant or eps counts, though a CPU otherwise flushes such numbers.
// RUN: ncc run %s --entry guard -o %t.out && %{root}/test/tensors show %t.out | FileCheck %s
// RUN: ncc run %s --entry norm -o %t.out && %{root}/test/tensors show %t.out | FileCheck %s --check-prefix=NORM
!v = tensor<3xf32>

// CHECK: result0: -92.1034 -92.1034 -92.1034
func.func @guard(%p: !v {nc.default = 0.0}) -> !v {
  %tiny = nc.constant dense<1.0e-40> : !v
  %some = nc.add %p, %tiny : !v
  %log = nc.log %some : !v
  return %log : !v
}

// NORM: result0: 0 0 0
func.func @norm(%x: !v {nc.default = 0.0}) -> !v {
  %y = nc.rms_norm %x eps 1.0e-40 : !v
  return %y : !v
}
