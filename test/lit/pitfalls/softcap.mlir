// With a cap of 1, a score of 2 gives 0.964028 and a derivative of 0.070651.
// RUN: %{root}/test/tensors write %t.in x=f32:1:2 q=f32:1x1x1x1:2 k=f32:1x2x1x1:1,0
// RUN: ncc run %s --entry cases -i %t.in -o %t.out
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines

!s = tensor<f32>
!i = tensor<i32>
!x = tensor<1xf32>
!q = tensor<1x1x1x1xf32>
!k = tensor<1x2x1x1xf32>

// CHECK-DAG: capped: 0.96403
// CHECK-DAG: slope: 0.07065
func.func private @alone(%x: !x) -> !s {
  %y = nc.softcap %x cap 1.0 : !x
  %sum = nc.reduce sum %y axes [0] : !x -> !s
  return %sum : !s
}

// The scores are 2 and 0, so p = sigmoid(0.964028), and dp/dq = p (1 - p) 0.070651.
// CHECK-DAG: p: 0.72393
// CHECK-DAG: dq: 0.01412
func.func private @in_attention(%q: !q, %k: !k) -> !s {
  %y, %lse = nc.attention %q, %k, %k : (!q, !k, !k) -> (!q, tensor<1x1x1xf32>) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    %capped = nc.softcap %dot cap 1.0 : !s
    nc.yield %capped : !s
  }
  %p = nc.reshape %y : !q -> !s
  return %p : !s
}

func.func @cases(%x: !x {nc.name = "x"}, %q: !q {nc.name = "q"}, %k: !k {nc.name = "k"})
    -> (!s {nc.name = "capped"}, !x {nc.name = "slope"}, !s {nc.name = "p"}, !q {nc.name = "dq"}) {
  %capped, %slope = nc.grad @alone(%x) wrt [0] : (!x) -> (!s, !x)
  %p, %dq = nc.grad @in_attention(%q, %k) wrt [0] : (!q, !k) -> (!s, !q)
  return %capped, %slope, %p, %dq : !s, !x, !s, !q
}
