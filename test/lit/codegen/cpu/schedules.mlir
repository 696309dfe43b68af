// What is picked for each kind of kernel, and why.
// DEFINE: %{plan} = ncc %s -o %t.ncx --print-ir-after nc-schedule
// RUN: %{plan} --arch haswell --threads 4 2>&1 | FileCheck %s
// RUN: %{plan} --arch haswell --threads 64 --entry gram 2>&1 | FileCheck %s --check-prefix=MANY
// RUN: %{plan} --arch znver4 --threads 1 --entry deep 2>&1 | FileCheck %s --check-prefix=AVX512
// RUN: %{plan} --arch grace --threads 1 --entry deep 2>&1 | FileCheck %s --check-prefix=NEON
// RUN: ncc %s -o %t.ncx --arch haswell --threads 4 --remarks 2>&1 | FileCheck %s --check-prefix=WHY

// CHECK:      #nc.schedule<matmul, tile_columns = 16, tile_rows = 6, block_depth = 256,
// CHECK-SAME:   block_rows = 96, block_columns = 160, lhs_in_place = false, rhs_in_place = false,
// AVX512:     #nc.schedule<matmul, tile_columns = 64, tile_rows = 6, block_depth = 352,
// NEON:       #nc.schedule<matmul, tile_columns = 16, tile_rows = 6, block_depth = 344,
// WHY:        k = 1024 is cut into 4 chunks
// WHY-SAME:     in 4 tasks on 4 threads
// WHY-SAME:     lhs is copied, as rows 1024 apart would evict each other in L1
// WHY-SAME:     rhs is copied, as its stride along k is 640, more than 512
func.func @deep(%a: tensor<96x1024xf32>, %b: tensor<1024x640xf32>) -> tensor<96x640xf32> {
  %c = nc.matmul %a, %b : tensor<96x1024xf32>, tensor<1024x640xf32> -> tensor<96x640xf32>
  return %c : tensor<96x640xf32>
}

// CHECK:      #nc.schedule<matmul,
// CHECK-SAME:   lhs_in_place = true, rhs_in_place = true, keep_lhs = false, keep_rhs = true,
func.func @small(%a: tensor<48x100xf32>, %b: tensor<100x64xf32>) -> tensor<48x64xf32> {
  %c = nc.matmul %a, %b : tensor<48x100xf32>, tensor<100x64xf32> -> tensor<48x64xf32>
  return %c : tensor<48x64xf32>
}

// CHECK: #nc.schedule<sparse_matmul, tile_columns = 72, block_rows = 64, block_columns = 216>
// WHY:   lhs is marked sparse, so its zeros are skipped; 200 columns make 3 panels of at most 80
func.func @sparse(%a: tensor<256x128xf32>, %b: tensor<128x200xf32>) -> tensor<256x200xf32> {
  %c = nc.matmul %a, %b sparse lhs : tensor<256x128xf32>, tensor<128x200xf32> -> tensor<256x200xf32>
  return %c : tensor<256x200xf32>
}

// CHECK: #nc.schedule<gram, block_size = 64, block_depth = 256>
// WHY:   one triangle is enough; squares of 64 make 10 tasks
// A triangle would leave most of 64 threads idle.
// MANY:  #nc.schedule<matmul,
func.func @gram(%x: tensor<256x40xf32>) -> tensor<256x256xf32> {
  %t = nc.transpose %x order [1, 0] : tensor<256x40xf32> -> tensor<40x256xf32>
  %c = nc.matmul %x, %t : tensor<256x40xf32>, tensor<40x256xf32> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// CHECK: #nc.schedule<map, rows = 64, rows_per_task = 16>
// WHY:   a task needs 16384 elements to be worth handing out, and a row has 1024
func.func @map(%x: tensor<65536xf32>) -> tensor<65536xf32> {
  %y = nc.tanh %x : tensor<65536xf32>
  return %y : tensor<65536xf32>
}

// CHECK: #nc.schedule<scatter_add, owners = 2, rows_per_copy = 100>
// WHY:   adding 32768 elements to 100 rows is worth 2 of 4 threads
func.func @scatter(%table: tensor<100x64xf32>, %ids: tensor<512xi32>, %rows: tensor<512x64xf32>)
    -> tensor<100x64xf32> {
  %sum = nc.scatter_add %table, %ids, %rows : tensor<100x64xf32>, tensor<512xi32>, tensor<512x64xf32>
  return %sum : tensor<100x64xf32>
}

// CHECK:      #nc.schedule<attention, block_queries = 48, block_keys = 48, query_splits = 2,
// CHECK-SAME:   mask_edges_only = true, prefetch = false>
// WHY:        2 key heads in the batch, each in 2 tasks, can keep 4 threads 100% busy
!heads = tensor<1x1024x2x32xf32>
func.func @attend(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %out, %lse = nc.attention %q, %k, %v causal
      : (!heads, !heads, !heads) -> (!heads, tensor<1x2x1024xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !heads
}
