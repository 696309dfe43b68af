// RUN: ncc-opt %s --split-input-file --verify-diagnostics

func.func @f(%cache: tensor<3x2x16x4xf32>, %slots: tensor<5xi32>, %rows: tensor<5x1x4xf32>) {
  // expected-error @below {{expects rows of shape [5, 2, 4], but got [5, 1, 4]}}
  %0 = nc.cache_write %cache, %slots, %rows : tensor<3x2x16x4xf32>, tensor<5xi32>, tensor<5x1x4xf32>
  return
}

// -----

!cache = tensor<3x2x8x4xf32>
func.func @f(%q: tensor<1x2x4xf32>, %cache: !cache, %pages: tensor<1x3xi32>, %at: tensor<1xi32>) {
  // expected-error @below {{expects pages of a multiple of 16, but got 8}}
  %0 = nc.cached_attention %q, %cache, %cache, %pages, %at
      : (tensor<1x2x4xf32>, !cache, !cache, tensor<1x3xi32>, tensor<1xi32>) -> tensor<1x2x4xf32> score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return
}

// -----

func.func @f(%words: tensor<1x5x2xi32>) {
  // expected-error @below {{expects panels of shape [1, 3, 2], but got [1, 5, 2]}}
  %0 = nc.unpack_bytes %words pairs : tensor<1x5x2xi32> -> tensor<5x4xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{expects rows of at least one axis}}
  %0 = nc.round_rows %x : tensor<f32>
  return
}

// -----

func.func @f(%words: tensor<1x5x2xi32>) {
  // expected-error @below {{expects panels of shape [2, 5, 2], but got [1, 5, 2]}}
  %0 = nc.unpack_bytes %words : tensor<1x5x2xi32> -> tensor<5x9xf32>
  return
}
