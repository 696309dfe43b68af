// A kernel of each kind of the CPU's, at sizes that no tile or block divides.

func.func @in_place(%a: tensor<101x75xf32>, %b: tensor<75x80xf32>)
    -> tensor<101x80xf32> {
  %p = nc.matmul %a, %b : tensor<101x75xf32>, tensor<75x80xf32> -> tensor<101x80xf32>
  return %p : tensor<101x80xf32>
}

func.func @transposed_lhs(%a: tensor<70x103xf32>, %b: tensor<70x112xf32>, %c: tensor<103x112xf32>)
    -> tensor<103x112xf32> {
  %at = nc.transpose %a order [1, 0] : tensor<70x103xf32> -> tensor<103x70xf32>
  %p = nc.matmul %at, %b : tensor<103x70xf32>, tensor<70x112xf32> -> tensor<103x112xf32>
  %sum = nc.add %p, %c : tensor<103x112xf32>
  return %sum : tensor<103x112xf32>
}

func.func @transposed_rhs(%a: tensor<2x53x99xf32>, %b: tensor<2x71x99xf32>, %c: tensor<2x53x71xf32>)
    -> tensor<2x53x71xf32> {
  %bt = nc.transpose %b order [0, 2, 1] : tensor<2x71x99xf32> -> tensor<2x99x71xf32>
  %p = nc.matmul %a, %bt : tensor<2x53x99xf32>, tensor<2x99x71xf32> -> tensor<2x53x71xf32>
  %sum = nc.add %p, %c : tensor<2x53x71xf32>
  return %sum : tensor<2x53x71xf32>
}

func.func @narrow(%a: tensor<101x97xf32>, %b: tensor<65x101xf32>)
    -> tensor<97x65xf32> {
  %at = nc.transpose %a order [1, 0] : tensor<101x97xf32> -> tensor<97x101xf32>
  %bt = nc.transpose %b order [1, 0] : tensor<65x101xf32> -> tensor<101x65xf32>
  %p = nc.matmul %at, %bt reads bf16 : tensor<97x101xf32>, tensor<101x65xf32> -> tensor<97x65xf32>
  return %p : tensor<97x65xf32>
}

func.func @sparse_lhs(%a: tensor<50x131xf32>, %b: tensor<131x201xf32>, %c: tensor<50x201xf32>)
    -> tensor<50x201xf32> {
  %zero = nc.constant dense<0.0> : tensor<50x131xf32>
  %relu = nc.max %a, %zero : tensor<50x131xf32>
  %p = nc.matmul %relu, %b sparse lhs : tensor<50x131xf32>, tensor<131x201xf32> -> tensor<50x201xf32>
  %sum = nc.add %p, %c : tensor<50x201xf32>
  return %sum : tensor<50x201xf32>
}

func.func @sparse_rhs(%a: tensor<67x139xf32>, %b: tensor<67x37xf32>)
    -> tensor<139x37xf32> {
  %at = nc.transpose %a order [1, 0] : tensor<67x139xf32> -> tensor<139x67xf32>
  %zero = nc.constant dense<0.0> : tensor<67x37xf32>
  %relu = nc.max %b, %zero : tensor<67x37xf32>
  %p = nc.matmul %at, %relu sparse rhs : tensor<139x67xf32>, tensor<67x37xf32> -> tensor<139x37xf32>
  return %p : tensor<139x37xf32>
}

func.func @gram(%x: tensor<147x77xf32>) -> tensor<147x147xf32> {
  %t = nc.transpose %x order [1, 0] : tensor<147x77xf32> -> tensor<77x147xf32>
  %p = nc.matmul %x, %t : tensor<147x77xf32>, tensor<77x147xf32> -> tensor<147x147xf32>
  return %p : tensor<147x147xf32>
}

// Each target streams the panels of its own width, and takes the others as a dense matmul.
func.func @streamed(%x: tensor<11x37xf32>, %y: tensor<2x37xf32>, %w: tensor<37x301xf32>)
    -> (tensor<11x301xf32>, tensor<2x301xf32>, tensor<11x301xf32>, tensor<11x301xf32>) {
  %narrow = nc.pack %w : tensor<37x301xf32> -> tensor<19x37x16x1xf32>
  %wide = nc.pack %w reads bf16 : tensor<37x301xf32> -> tensor<5x19x64x2xbf16>
  %n = nc.unpack %narrow : tensor<19x37x16x1xf32> -> tensor<37x301xf32>
  %h = nc.unpack %wide : tensor<5x19x64x2xbf16> -> tensor<37x301xf32>
  %a = nc.matmul %x, %n {nc.streamed} : tensor<11x37xf32>, tensor<37x301xf32> -> tensor<11x301xf32>
  %b = nc.matmul %y, %n {nc.streamed} : tensor<2x37xf32>, tensor<37x301xf32> -> tensor<2x301xf32>
  %c = nc.matmul %x, %h reads bf16 {nc.streamed}
      : tensor<11x37xf32>, tensor<37x301xf32> -> tensor<11x301xf32>
  %square = nc.mul %x, %x : tensor<11x37xf32>
  %d = nc.matmul %square, %n : tensor<11x37xf32>, tensor<37x301xf32> -> tensor<11x301xf32>
  return %a, %b, %c, %d : tensor<11x301xf32>, tensor<2x301xf32>, tensor<11x301xf32>, tensor<11x301xf32>
}

