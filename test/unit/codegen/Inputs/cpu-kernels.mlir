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

// A depth that is odd, and more than an i32 can sum at once.
func.func @integers(%x: tensor<12x531xf32>,
                    %narrow: tensor<5x266x8xi32> {nc.range = array<i64: -2147483648, 2147483647>},
                    %wide: tensor<2x266x32xi32> {nc.range = array<i64: -2147483648, 2147483647>},
                    %single: tensor<5x531x4xi32> {nc.range = array<i64: -2147483648, 2147483647>})
    -> (tensor<12x77xf32>, tensor<12x77xf32>, tensor<12x77xf32>) {
  %rounded = nc.round_rows %x : tensor<12x531xf32>
  %n = nc.unpack_bytes %narrow pairs : tensor<5x266x8xi32> -> tensor<531x77xf32>
  %w = nc.unpack_bytes %wide pairs : tensor<2x266x32xi32> -> tensor<531x77xf32>
  %s = nc.unpack_bytes %single : tensor<5x531x4xi32> -> tensor<531x77xf32>
  %a = nc.matmul %rounded, %n {nc.streamed} : tensor<12x531xf32>, tensor<531x77xf32> -> tensor<12x77xf32>
  %b = nc.matmul %rounded, %w {nc.streamed} : tensor<12x531xf32>, tensor<531x77xf32> -> tensor<12x77xf32>
  %c = nc.matmul %x, %s {nc.streamed} : tensor<12x531xf32>, tensor<531x77xf32> -> tensor<12x77xf32>
  return %a, %b, %c : tensor<12x77xf32>, tensor<12x77xf32>, tensor<12x77xf32>
}

// With products of pairs, %h and %odd are stored as bf16, and read from every side.
!h = tensor<54x70xf32>
func.func @stored(%x: !h, %y: !h, %w: tensor<70x33xf32>, %z: tensor<54x37xf32>, %u: tensor<54x37xf32>)
    -> (tensor<54x33xf32>, tensor<70x37xf32>, tensor<37x70xf32>, tensor<37x54xf32>) {
  %h = nc.mul %x, %y : !h
  %odd = nc.mul %z, %u : tensor<54x37xf32>
  %ht = nc.transpose %h order [1, 0] : !h -> tensor<70x54xf32>
  %ot = nc.transpose %odd order [1, 0] : tensor<54x37xf32> -> tensor<37x54xf32>
  %a = nc.matmul %h, %w reads bf16 : !h, tensor<70x33xf32> -> tensor<54x33xf32>
  %b = nc.matmul %ht, %odd reads bf16 : tensor<70x54xf32>, tensor<54x37xf32> -> tensor<70x37xf32>
  %c = nc.matmul %ot, %h reads bf16 : tensor<37x54xf32>, !h -> tensor<37x70xf32>
  %d = nc.matmul %c, %ht reads bf16 : tensor<37x70xf32>, tensor<70x54xf32> -> tensor<37x54xf32>
  return %a, %b, %c, %d : tensor<54x33xf32>, tensor<70x37xf32>, tensor<37x70xf32>, tensor<37x54xf32>
}

!g = tensor<70x70xf32>
func.func @symmetric(%x: tensor<70x9xf32>) -> !g {
  %t = nc.transpose %x order [1, 0] : tensor<70x9xf32> -> tensor<9x70xf32>
  %gram = nc.matmul %x, %t : tensor<70x9xf32>, tensor<9x70xf32> -> !g
  %square = nc.matmul %gram, %gram : !g, !g -> !g
  %cube = nc.matmul %square, %gram {nc.symmetric} : !g, !g -> !g
  return %cube : !g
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

// Neighbours often share their pages here. Keys lie channel by channel.
!many = tensor<14x6x16xf32>
!pages = tensor<2x2x16x16xf32>
func.func @prefill(%q: !many, %keys: !pages, %values: !pages,
                   %pages: tensor<14x3xi32> {nc.range = array<i64: 0, 2>},
                   %at: tensor<14xi32> {nc.range = array<i64: -1, 48>}) -> !many {
  %k = nc.transpose %keys order [0, 1, 3, 2] : !pages -> !pages
  %narrow = nc.convert %values : !pages -> tensor<2x2x16x16xbf16>
  %v = nc.convert %narrow : tensor<2x2x16x16xbf16> -> !pages
  %out = nc.cached_attention %q, %k, %v, %pages, %at
      : (!many, !pages, !pages, tensor<14x3xi32>, tensor<14xi32>) -> !many score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %out : !many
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
