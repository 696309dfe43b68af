// The verifiers of gradients, tables, loops and launches.
// RUN: ncc-opt %s --split-input-file --verify-diagnostics -o /dev/null

func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{the name of a function in this module, but got @g}}
  %0 = nc.grad @g(%x, %i) wrt [] : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func private @g(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{only f32 arguments in wrt}}
  %0:2 = nc.grad @g(%x, %i) wrt [1] : (tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func private @g(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{distinct argument numbers below 2 in wrt, but got 0}}
  %0 = nc.grad @g(%x, %i) wrt [0, 0] : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func private @g(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{the number of results to be 2, but got 1}}
  %0 = nc.grad @g(%x, %i) wrt [0] : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func private @g(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func @f(%x: tensor<f32>, %i: tensor<i32>) {
  // expected-error @below {{a function marked nc.kernel, but got @g}}
  %0 = nc.launch @g(%x, %i) : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{to end the region of an nc op, but got func.func}}
  nc.yield
}

// -----

func.func @f() {
  // expected-error @below {{values of at most 134217728 elements}}
  %0 = nc.table : tensor<200000000xf32> {
    // expected-note @below {{but got nc.iota}}
    %1 = nc.iota axis 0 : tensor<200000000xf32>
    nc.yield %1 : tensor<200000000xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a first axis that divides into 3 trips}}
  nc.loop(%x) trips 3 teams 1 sums 0 : (tensor<4x6xf32>) -> () {
  ^bb0(%row: tensor<1x6xf32>):
    nc.yield
  }
  return
}

// -----

func.func @f() {
  // expected-error @below {{a number of teams from 1 to 2, but got 3}}
  nc.loop() trips 2 teams 3 sums 0 : () -> () {
    nc.yield
  }
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{a block from 1 to}}
  %0 = nc.partial_sum %x block 0 : tensor<4x6xf32> -> tensor<4x6xf32>
  return
}

// -----

func.func @f(%x: tensor<4x6xf32>) {
  // expected-error @below {{panels of shape [2, 4, 4, 1], but got [1, 4, 4, 1]}}
  %0 = nc.pack %x : tensor<4x6xf32> -> tensor<1x4x4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4x4x1xbf16>) {
  // expected-error @below {{panels of shape [2, 2, 4, 2]}}
  %0 = nc.unpack %x : tensor<2x4x4x1xbf16> -> tensor<4x6xf32>
  return
}
