// Attention that reads tensors: documents from a cumsum of the tokens under a finite mask, a gate
// for each key, a relative bias and a sink. Decoding with a cache gives the same tokens as without.
// RUN: rm -rf %t && mkdir %t && cp %s %t/model.mlir
// RUN: ncc run %s --entry init -o %t/model.safetensors --threads 1
// DEFINE: %{sample} = ncc sample %t --threads 2 --prompt-ids 3,1,4,1,5 --max-tokens 35 --print-ids
// RUN: %{sample} --uncached > %t/whole
// RUN: %{sample} --prefill-chunk 3 2>&1 | diff - %t/whole
// RUN: %{sample} --target reference 2>&1 | diff - %t/whole

// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise --nc-derive-decode=rows=3 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: ncc check %t.mlir --threads 3 --entry decode_3
// CHECK-LABEL: @decode_3
// CHECK:         %{{.*}}, %{{.*}} = nc.cached_attention {{.*}} captures(

!table = tensor<12x12xf32>
!ids = tensor<1x40xi32>
!stream = tensor<1x40x12xf32>
!split = tensor<1x40x2x6xf32>
!heads = tensor<1x2x40x6xf32>
!s = tensor<1x2x40x40xf32>
!p = tensor<1x2x40x40xi32>
!seen = tensor<1x2x40x40xi1>
!column = tensor<1x2x40x1xf32>
!wide = tensor<1x2x40x41xf32>

func.func @init() -> (!table {nc.name = "table"}) {
  %seed = nc.constant dense<7> : tensor<i32>
  %uniform = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !table
  %half = nc.constant dense<0.5> : !table
  %table = nc.sub %uniform, %half : !table
  return %table : !table
}

func.func @forward(%table: !table {nc.name = "table", nc.role = "parameter"},
                   %tokens: !ids {nc.name = "tokens", nc.range = array<i64: 0, 12>,
                                  nc.batch_axis = 0, nc.time_axis = 1})
    -> (!stream {nc.name = "logits"}) {
  %x = nc.gather %table, %tokens : !table, !ids -> !stream
  %split = nc.reshape %x : !stream -> !split
  %q = nc.transpose %split order [0, 2, 1, 3] : !split -> !heads
  %kt = nc.transpose %split order [0, 2, 3, 1] : !split -> tensor<1x2x6x40xf32>
  %dots = nc.matmul %q, %kt : !heads, tensor<1x2x6x40xf32> -> !s

  %i = nc.iota axis 2 : !p
  %j = nc.iota axis 3 : !p
  %distance = nc.sub %i, %j : !p
  %flat = nc.reshape %table : !table -> tensor<144xf32>
  %bias = nc.gather %flat, %distance : tensor<144xf32>, !p -> !s
  %biased = nc.add %dots, %bias : !s

  %bos = nc.constant dense<1> : !ids
  %is_bos = nc.compare eq %tokens, %bos : !ids
  %starts = nc.convert %is_bos : tensor<1x40xi1> -> !ids
  %documents = nc.cumsum %starts axis 1 : !ids
  %of_query = nc.broadcast %documents axes [0, 2] : !ids -> !p
  %of_key = nc.broadcast %documents axes [0, 3] : !ids -> !p
  %same = nc.compare eq %of_query, %of_key : !p
  %past = nc.compare ge %i, %j : !p
  %seen = nc.and %past, %same : !seen
  %low = nc.constant dense<-1.0e9> : !s
  %scores = nc.select %seen, %biased, %low : !s

  %logits = nc.constant dense<[0.5, -1.0]> : tensor<2xf32>
  %sinks = nc.broadcast %logits axes [1] : tensor<2xf32> -> !column
  %both = nc.concat %scores, %sinks axis 3 : !s, !column -> !wide
  %shares = nc.softmax %both : !wide
  %weights = nc.slice %shares axis 3 from 0 : !wide -> !s

  %sums = nc.reduce sum %q axes [3] : !heads -> tensor<1x2x40xf32>
  %gates = nc.broadcast %sums axes [0, 1, 3] : tensor<1x2x40xf32> -> !s
  %gated = nc.mul %weights, %gates : !s
  %y = nc.matmul %gated, %q : !s, !heads -> !heads
  %back = nc.transpose %y order [0, 2, 1, 3] : !heads -> !split
  %joined = nc.reshape %back : !split -> !stream
  %gain = nc.constant dense<12.0> : !stream
  %out = nc.mul %joined, %gain : !stream
  return %out : !stream
}
