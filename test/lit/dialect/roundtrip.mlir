// Each op prints as it was written, also after a trip through the generic form and bytecode.
// RUN: ncc-opt %s | ncc-opt | FileCheck %s
// RUN: ncc-opt %s --mlir-print-op-generic | ncc-opt --emit-bytecode | ncc-opt | FileCheck %s

!m = tensor<4x6xf32>
!i = tensor<i32>
!s = tensor<f32>
!q = tensor<1x4x2x6xf32>
!k = tensor<1x4x1x6xf32>
!lse = tensor<1x2x4xf32>
!table = tensor<4x3xf32>

// CHECK-LABEL: @primitives
func.func @primitives(%x: !m, %i: !i, %ids: tensor<2xi32>) {
  // CHECK-NEXT: nc.constant dense<[1, 2]> : tensor<2xi32>
  %0 = nc.constant dense<[1, 2]> : tensor<2xi32>
  // CHECK-NEXT: nc.iota axis 1 : tensor<4x6xf32>
  %1 = nc.iota axis 1 : !m
  // CHECK-NEXT: nc.random %arg1, %arg1 : tensor<i32>, tensor<i32> -> tensor<4x6xf32>
  %2 = nc.random %i, %i : !i, !i -> !m
  // CHECK-NEXT: nc.compare le %1, %2 : tensor<4x6xf32>
  %3 = nc.compare le %1, %2 : !m
  // CHECK-NEXT: nc.select %3, %1, %2 : tensor<4x6xf32>
  %4 = nc.select %3, %1, %2 : !m
  // CHECK-NEXT: nc.convert %3 : tensor<4x6xi1> -> tensor<4x6xf32>
  %5 = nc.convert %3 : tensor<4x6xi1> -> !m
  // CHECK-NEXT: nc.broadcast %arg0 axes [0, 2] : tensor<4x6xf32> -> tensor<4x5x6xf32>
  %6 = nc.broadcast %x axes [0, 2] : !m -> tensor<4x5x6xf32>
  // CHECK-NEXT: nc.transpose %arg0 order [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  %7 = nc.transpose %x order [1, 0] : !m -> tensor<6x4xf32>
  // CHECK-NEXT: nc.slice %arg0 axis 1 from 2 : tensor<4x6xf32> -> tensor<4x3xf32>
  %8 = nc.slice %x axis 1 from 2 : !m -> !table
  // CHECK-NEXT: nc.pad %8 axis 1 from 3 : tensor<4x3xf32> -> tensor<4x6xf32>
  %9 = nc.pad %8 axis 1 from 3 : !table -> !m
  // CHECK-NEXT: nc.concat %8, %8 axis 1 : tensor<4x3xf32>, tensor<4x3xf32> -> tensor<4x6xf32>
  %10 = nc.concat %8, %8 axis 1 : !table, !table -> !m
  // CHECK-NEXT: nc.dynamic_slice %arg0 axis 1 from %arg1 :
  %11 = nc.dynamic_slice %x axis 1 from %i : !m, !i -> !table
  // CHECK-NEXT: nc.update %arg0, %11 axis 1 from %arg1 :
  %12 = nc.update %x, %11 axis 1 from %i : !m, !table, !i
  // CHECK-NEXT: nc.gather %arg0, %arg2 : tensor<4x6xf32>, tensor<2xi32> -> tensor<2x6xf32>
  %13 = nc.gather %x, %ids : !m, tensor<2xi32> -> tensor<2x6xf32>
  // CHECK-NEXT: nc.scatter_add %arg0, %arg2, %13 :
  %14 = nc.scatter_add %x, %ids, %13 : !m, tensor<2xi32>, tensor<2x6xf32>
  // CHECK-NEXT: nc.reduce max %arg0 axes [0, 1] : tensor<4x6xf32> -> tensor<f32>
  %15 = nc.reduce max %x axes [0, 1] : !m -> !s
  // CHECK-NEXT: nc.matmul %arg0, %7 reads bf16 :
  %16 = nc.matmul %x, %7 reads bf16 : !m, tensor<6x4xf32> -> tensor<4x4xf32>
  return
}

