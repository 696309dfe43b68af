// Models that the families do not resemble give one process's numbers too.
// REQUIRES: mpi
// DEFINE: %{entry} =
// DEFINE: %{run} = ncc run %s --entry %{entry} --repeat 2 --threads 1 -i %t.in
// DEFINE: %{check} = %{run} -o %t.one --target reference && \
// DEFINE:   %{mpirun} -n 3 %{run} -o %t.three --poison-arena --remarks 2> %t.log && \
// DEFINE:   %{same} %t.one %t.three
// RUN: ncc run %s --entry inputs -o %t.in

!x = tensor<5x32xf32>
!ids = tensor<5xi32>
!row = tensor<32xf32>
!w = tensor<32x32xf32>
!f = tensor<f32>
!i = tensor<i32>

func.func @inputs() -> (!x {nc.name = "x"}, !w {nc.name = "a"}, !w {nc.name = "b"},
                        !ids {nc.name = "ids"}, tensor<2xi32> {nc.name = "pair"}) {
  %0 = nc.constant dense<0> : !i
  %1 = nc.constant dense<1> : !i
  %x = nc.random %0, %0 : !i, !i -> !x
  %a = nc.random %0, %1 : !i, !i -> !w
  %b = nc.random %1, %1 : !i, !i -> !w
  %ids = nc.constant dense<[3, 40, 3, -1, 7]> : !ids
  %pair = nc.constant dense<[4, 9]> : tensor<2xi32>
  return %x, %a, %b, %ids, %pair : !x, !w, !w, !ids, tensor<2xi32>
}

// Rows depend on a sum of other rows, on their own position, and on a random mask. Integers are
// summed, and rows are added to a table that is not zero.
// REDEFINE: %{entry} = batch_norm
// RUN: %{check}
func.func @batch_norm(%x: !x {nc.name = "x", nc.batch_axis = 0}, %a: !w {nc.name = "a"},
                      %ids: !ids {nc.name = "ids", nc.batch_axis = 0})
    -> (!x, !i, !w, tensor<160xi1>) {
  %count = nc.reduce sum %ids axes [0] : !ids -> !i
  %h = nc.matmul %x, %a : !x, !w -> !x
  %sum = nc.reduce sum %h axes [0] : !x -> !row
  %sums = nc.broadcast %sum axes [1] : !row -> !x
  %shares = nc.div %h, %sums : !x
  %position = nc.iota axis 0 : !x
  %moved = nc.add %shares, %position : !x
  %mask = nc.random %count, %count : !i, !i -> !x
  %y = nc.mul %moved, %mask : !x
  %table = nc.scatter_add %a, %ids, %y : !w, !ids, !x
  %above = nc.compare gt %x, %mask : !x
  %flat = nc.reshape %above : tensor<5x32xi1> -> tensor<160xi1>
  return %y, %count, %table, %flat : !x, !i, !w, tensor<160xi1>
}

// One update reads two gradients and the loss, and state that another also reads.
// REDEFINE: %{entry} = entangled
// RUN: %{check}
func.func @entangled(%x: !x {nc.name = "x", nc.batch_axis = 0},
                     %a: !w {nc.name = "a", nc.role = "parameter"},
                     %b: !w {nc.name = "b", nc.role = "parameter"},
                     %m: !w {nc.name = "m", nc.role = "state"},
                     %seen: !x {nc.name = "seen", nc.role = "state", nc.batch_axis = 0})
    -> (!w {nc.name = "a"}, !w {nc.name = "b"}, !w {nc.name = "m"}, !x {nc.name = "seen"}, !f) {
  %loss, %ga, %gb = nc.grad @loss(%x, %a, %b) wrt [1, 2] : (!x, !w, !w) -> (!f, !w, !w)
  %losses = nc.broadcast %loss axes [] : !f -> !w
  %both = nc.mul %ga, %gb : !w
  %scaled = nc.div %both, %losses : !w
  %m1 = nc.add %m, %scaled : !w
  %a1 = nc.sub %a, %m1 : !w
  %peak = nc.reduce max %gb axes [0, 1] : !w -> !f
  %peaks = nc.broadcast %peak axes [] : !f -> !w
  %step = nc.div %m, %peaks : !w
  %b1 = nc.sub %b, %step : !w
  %seen1 = nc.add %seen, %x : !x
  return %a1, %b1, %m1, %seen1, %loss : !w, !w, !w, !x, !f
}

func.func private @loss(%x: !x, %a: !w, %b: !w) -> !f {
  %h = nc.matmul %x, %a : !x, !w -> !x
  %g = nc.matmul %x, %b : !x, !w -> !x
  %y = nc.div %h, %g : !x
  %loss = nc.reduce sum %y axes [0, 1] : !x -> !f
  return %loss : !f
}

// The last rank has no row.
// REDEFINE: %{entry} = two_rows
// RUN: %{check}
func.func @two_rows(%pair: tensor<2xi32> {nc.name = "pair", nc.batch_axis = 0},
                    %a: !w {nc.name = "a"}) -> (tensor<2x32xf32>, !w) {
  %rows = nc.gather %a, %pair : !w, tensor<2xi32> -> tensor<2x32xf32>
  %table = nc.scatter_add %a, %pair, %rows : !w, tensor<2xi32>, tensor<2x32xf32>
  return %rows, %table : tensor<2x32xf32>, !w
}

// REDEFINE: %{entry} = all_pairs
// RUN: %{check} && FileCheck %s < %t.log
// CHECK: nc.matmul pairs each row with every other, so rank 0 runs the entry alone
// CHECK: warning: rank 0 runs all_pairs alone
func.func @all_pairs(%x: !x {nc.name = "x", nc.batch_axis = 0},
                     %a: !w {nc.name = "a", nc.role = "parameter"}) -> tensor<5x5xf32> {
  %h = nc.matmul %x, %a : !x, !w -> !x
  %xt = nc.transpose %x order [1, 0] : !x -> tensor<32x5xf32>
  %dots = nc.matmul %h, %xt : !x, tensor<32x5xf32> -> tensor<5x5xf32>
  return %dots : tensor<5x5xf32>
}