func.func @rows(%x: tensor<12x3x37xf32>, %y: tensor<4096xf32>) -> (tensor<12x3x37xf32>, tensor<4096xf32>) {
  %sum = nc.reduce sum %x axes [2] : tensor<12x3x37xf32> -> tensor<12x3xf32>
  %spread = nc.broadcast %sum axes [0, 1] : tensor<12x3xf32> -> tensor<12x3x37xf32>
  %scaled = nc.mul %x, %spread : tensor<12x3x37xf32>
  %flat = nc.tanh %y : tensor<4096xf32>
  return %scaled, %flat : tensor<12x3x37xf32>, tensor<4096xf32>
}

func.func @scatter(%table: tensor<13x21xf32>, %rows: tensor<50x21xf32>,
                   %ids: tensor<50xi32> {nc.range = array<i64: 0, 13>}) -> tensor<13x21xf32> {
  %sum = nc.scatter_add %table, %ids, %rows : tensor<13x21xf32>, tensor<50xi32>, tensor<50x21xf32>
  return %sum : tensor<13x21xf32>
}

!cache = tensor<5x4x16x10xf32>
!token = tensor<3x8x10xf32>
func.func @decode(%q: !token, %old: !cache, %new: tensor<3x4x10xf32>,
                  %slots: tensor<3xi32> {nc.range = array<i64: 0, 80>},
                  %pages: tensor<3x4xi32> {nc.range = array<i64: 0, 5>},
                  %at: tensor<3xi32> {nc.range = array<i64: 0, 64>}) -> !token {
  %cache = nc.cache_write %old, %slots, %new : !cache, tensor<3xi32>, tensor<3x4x10xf32>
  %out = nc.cached_attention %q, %cache, %old, %pages, %at window 30 leading 2
      : (!token, !cache, !cache, tensor<3x4xi32>, tensor<3xi32>) -> !token score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !token
}

!window_q = tensor<1x101x2x20xf32>
!window_k = tensor<1x101x1x20xf32>
func.func private @window_loss(%q: !window_q, %k: !window_k, %v: !window_k, %w: !window_q) -> tensor<f32> {
  %out, %lse = nc.attention %q, %k, %v causal window 37 leading 3
      : (!window_q, !window_k, !window_k) -> (!window_q, tensor<1x2x101xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %scale = nc.constant dense<0.25> : tensor<f32>
    %scaled = nc.mul %dot, %scale : tensor<f32>
    nc.yield %scaled : tensor<f32>
  }
  %terms = nc.mul %out, %w : !window_q
  %sum = nc.reduce sum %terms axes [0, 1, 2, 3] : !window_q -> tensor<f32>
  return %sum : tensor<f32>
}
func.func @window(%q: !window_q, %k: !window_k, %v: !window_k, %w: !window_q)
    -> (!window_q, !window_k, !window_k) {
  %r:4 = nc.grad @window_loss(%q, %k, %v, %w) wrt [0, 1, 2]
      : (!window_q, !window_k, !window_k, !window_q) -> (tensor<f32>, !window_q, !window_k, !window_k)
  return %r#1, %r#2, %r#3 : !window_q, !window_k, !window_k
}

!causal_q = tensor<1x78x2x6xf32>
!causal_k = tensor<1x78x1x6xf32>
func.func private @causal_loss(%q: !causal_q, %k: !causal_k, %v: !causal_k, %w: !causal_q) -> tensor<f32> {
  %out, %lse = nc.attention %q, %k, %v causal reads bf16
      : (!causal_q, !causal_k, !causal_k) -> (!causal_q, tensor<1x2x78xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %scale = nc.constant dense<0.25> : tensor<f32>
    %scaled = nc.mul %dot, %scale : tensor<f32>
    nc.yield %scaled : tensor<f32>
  }
  %terms = nc.mul %out, %w : !causal_q
  %sum = nc.reduce sum %terms axes [0, 1, 2, 3] : !causal_q -> tensor<f32>
  return %sum : tensor<f32>
}
func.func @causal(%q: !causal_q, %k: !causal_k, %v: !causal_k, %w: !causal_q)
    -> (!causal_q, !causal_k, !causal_k) {
  %r:4 = nc.grad @causal_loss(%q, %k, %v, %w) wrt [0, 1, 2]
      : (!causal_q, !causal_k, !causal_k, !causal_q) -> (tensor<f32>, !causal_q, !causal_k, !causal_k)
  return %r#1, %r#2, %r#3 : !causal_q, !causal_k, !causal_k
}
