// Compiled attention on cases whose results are known by hand.
// RUN: %{root}/test/tensors write %t.in zero=f32:1x5x1x1:0 ramp=f32:1x5x1x1:i \
// RUN:   queries=f32:1x2x6x1:0 keys=f32:1x2x2x1:0 values=f32:1x2x2x1:10,20,30,40
// RUN: ncc run %s --entry cases -i %t.in -o %t.out --poison-arena
// RUN: %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines

!s = tensor<f32>
!i = tensor<i32>
!x = tensor<1x5x1x1xf32>
!lse = tensor<1x1x5xf32>
!q = tensor<1x2x6x1xf32>
!k = tensor<1x2x2x1xf32>

// The first two queries stand before every key.
// CHECK-DAG: blind: 0 0 0 0.5 1
// CHECK-DAG: blind.dq: 0 0 0 0.25 0.66667
func.func private @blind(%q: !x, %kv: !x) -> (!s, !x) {
  %y, %lse = nc.attention %q, %kv, %kv causal offset -2 : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }
  %sum = nc.reduce sum %y axes [0, 1, 2, 3] : !x -> !s
  return %sum, %y : !s, !x
}

// Six query heads on two key heads: head h reads h / 3, and dv sums over the group.
// CHECK-DAG: grouped: 20 20 20 30 30 30 20 20 20 30 30 30
// CHECK-DAG: grouped.dv: 3 3 3 3
func.func private @grouped(%q: !q, %k: !k, %v: !k) -> (!s, !q) {
  %y, %lse = nc.attention %q, %k, %v : (!q, !k, !k) -> (!q, tensor<1x6x2xf32>) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }
  %sum = nc.reduce sum %y axes [0, 1, 2, 3] : !q -> !s
  return %sum, %y : !s, !q
}

// A window counts the query's own key. Upstream's nanochat sees one more than its setting.
// CHECK-DAG: window2: 0 0.5 1.5 2.5 3.5
// CHECK-DAG: window3: 0 0.5 1 2 3
// CHECK-DAG: leading: 0 0.5 1 1.66667 2.33333
func.func @cases(%zero: !x {nc.name = "zero"}, %ramp: !x {nc.name = "ramp"},
                 %q: !q {nc.name = "queries"}, %k: !k {nc.name = "keys"}, %v: !k {nc.name = "values"})
    -> (!x {nc.name = "window2"}, !x {nc.name = "window3"}, !x {nc.name = "leading"},
        !x {nc.name = "blind"}, !x {nc.name = "blind.dq"},
        !q {nc.name = "grouped"}, !k {nc.name = "grouped.dv"}) {
  %two:2 = nc.attention %zero, %zero, %ramp causal window 2 : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }
  %three:2 = nc.attention %zero, %zero, %ramp causal window 3 : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }
  %leading:2 = nc.attention %zero, %zero, %ramp causal window 2 leading 1
      : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }
  %blind:3 = nc.grad @blind(%zero, %ramp) wrt [0] : (!x, !x) -> (!s, !x, !x)
  %grouped:3 = nc.grad @grouped(%q, %k, %v) wrt [2] : (!q, !k, !k) -> (!s, !q, !k)
  return %two#0, %three#0, %leading#0, %blind#1, %blind#2, %grouped#1, %grouped#2
      : !x, !x, !x, !x, !x, !q, !k
}
