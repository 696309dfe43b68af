// RUN: ncc-opt %s --nc-store-bf16 --nc-fuse --nc-deduplicate --nc-batch-updates | FileCheck %s
// RUN: ncc check %s --target cuda

!m = tensor<32x32xf32>
!w = tensor<32x48xf32>
!h = tensor<32x48xf32>

// Both weights are rounded at the start, in one grid.
// CHECK-LABEL: @step
// CHECK-NEXT:  nc.launch @[[ROUND:[a-z_0-9]+]](%arg0)
// CHECK-NEXT:  nc.launch @[[ROUND]](%arg1) {nc.alongside}
func.func @step(%a: !w {nc.role = "parameter"}, %b: !w {nc.role = "parameter"}, %x: !m) -> (!h, !h, !m) {
  %0 = nc.matmul %x, %a reads bf16 : !m, !w -> !h
  %1 = nc.matmul %x, %b reads bf16 : !m, !w -> !h
  %2 = nc.matmul %x, %x {nc.backward} : !m, !m -> !m
  return %0, %1, %2 : !h, !h, !m
}
