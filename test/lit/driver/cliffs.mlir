// RUN: rm -rf %t.cache
// DEFINE: %{compile} = env NCC_CACHE_DIR=%t.cache ncc %s -o %t.ncx
// RUN: %{compile} 2>&1 | FileCheck %s --implicit-check-not=warning --implicit-check-not=remark
// RUN: %{compile} --timing 2>&1 | FileCheck %s --check-prefixes=CHECK,CACHED
// RUN: %{compile} --disable raise-loss 2>&1 | count 0

!x = tensor<4096x8xf32>
!l = tensor<4096x4096xf32>
!r = tensor<4096xf32>
!w = tensor<8x4096xf32>

func.func private @mean_prediction(%x: !x, %w: !w) -> !r {
  %logits = nc.matmul %x, %w : !x, !w -> !l
  %shares = nc.softmax %logits : !l
  // CHECK: cliffs.mlir:[[@LINE+1]]:{{.*}} warning: a tensor of tokens x vocabulary stays in memory, 67108864 bytes (64 MiB): raise-loss declined: nc.reduce reduces each class over the tokens
  %sums = nc.reduce sum %shares axes [0] : !l -> !r
  %logs = nc.log %sums : !r
  return %logs : !r
}

func.func @twice(%x: !x, %y: !x, %w: !w {nc.role = "parameter"}) -> (!r, !r) {
  %a = call @mean_prediction(%x, %w) : (!x, !w) -> !r
  %b = call @mean_prediction(%y, %w) : (!x, !w) -> !r
  return %a, %b : !r, !r
}

func.func private @centred(%x: !x, %w: !w) -> tensor<f32> {
  %logits = nc.matmul %x, %w : !x, !w -> !l
  %shares = nc.softmax %logits : !l
  // CHECK: cliffs.mlir:[[@LINE+1]]:{{.*}} warning: {{.*}} raise-loss declined: nc.reduce
  %most = nc.reduce max %shares axes [0] : !l -> !r
  %logs = nc.log %most : !r
  %loss = nc.reduce sum %logs axes [0] : !r -> tensor<f32>
  return %loss : tensor<f32>
}

func.func @differentiated(%x: !x, %w: !w {nc.role = "parameter"}) -> !w {
  %loss, %dw = nc.grad @centred(%x, %w) wrt [1] : (!x, !w) -> (tensor<f32>, !w)
  return %dw : !w
}

func.func @no_softmax(%q: !x, %k: !w, %v: !x) -> !x {
  // CHECK: cliffs.mlir:[[@LINE+1]]:{{.*}} warning: a tensor of length x length stays in memory, 67108864 bytes (64 MiB): raise-attention
  %scores = nc.matmul %q, %k : !x, !w -> !l
  %weights = nc.rms_norm %scores eps 1.0 : !l
  %out = nc.matmul %weights, %v : !l, !x -> !x
  return %out : !x
}

func.func @returns_the_logits(%x: !x, %w: !w {nc.role = "parameter"}) -> !l {
  %logits = nc.matmul %x, %w : !x, !w -> !l
  %shares = nc.softmax %logits : !l
  %logs = nc.log %shares : !l
  return %logs : !l
}

// As wide as its rows are long, but linear in them.
func.func @mlp(%x: !x, %up: !w {nc.role = "parameter"}, %down: !x {nc.role = "parameter"}) -> !x {
  %hidden = nc.matmul %x, %up : !x, !w -> !l
  %active = nc.tanh %hidden : !l
  %out = nc.matmul %active, %down : !l, !x -> !x
  return %out : !x
}

// CACHED: cache hit
