// A finite mask becomes a range of keys only where no score can outweigh it.
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise --nc-fuse-composites | FileCheck %s
// RUN: ncc %s -o %t.ncx --remarks 2>&1 | FileCheck %s --check-prefix REMARK
// RUN: ncc check %s

// Decoding still has a cache, since a step cannot see later keys.
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise --nc-derive-decode | FileCheck %s --check-prefix DECODE
// DECODE: nc.cached_attention

// REMARK: bound-dot declined: a large score could outweigh the finite mask

!x = tensor<1x8x4xf32>
!kt = tensor<1x4x8xf32>
!s = tensor<1x8x8xf32>
!p = tensor<1x8x8xi32>

func.func private @dots(%x: !x) -> !s {
  %kt = nc.transpose %x order [0, 2, 1] : !x -> !kt
  %dots = nc.matmul %x, %kt : !x, !kt -> !s
  return %dots : !s
}

func.func private @attend(%dots: !s, %v: !x) -> !x {
  %query = nc.iota axis 1 : !p
  %key = nc.iota axis 2 : !p
  %seen = nc.compare le %key, %query : !p
  %low = nc.constant dense<-1.0e9> : !s
  %scores = nc.select %seen, %dots, %low : !s
  %weights = nc.softmax %scores : !s
  %y = nc.matmul %weights, %v : !s, !x -> !x
  return %y : !x
}

// CHECK-LABEL: @forward
// CHECK:         nc.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} {nc.finite_mask = array<i64: 1, 0, 0, 0, 26>}
// CHECK:           nc.select
func.func @forward(%table: tensor<5x4xf32> {nc.name = "table", nc.role = "parameter"},
                   %tokens: tensor<1x8xi32> {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1})
    -> (!x {nc.name = "logits"}) {
  %x = nc.gather %table, %tokens : tensor<5x4xf32>, tensor<1x8xi32> -> !x
  %dots = call @dots(%x) : (!x) -> !s
  %y = call @attend(%dots, %x) : (!s, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @normed
// CHECK:         nc.attention {{.*}} causal norm rms
// CHECK-NOT:       nc.select
func.func @normed(%x: !x) -> !x {
  %unit = nc.rms_norm %x eps 1.0e-6 : !x
  %dots = call @dots(%unit) : (!x) -> !s
  %y = call @attend(%dots, %x) : (!s, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @capped
// CHECK:         nc.attention {{.*}} causal :
// CHECK-NOT:       nc.select
func.func @capped(%x: !x) -> !x {
  %dots = call @dots(%x) : (!x) -> !s
  %capped = nc.softcap %dots cap 30.0 : !s
  %y = call @attend(%capped, %x) : (!s, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: @capped_beyond_the_mask
// CHECK:         nc.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} :
// CHECK:           nc.select
func.func @capped_beyond_the_mask(%x: !x) -> !x {
  %dots = call @dots(%x) : (!x) -> !s
  %capped = nc.softcap %dots cap 2.0e9 : !s
  %y = call @attend(%capped, %x) : (!s, !x) -> !x
  return %y : !x
}
