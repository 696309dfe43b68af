// The verifiers of the primitives, and the limits that all ops share.
// RUN: ncc-opt %s --split-input-file --verify-diagnostics -o /dev/null

func.func @f() {
  // expected-error @below {{static sizes of at least 1, but got 'tensor<0xf32>'}}
  %0 = nc.iota axis 0 : tensor<0xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{at most 8 axes}}
  %0 = nc.iota axis 0 : tensor<1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{at most 1099511627776 elements}}
  %0 = nc.iota axis 0 : tensor<4294967296x4294967296xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{without an encoding}}
  %0 = nc.iota axis 0 : tensor<2xf32, "sparse">
  return
}

// -----

func.func @f() {
  // expected-error @below {{a value written as dense<...>}}
  %0 = nc.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{an axis from 0 to 1, but got 2}}
  %0 = nc.iota axis 2 : tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{increasing axes below 2, but got [1, 0]}}
  %0 = nc.broadcast %x axes [1, 0] : tensor<4x6xf32> -> tensor<6x4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{an entry in axes for each of the input's 2 axes, but got 1}}
  %0 = nc.broadcast %x axes [0] : tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{input axis 0 of size 1 or 8, but got 4}}
  %0 = nc.broadcast %x axes [0, 1] : tensor<4x6xf32> -> tensor<8x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a result of 24 elements, but got 25}}
  %0 = nc.reshape %x : tensor<4x6xf32> -> tensor<25xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a permutation of 2 axes, but got [1, 1]}}
  %0 = nc.transpose %x order [1, 1] : tensor<4x6xf32> -> tensor<6x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a start from 0 to 3, but got 9223372036854775807}}
  %0 = nc.slice %x axis 1 from 9223372036854775807 : tensor<4x6xf32> -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a start from 0 to 1, but got -1}}
  %0 = nc.pad %x axis 0 from -1 : tensor<4x6xf32> -> tensor<5x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %i: tensor<i32>) {
  // expected-error @below {{the length of the result along the axis from 1 to 4, but got 5}}
  %0 = nc.dynamic_slice %x axis 0 from %i : tensor<4x6xf32>, tensor<i32> -> tensor<5x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %p: tensor<2x5xf32>, %i: tensor<i32>) {
  // expected-error @below {{the part of shape [2, 6], but got [2, 5]}}
  %0 = nc.update %x, %p axis 0 from %i : tensor<4x6xf32>, tensor<2x5xf32>, tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a result of shape [8, 6], but got [9, 6]}}
  %0 = nc.concat %x, %x axis 0 : tensor<4x6xf32>, tensor<4x6xf32> -> tensor<9x6xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{a table of rank 1 or more}}
  %0 = nc.gather %x, %i : tensor<f32>, tensor<i32> -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %i: tensor<3xi32>) {
  // expected-error @below {{rows of shape [3, 6], but got [4, 6]}}
  %0 = nc.scatter_add %x, %i, %x : tensor<4x6xf32>, tensor<3xi32>, tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %i: tensor<3x2xi32>) {
  // expected-error @below {{indices of shape [4, 2], but got [3, 2]}}
  %0 = nc.take %x, %i axis 1 : tensor<4x6xf32>, tensor<3x2xi32> -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>, %i: tensor<4x2xi32>) {
  // expected-error @below {{updates of shape [4, 2], but got [4, 6]}}
  %0 = nc.scatter %x, %i, %x axis 1 : tensor<4x6xf32>, tensor<4x2xi32>, tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{the length of the result along the axis from 1 to 6, but got 7}}
  %0 = nc.topk %x : tensor<4x6xf32> -> tensor<4x7xi32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{an axis from 0 to 1, but got 2}}
  %0 = nc.cumsum %x axis 2 : tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{increasing axes below 2, but got [1, 1]}}
  %0 = nc.reduce sum %x axes [1, 1] : tensor<4x6xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{an rhs of shape [6, 6], but got [4, 6]}}
  %0 = nc.matmul %x, %x : tensor<4x6xf32>, tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @wide_iota() {
  // expected-error @+1 {{expects positions that fit in an i32, but got 2147483648}}
  %0 = nc.iota axis 0 : tensor<2147483649xi32>
  return
}
