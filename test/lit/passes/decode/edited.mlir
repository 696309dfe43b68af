// A checkpoint whose model.mlir is of no family: a convolution over time, a mask and a bias by
// position, heads of odd width with time on another axis, and ALiBi.
// RUN: rm -rf %t && mkdir %t && cp %s %t/model.mlir
// RUN: ncc run %s --entry init -o %t/model.safetensors --threads 1
// DEFINE: %{sample} = ncc sample %t --threads 1 --prompt-ids 3,1,4,1,5 --max-tokens 36 --print-ids
// RUN: %{sample} --uncached > %t/whole
// RUN: %{sample} --prefill-chunk 3 2>&1 | diff - %t/whole
// RUN: %{sample} --target reference 2>&1 | diff - %t/whole

// A delay that has become a look ahead.
// RUN: sed 's/%x axis 1 from 0/%x axis 1 from 3/; s/%early axis 1 from 3/%early axis 1 from 0/' %s > %t/model.mlir
// RUN: %{sample} 2>&1 | FileCheck %s
// CHECK: model.mlir:{{[0-9:]+}} warning: decoding cannot use a cache: nc.slice mixes positions
// CHECK: ncc: warning: without a cache, each token runs all of forward
// CHECK: {{^([0-9]+,){35}[0-9]+$}}
// RUN: not %{sample} --int8 2>&1 | FileCheck %s --check-prefix=INT8
// INT8: error: --int8 needs a model that can decode with a cache

!table = tensor<34x34xf32>
!stream = tensor<2x40x34xf32>
!turned = tensor<2x34x40xf32>
!heads = tensor<2x40x2x17xf32>

func.func @init() -> (!table {nc.name = "table"}) {
  %seed = nc.constant dense<7> : tensor<i32>
  %uniform = nc.random %seed, %seed : tensor<i32>, tensor<i32> -> !table
  %half = nc.constant dense<0.5> : !table
  %table = nc.sub %uniform, %half : !table
  return %table : !table
}

func.func @forward(%table: !table {nc.name = "table", nc.role = "parameter"},
                   %tokens: tensor<2x40xi32> {nc.name = "tokens", nc.batch_axis = 0, nc.time_axis = 1})
    -> (!stream {nc.name = "logits"}) {
  %x = nc.gather %table, %tokens : !table, tensor<2x40xi32> -> !stream
  %early = nc.slice %x axis 1 from 0 : !stream -> tensor<2x37x34xf32>
  %delayed = nc.pad %early axis 1 from 3 : tensor<2x37x34xf32> -> !stream
  %mixed = nc.add %x, %delayed : !stream

  %across = nc.transpose %mixed order [0, 2, 1] : !stream -> !turned
  %before = nc.shift %across axis 2 : !turned
  %time = nc.iota axis 2 : !turned
  %channel = nc.iota axis 1 : !turned
  %late = nc.compare gt %time, %channel : !turned
  %wave = nc.sin %time : !turned
  %picked = nc.select %late, %before, %wave : !turned
  %back = nc.transpose %picked order [0, 2, 1] : !turned -> !stream

  %q = nc.reshape %mixed : !stream -> !heads
  %k = nc.reshape %back : !stream -> !heads
  %out, %lse = nc.attention %q, %k, %q causal
      : (!heads, !heads, !heads) -> (!heads, tensor<2x2x40xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %steps = nc.sub %query, %key : tensor<i32>
    %sloped = nc.mul %steps, %head : tensor<i32>
    %penalty = nc.convert %sloped : tensor<i32> -> tensor<f32>
    %score = nc.sub %dot, %penalty : tensor<f32>
    nc.yield %score : tensor<f32>
  }
  %joined = nc.reshape %out : !heads -> !stream
  %sum = nc.add %joined, %back : !stream
  %logits = nc.matmul %sum, %table : !stream, !table -> !stream
  return %logits : !stream
}
