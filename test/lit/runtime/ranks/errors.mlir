// RUN: ncc-opt %s --split-input-file --verify-diagnostics

func.func @whole_model(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{expects to stand directly in an entry of a module with nc.ranks}}
  %t = nc.start all_reduce 0(%x) : (tensor<4xf32>) -> tensor<i1>
  %y = nc.wait %t : (tensor<i1>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

module attributes {nc.rank = 1, nc.ranks = 2} {
  func.func @no_wait(%x: tensor<4xf32>) {
    // expected-error @+1 {{expects its ticket to go to one nc.wait}}
    %t = nc.start all_reduce 0(%x) : (tensor<4xf32>) -> tensor<i1>
    return
  }
}

// -----

module attributes {nc.rank = 1, nc.ranks = 2} {
  func.func @wrong_part(%x: tensor<5xf32>) {
    // expected-error @+1 {{expects rank 1 to get ('tensor<2xf32>'), but got ('tensor<3xf32>')}}
    %t = nc.start reduce_scatter 0(%x) owners [-1] : (tensor<5xf32>) -> tensor<i1>
    %y = nc.wait %t : (tensor<i1>) -> tensor<3xf32>
    return
  }
}

// -----

module attributes {nc.rank = 1, nc.ranks = 2} {
  func.func @rows_of_a_scalar() {
    // expected-error @+1 {{expects an owner from 0 to 1, but got -1}}
    %t = nc.start all_gather 0() owners [-1] : () -> tensor<i1>
    %y = nc.wait %t : (tensor<i1>) -> tensor<f32>
    return
  }
}

// -----

func.func @no_start(%t: tensor<i1>) {
  // expected-error @+1 {{expects the ticket of an nc.start}}
  nc.wait %t : (tensor<i1>) -> ()
  return
}

// -----

// expected-error @+1 {{nc.rank must be on the module, with 0 <= nc.rank < nc.ranks}}
module attributes {nc.rank = 2, nc.ranks = 2} {}

// -----

module attributes {nc.rank = 0, nc.ranks = 2} {
  // expected-error @+1 {{rank 0's part of 'tensor<5xf32>' is 'tensor<3xf32>', but got 'tensor<2xf32>'}}
  func.func @wrong_port(%x: tensor<2xf32> {nc.shard = {of = tensor<5xf32>, rows = 5}}) {
    return
  }
}
