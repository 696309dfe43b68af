// Slices, pads, concats and sums along time decode with a cache, and give the same tokens.
// RUN: rm -rf %t && mkdir %t && cp %s %t/model.mlir
// RUN: ncc run %s --entry init -o %t/model.safetensors --threads 1
// DEFINE: %{sample} = ncc sample %t --threads 1 --prompt-ids 3,1,4,1,5 --max-tokens 35 --print-ids
// RUN: %{sample} --uncached > %t/whole
// RUN: %{sample} --prefill-chunk 3 2>&1 | diff - %t/whole
// RUN: ncc check %s --entry forward

// The taps of a convolution share one cache.
// RUN: ncc-opt %s --nc-raise --nc-resize-batch --nc-derive-decode --verify-diagnostics | FileCheck %s
// CHECK-LABEL:   func.func @decode
// CHECK-COUNT-5: nc.cache_write
// CHECK-NOT:     nc.cache_write

!table = tensor<34x34xf32>
!ids = tensor<2x40xi32>
!stream = tensor<2x40x34xf32>
!rest = tensor<2x39x34xf32>
!first = tensor<2x1x34xf32>
!padded = tensor<2x44x34xf32>
!long = tensor<2x42x34xf32>

func.func @init() -> (!table {nc.name = "table"}) {
  %seed = nc.constant dense<7> : tensor<i32>
  %uniform = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !table
  %half = nc.constant dense<0.5> : !table
  %table = nc.sub %uniform, %half : !table
  return %table : !table
}

func.func @forward(%table: !table {nc.name = "table", nc.role = "parameter"},
                   %tokens: !ids {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1,
                                  nc.range = array<i64: 0, 34>})
    -> (!stream {nc.name = "logits"}) {
  // The previous token's id, through integers that f32 does not hold.
  %big = nc.constant dense<-100000007> : !ids
  %raised = nc.add %tokens, %big : !ids
  %start = nc.constant dense<-100000002> : tensor<2x1xi32>
  %early = nc.slice %raised axis 1 from 0 : !ids -> tensor<2x39xi32>
  %moved = nc.concat %start, %early axis 1 : tensor<2x1xi32>, tensor<2x39xi32> -> !ids
  %previous = nc.sub %moved, %big : !ids
  %own = nc.gather %table, %tokens : !table, !ids -> !stream
  %other = nc.gather %table, %previous : !table, !ids -> !stream
  %pair = nc.sub %own, %other : !stream

  // Sums along time.
  %total = nc.cumsum %tokens axis 1 : !ids
  %sixteen = nc.constant dense<16> : !ids
  %bucket = nc.div %total, %sixteen : !ids
  %third = nc.gather %table, %bucket : !table, !ids -> !stream
  %running = nc.cumsum %third axis 1 : !stream
  %damped = nc.sin %running : !stream
  %x = nc.add %pair, %damped : !stream

  // nanochat's smear.
  %head = nc.slice %x axis 1 from 0 : !stream -> !first
  %later = nc.slice %x axis 1 from 1 : !stream -> !rest
  %before = nc.slice %x axis 1 from 0 : !stream -> !rest
  %gate = nc.matmul %later, %table : !rest, !table -> !rest
  %gated = nc.mul %gate, %before : !rest
  %tail = nc.add %later, %gated : !rest
  %smeared = nc.concat %head, %tail axis 1 : !first, !rest -> !stream

  // A convolution that is padded at both ends, and then cut to be causal.
  %wide = nc.pad %smeared axis 1 from 2 : !stream -> !padded
  %tap0 = nc.slice %wide axis 1 from 0 : !padded -> !long
  %tap1 = nc.slice %wide axis 1 from 1 : !padded -> !long
  %tap2 = nc.slice %wide axis 1 from 2 : !padded -> !long
  %three = nc.constant dense<3.0> : !long
  %scaled = nc.mul %tap0, %three : !long
  %two = nc.sub %scaled, %tap1 : !long
  %all = nc.add %two, %tap2 : !long
  %causal = nc.slice %all axis 1 from 0 : !long -> !stream
  %logits = nc.matmul %causal, %table : !stream, !table -> !stream
  return %logits : !stream
}
