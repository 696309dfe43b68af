// DEFINE: %{launches} = ncc-opt %s --nc-fuse --nc-deduplicate
// RUN: %{launches} --nc-batch-updates=remarks --verify-diagnostics | FileCheck %s
// RUN: %{launches} --nc-batch-updates=disable=batch-updates | not grep nc.alongside
// RUN: ncc check %s --target cuda

!m = tensor<16x16xf32>

// The updates of two matrices advance in step, after both gradients.
// CHECK-LABEL: @step
// CHECK-COUNT-2: nc.launch {{.*}}nc.backward
// CHECK-NEXT:    nc.launch @[[SQUARE:[a-z_0-9]+]]({{[^{]*$}}
// CHECK-NEXT:    nc.launch @[[SQUARE]]({{.*}}) {nc.alongside}
// CHECK-NEXT:    nc.launch @[[UPDATE:[a-z_0-9]+]]({{[^{]*$}}
// CHECK-NEXT:    nc.launch @[[UPDATE]]({{.*}}) {nc.alongside}
// expected-remark@+1 {{batch-updates: 4 launches in 2 batches}}
func.func @step(%a: !m {nc.name = "a", nc.role = "parameter"},
                %b: !m {nc.name = "b", nc.role = "parameter"}, %x: !m, %y: !m)
    -> (!m {nc.name = "a"}, !m {nc.name = "b"}) {
  %da = nc.matmul %x, %a {nc.backward} : !m, !m -> !m
  %da2 = nc.matmul %da, %da : !m, !m -> !m
  %da3 = nc.matmul %da2, %da : !m, !m -> !m
  %next_a = nc.sub %a, %da3 : !m
  %db = nc.matmul %y, %b {nc.backward} : !m, !m -> !m
  %db2 = nc.matmul %db, %db : !m, !m -> !m
  %db3 = nc.matmul %db2, %db : !m, !m -> !m
  %next_b = nc.sub %b, %db3 : !m
  return %next_a, %next_b : !m, !m
}
