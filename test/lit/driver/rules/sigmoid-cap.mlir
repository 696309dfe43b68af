// RUN: ncc-opt %s --rules %S/Inputs/sigmoid-cap.pdll --rule-remarks --verify-diagnostics | FileCheck %s
// RUN: ncc check %s --rules %S/Inputs/sigmoid-cap.pdll

!v = tensor<100xf32>

// CHECK-LABEL: @fires
// CHECK-NEXT:    nc.softcap %arg0 cap 2.0
func.func @fires(%x: !v) -> !v {
  %four = nc.constant dense<4.0> : !v
  %two = nc.constant dense<2.0> : !v
  %sigmoid = nc.sigmoid %x : !v
  %scaled = nc.mul %sigmoid, %four : !v
  // expected-remark@+1 {{SigmoidCap: rewrote nc.sub}}
  %y = nc.sub %scaled, %two : !v
  return %y : !v
}

// CHECK-LABEL: @another_offset
// CHECK-NOT:     nc.softcap
func.func @another_offset(%x: !v) -> !v {
  %four = nc.constant dense<4.0> : !v
  %one = nc.constant dense<1.0> : !v
  %sigmoid = nc.sigmoid %x : !v
  %scaled = nc.mul %sigmoid, %four : !v
  // expected-remark@+1 {{SigmoidCap declined: IsConstant does not hold}}
  %y = nc.sub %scaled, %one : !v
  return %y : !v
}
