// RUN: ncc-opt %s --nc-shard='ranks=3 rank=0' | FileCheck %s --check-prefixes=CHECK,FIRST
// RUN: ncc-opt %s --nc-shard='ranks=3 rank=2' | ncc-opt | FileCheck %s --check-prefixes=CHECK,LAST
// RUN: ncc-opt %s --nc-shard='ranks=3 disable=bucket-exchanges' | FileCheck %s --check-prefix=APART
// RUN: ncc-opt %s --nc-shard='ranks=3 bucket-bytes=1' --nc-split-batch=micro-batch=1 \
// RUN:   | FileCheck %s --check-prefixes=LOOP,APART
// RUN: ncc-opt %s --nc-shard='ranks=3 disable=shard-optimizer' | FileCheck %s --check-prefix=PLAIN
// RUN: ncc check %s

!x = tensor<8x32xf32>
!w = tensor<32x32xf32>
!f = tensor<f32>

// Of 8 rows, ranks have 3, 3 and 2. The moment of `a` is cut in 11, 11 and 10 rows. That of `b` meets
// its own transpose, so it lies whole on one rank.
// CHECK-LABEL: @step(
// FIRST-SAME:    tensor<3x32xf32> {{.*}} nc.shard = {of = tensor<8x32xf32>, rows = 8
// LAST-SAME:     tensor<2x32xf32> {{.*}} nc.shard = {of = tensor<8x32xf32>, rows = 8
// FIRST-SAME:    tensor<11x32xf32> {nc.name = "ma"
// LAST-SAME:     tensor<10x32xf32> {nc.name = "ma"
// FIRST-SAME:    tensor<32x32xf32> {nc.name = "mb", {{.*}} owner = 0
// LAST-SAME:     tensor<f32> {nc.name = "mb", {{.*}} owner = 0
// CHECK:         nc.start reduce_scatter 0({{.*}}) owners [-1, 0]
// FIRST:         nc.wait {{.*}} -> (tensor<11x32xf32>, tensor<32x32xf32>)
// LAST:          nc.wait {{.*}} -> tensor<10x32xf32>
// The whole norm takes one exchange of one number.
// CHECK:         nc.start all_reduce 1({{.*}}) : (tensor<f32>)
// CHECK:         nc.sqrt
// FIRST:         nc.matmul
// LAST-NOT:      nc.matmul
// CHECK:         nc.start all_gather 2
// CHECK-NEXT:    nc.wait {{.*}} -> (tensor<32x32xf32>, tensor<32x32xf32>)
// CHECK-NEXT:    return

// A gradient travels while the next is computed. With several passes, that is in the last.
// LOOP:          nc.loop({{.*}}) trips 2
// LOOP:          nc.yield
// APART:         nc.start reduce_scatter 0
// APART-NOT:     nc.wait
// APART:         nc.matmul
// APART:         nc.start reduce_scatter 1
// APART:         nc.wait

// PLAIN:         nc.start all_reduce 0({{.*}}) : (tensor<32x32xf32>, tensor<32x32xf32>)
// PLAIN-NOT:     nc.start
func.func @step(%x: !x {nc.batch_axis = 0},
                %a: !w {nc.name = "a", nc.role = "parameter"},
                %b: !w {nc.name = "b", nc.role = "parameter"},
                %ma: !w {nc.name = "ma", nc.role = "state"},
                %mb: !w {nc.name = "mb", nc.role = "state"})
    -> (!w {nc.name = "a"}, !w {nc.name = "b"}, !w {nc.name = "ma"}, !w {nc.name = "mb"}) {
  %xt = nc.transpose %x order [1, 0] : !x -> tensor<32x8xf32>
  %h = nc.matmul %x, %a : !x, !w -> !x
  %ga = nc.matmul %xt, %h : tensor<32x8xf32>, !x -> !w
  %y = nc.matmul %h, %b : !x, !w -> !x
  %gb = nc.matmul %xt, %y : tensor<32x8xf32>, !x -> !w

  %qa = nc.mul %ga, %ga : !w
  %sa = nc.reduce sum %qa axes [0, 1] : !w -> !f
  %qb = nc.mul %gb, %gb : !w
  %sb = nc.reduce sum %qb axes [0, 1] : !w -> !f
  %squares = nc.add %sa, %sb : !f
  %norm = nc.sqrt %squares : !f
  %norms = nc.broadcast %norm axes [] : !f -> !w

  %ca = nc.div %ga, %norms : !w
  %ma1 = nc.add %ma, %ca : !w
  %a1 = nc.sub %a, %ma1 : !w
  %cb = nc.div %gb, %norms : !w
  %mb1 = nc.add %mb, %cb : !w
  %mbt = nc.transpose %mb1 order [1, 0] : !w -> !w
  %gram = nc.matmul %mb1, %mbt : !w, !w -> !w
  %b1 = nc.sub %b, %gram : !w
  return %a1, %b1, %ma1, %mb1 : !w, !w, !w, !w
}
