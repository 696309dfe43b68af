// The verifiers of the composites.
// RUN: ncc-opt %s --split-input-file --verify-diagnostics -o /dev/null

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a finite eps of 0 or more}}
  %0 = nc.rms_norm %x eps -1.0 : tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a finite, positive cap}}
  %0 = nc.softcap %x cap 0.0 : tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{an input of rank 1 or more}}
  %0 = nc.softmax %x : tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{an axis from 0 to 1, but got -1}}
  %0 = nc.shift %x axis -1 : tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x1x7xf32>, %t: tensor<4x3xf32>) {
  // expected-error @below {{heads of even width for RoPE, but got 7}}
  %0 = nc.rope %x, %t, %t : tensor<1x4x1x7xf32>, tensor<4x3xf32>
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: tensor<1x4x4x2xf32>) {
  // expected-error @below {{6 query heads cannot be grouped over 4 key heads}}
  %0:2 = nc.attention %q, %k, %k : (!q, tensor<1x4x4x2xf32>, tensor<1x4x4x2xf32>) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{a window from 1 to 2147483647, but got 0}}
  %0:2 = nc.attention %q, %k, %k window 0 : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{norm and eps together, but got only norm}}
  %0:2 = nc.attention %q, %k, %k norm rms : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{two RoPE tables, cos and sin, but got 1}}
  %0:2 = nc.attention %q, %k, %k rope(%q) : (!q, !q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %dot : !s
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{the number of region arguments to be 4, but got 1}}
  %0:2 = nc.attention %q, %k, %k : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s):
    nc.yield %dot : !s
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{yielded value 0 of type 'tensor<f32>', but got 'tensor<i32>'}}
  %0:2 = nc.attention %q, %k, %k : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    nc.yield %j : !i
  }
  return
}

// -----

!q = tensor<1x4x6x2xf32>
!lse = tensor<1x6x4xf32>
!s = tensor<f32>
!i = tensor<i32>
func.func @f(%q: !q, %k: !q) {
  // expected-error @below {{only pointwise ops and constants of rank 0}}
  %0:2 = nc.attention %q, %k, %k : (!q, !q, !q) -> (!q, !lse) score {
  ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
    // expected-note @below {{but got nc.constant of type 'tensor<2xf32>'}}
    %c = nc.constant dense<1.0> : tensor<2xf32>
    nc.yield %dot : !s
  }
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %w: tensor<6x8xf32>, %t: tensor<4xi32>) {
  // expected-error @below {{a number of classes from 1 to 8, but got 9}}
  %0 = nc.linear_cross_entropy %x, %w, %t classes 9
      : (tensor<4x6xf32>, tensor<6x8xf32>, tensor<4xi32>) -> tensor<4xf32> logit {
  ^bb0(%z: tensor<f32>):
    nc.yield %z : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %w: tensor<6x8xf32>, %t: tensor<5xi32>) {
  // expected-error @below {{targets of shape [4], but got [5]}}
  %0 = nc.linear_cross_entropy %x, %w, %t classes 8
      : (tensor<4x6xf32>, tensor<6x8xf32>, tensor<5xi32>) -> tensor<4xf32> logit {
  ^bb0(%z: tensor<f32>):
    nc.yield %z : tensor<f32>
  }
  return
}
