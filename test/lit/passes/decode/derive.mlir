// RUN: ncc-opt %s --nc-derive-decode='rows=1,4 prefill-rows=8 sequences=3 width=16' | ncc-opt | FileCheck %s
// RUN: ncc-opt %s --nc-derive-decode='int8=true context=16' | FileCheck %s --check-prefix=INT8
// RUN: not ncc-opt %s --nc-derive-decode='context=41' 2>&1 | FileCheck %s --check-prefix=LONG
// LONG: error: a context of 41 is beyond the model's 40 positions

// The numbers of every new op, compiled against the interpreter, on random caches.
// RUN: ncc-opt %s --nc-derive-decode='rows=7 prefill-rows=9 int8=true' -o %t.mlir
// RUN: ncc check %t.mlir --threads 3 --entry prefill --entry decode_7

// RUN: ncc-opt %s --nc-derive-decode='rows=7 prefill-rows=70 width=16 int8=true i16=true transpose-keys=true bf16-cache=true' -o %t.mlir
// RUN: FileCheck %s --check-prefix=CPU < %t.mlir
// RUN: ncc %t.mlir -o %t.ncx
// RUN: ncc-opt %s --nc-derive-decode='rows=7 width=16 int8=true i16=true transpose-keys=true' -o %t.mlir
// RUN: ncc check %t.mlir --threads 3 --entry prefill --entry decode_7

// CHECK-LABEL: func.func @prepare(
// CHECK:         nc.pack %{{.*}} -> tensor<4x64x16x1xf32>

// The cache is all that prefill gives, so it has no attention.
// CHECK-LABEL: func.func @prefill(
// CHECK-SAME:    tensor<1x8xi32> {nc.name = "tokens"
// CHECK-SAME:    tensor<8xi32> {nc.name = "positions", nc.range = array<i64: -1, 40>}
// CHECK-SAME:    tensor<8x3xi32> {nc.name = "pages", nc.range = array<i64: 0, 9>}
// CHECK-SAME:    tensor<9x1x16x64xf32> {nc.name = "cache.0.rows", nc.role = "state"}
// CHECK-COUNT-3: nc.cache_write
// CHECK-NOT:     nc.cached_attention

// CHECK-LABEL: func.func @decode(
// CHECK-LABEL: func.func @decode_4(
// CHECK-SAME:    -> (tensor<1x4x64xf32> {nc.name = "logits"}
// CHECK:         nc.unpack
// CHECK:         nc.gather %{{.*}} -> tensor<4x64xf32>
// CHECK:         nc.cached_attention %{{.*}} window 5 leading 2
// CHECK-NOT:   func.func @forward

// INT8-LABEL: func.func @decode(
// INT8:         nc.unpack_bytes %{{.*}} : tensor<1x64x16xi32> -> tensor<64x64xf32>

// CPU-LABEL: func.func @prefill_64(
// CPU-SAME:    tensor<3x64x16x1xbf16> {nc.name = "cache.1.keys"
// CPU-SAME:    tensor<3x2x16x32xbf16> {nc.name = "cache.2.values"
// CPU-DAG:     %[[ROWS:.*]] = nc.round_rows
// CPU-DAG:     %[[BYTES:.*]] = nc.unpack_bytes %{{.*}} pairs : tensor<4x32x8xi32> -> tensor<64x64xf32>
// CPU:         nc.matmul %[[ROWS]], %[[BYTES]]

!stream = tensor<1x40x64xf32>
!heads = tensor<1x40x2x32xf32>

func.func @forward(%embed: tensor<64x64xf32> {nc.name = "embed", nc.role = "parameter"},
                   %places: tensor<40x64xf32> {nc.name = "places", nc.role = "parameter"},
                   %w: tensor<64x64xf32> {nc.name = "w", nc.role = "parameter"},
                   %tokens: tensor<1x40xi32> {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1,
                                              nc.range = array<i64: 0, 64>})
    -> (!stream {nc.name = "logits"}) {
  %words = nc.gather %embed, %tokens : tensor<64x64xf32>, tensor<1x40xi32> -> !stream
  %spread = nc.broadcast %places axes [1, 2] : tensor<40x64xf32> -> !stream
  %x = nc.add %words, %spread : !stream
  %before = nc.shift %x axis 1 : !stream
  %y = nc.matmul %before, %w : !stream, tensor<64x64xf32> -> !stream
  %q = nc.reshape %x : !stream -> !heads
  %k = nc.reshape %y : !stream -> !heads
  %out, %lse = nc.attention %q, %k, %q causal window 5 leading 2
      : (!heads, !heads, !heads) -> (!heads, tensor<1x2x40xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %score = nc.softcap %dot cap 2.0 : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  %logits = nc.reshape %out : !heads -> !stream
  return %logits : !stream
}