// CHECK-LABEL: @composites
func.func @composites(%q: !q, %k: !k, %t: !table, %x: !m, %w: tensor<6x8xf32>, %y: tensor<4xi32>) {
  // CHECK-NEXT: nc.rms_norm %arg0 eps 2.500000e-01 :
  %0 = nc.rms_norm %q eps 0.25 : !q
  // CHECK-NEXT: nc.softcap %arg0 cap 1.500000e+01 :
  %1 = nc.softcap %q cap 15.0 : !q
  // CHECK-NEXT: nc.shift %arg0 axis 1 :
  %2 = nc.shift %q axis 1 : !q
  // CHECK-NEXT: nc.rope %arg0, %arg2, %arg2 :
  %3 = nc.rope %q, %t, %t : !q, !table
  // CHECK-NEXT: nc.attention %arg0, %arg1, %arg1 rope(%arg2, %arg2) causal window 3 leading 1 offset -1
  // CHECK-SAME:   norm l2 eps 5.000000e-01 rope_first dot_bound 1.000000e+00 reads bf16 :
  %out, %lse = nc.attention %q, %k, %k rope(%t, %t) causal window 3 leading 1 offset -1
      norm l2 eps 0.5 rope_first dot_bound 1.0 reads bf16
      : (!q, !k, !k, !table, !table) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  // CHECK: nc.attention_grad %arg0, %arg1, %arg1, %{{.*}}, %{{.*}}, %arg0 causal :
  %4:3 = nc.attention_grad %q, %k, %k, %out, %lse, %q causal
      : (!q, !k, !k, !q, !lse, !q) -> (!q, !k, !k) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    %e = nc.exp %dot : !s
    nc.yield %e, %e : !s, !s
  }
  // CHECK: nc.linear_cross_entropy %arg3, %arg4, %arg5 classes 7 :
  %5 = nc.linear_cross_entropy %x, %w, %y classes 7
      : (!m, tensor<6x8xf32>, tensor<4xi32>) -> tensor<4xf32> logit {
  ^bb0(%product: !s):
    nc.yield %product : !s
  }
  return
}

func.func private @square(%x: !s) -> !s {
  %0 = nc.mul %x, %x : !s
  return %0 : !s
}

func.func private @kernel(%x: !m) -> tensor<2x2x4x2xbf16> attributes {nc.kernel} {
  %0 = nc.pack %x reads bf16 : !m -> tensor<2x2x4x2xbf16>
  return %0 : tensor<2x2x4x2xbf16>
}

// CHECK-LABEL: @structure
func.func @structure(%s: !s, %x: !m) {
  // CHECK-NEXT: nc.grad @square(%arg0) wrt [0] :
  %0:2 = nc.grad @square(%s) wrt [0] : (!s) -> (!s, !s)
  // CHECK-NEXT: nc.launch @kernel(%arg1) :
  %1 = nc.launch @kernel(%x) : (!m) -> tensor<2x2x4x2xbf16>
  // CHECK-NEXT: nc.partial_sum %arg1 block 3 :
  %2 = nc.partial_sum %x block 3 : !m -> tensor<2x6xf32>
  // CHECK-NEXT: nc.table : tensor<4x6xf32> {
  %3 = nc.table : !m {
    %iota = nc.iota axis 0 : !m
    nc.yield %iota : !m
  }
  // CHECK: nc.loop(%arg1) trips 2 teams 2 sums 1 :
  %4:2 = nc.loop(%x) trips 2 teams 2 sums 1 : (!m) -> (!s, !m) {
  ^bb0(%rows: tensor<2x6xf32>, %total: !s):
    %sum = nc.add %total, %s : !s
    nc.yield %sum, %rows : !s, tensor<2x6xf32>
  }
  return
}
