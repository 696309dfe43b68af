// No constant that may stand for the batch size survives a resize.
// RUN: ncc-opt %s --nc-resize-batch=rows=32 --split-input-file --verify-diagnostics | FileCheck %s

func.func @two_sums(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %square = nc.mul %x, %x : tensor<8xf32>
  %a = nc.reduce sum %square axes [0] : tensor<8xf32> -> tensor<f32>
  // expected-note@+1 {{the batch is summed here}}
  %b = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %total = nc.add %a, %b : tensor<f32>
  %rows = nc.constant dense<8.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.div %total, %rows : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func private @total(%x: tensor<8xf32>) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  return %sum : tensor<f32>
}
func.func @in_the_caller(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %sum = call @total(%x) : (tensor<8xf32>) -> tensor<f32>
  %rows = nc.constant dense<8.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.div %sum, %rows : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func private @scale(%a: tensor<f32>, %b: tensor<f32>) -> tensor<f32> {
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %scaled = nc.mul %a, %b : tensor<f32>
  return %scaled : tensor<f32>
}
func.func @through_a_call(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %share = nc.constant dense<0.125> : tensor<f32>
  %mean = call @scale(%share, %sum) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func @folded_with_another_factor(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %factor = nc.constant dense<0.0375> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.mul %sum, %factor : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func @computed_constant(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %rows = nc.constant dense<8> : tensor<i32>
  %real = nc.convert %rows : tensor<i32> -> tensor<f32>
  %root = nc.rsqrt %real : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %scaled = nc.mul %sum, %root : tensor<f32>
  return %scaled : tensor<f32>
}

// -----

func.func @before_the_sum(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %share = nc.constant dense<0.125> : tensor<8xf32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %part = nc.mul %x, %share : tensor<8xf32>
  %more = nc.add %part, %x : tensor<8xf32>
  %less = nc.neg %more : tensor<8xf32>
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %less axes [0] : tensor<8xf32> -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

func.func @in_the_rate(%x: tensor<8xf32> {nc.batch_axis = 0}, %w: tensor<f32>, %rate: tensor<f32>) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %rows = nc.constant dense<8.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %share = nc.div %rate, %rows : tensor<f32>
  %step = nc.mul %sum, %share : tensor<f32>
  %next = nc.sub %w, %step : tensor<f32>
  return %next : tensor<f32>
}

// -----

func.func @sum_by_matmul(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<1x1xf32> {
  %row = nc.reshape %x : tensor<8xf32> -> tensor<1x8xf32>
  %shares = nc.constant dense<0.125> : tensor<8x1xf32>
  // expected-note@+2 {{the batch is summed here}}
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.matmul %row, %shares : tensor<1x8xf32>, tensor<8x1xf32> -> tensor<1x1xf32>
  return %mean : tensor<1x1xf32>
}

// -----

func.func private @loss(%w: tensor<f32>, %x: tensor<8xf32>) -> tensor<f32> {
  %ws = nc.broadcast %w axes [] : tensor<f32> -> tensor<8xf32>
  %y = nc.mul %ws, %x : tensor<8xf32>
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %y axes [0] : tensor<8xf32> -> tensor<f32>
  return %sum : tensor<f32>
}
func.func @on_the_gradient(%w: tensor<f32>, %x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %loss, %dw = nc.grad @loss(%w, %x) wrt [0] : (tensor<f32>, tensor<8xf32>) -> (tensor<f32>, tensor<f32>)
  %fewer = nc.constant dense<7.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.div %dw, %fewer : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func @log_of_a_mean(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  // expected-note@+1 {{the batch is summed here}}
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %log = nc.log %sum : tensor<f32>
  %log_rows = nc.constant dense<2.0794415> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %mean = nc.sub %log, %log_rows : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func @rows_less_a_count(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %given = nc.compare eq %x, %x : tensor<8xf32>
  %ones = nc.convert %given : tensor<8xi1> -> tensor<8xf32>
  // expected-note@+1 {{the batch is summed here}}
  %count = nc.reduce sum %ones axes [0] : tensor<8xf32> -> tensor<f32>
  %rows = nc.constant dense<8.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %others = nc.sub %rows, %count : tensor<f32>
  %mean = nc.div %sum, %others : tensor<f32>
  return %mean : tensor<f32>
}

// -----

func.func @bessel(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %given = nc.compare eq %x, %x : tensor<8xf32>
  %ones = nc.convert %given : tensor<8xi1> -> tensor<8xf32>
  // expected-note@+1 {{the batch is summed here}}
  %count = nc.reduce sum %ones axes [0] : tensor<8xf32> -> tensor<f32>
  %mean = nc.div %sum, %count : tensor<f32>
  %factor = nc.constant dense<1.1428571> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %unbiased = nc.mul %mean, %factor : tensor<f32>
  return %unbiased : tensor<f32>
}

// -----

func.func @majority(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<i1> {
  // expected-note@+1 {{the batch is summed here}}
  %votes = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %half = nc.constant dense<4.0> : tensor<f32>
  // expected-error@+1 {{applies a constant that may hold the old batch size, 8}}
  %wins = nc.compare gt %votes, %half : tensor<f32>
  return %wins : tensor<i1>
}

// -----

// A mean that counts may be scaled, before the sum and after it.
// CHECK: @counted(%arg0: tensor<32xf32>
func.func @counted(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %eighth = nc.constant dense<0.125> : tensor<8xf32>
  %part = nc.mul %x, %eighth : tensor<8xf32>
  %sum = nc.reduce sum %part axes [0] : tensor<8xf32> -> tensor<f32>
  %given = nc.compare eq %x, %x : tensor<8xf32>
  %ones = nc.convert %given : tensor<8xi1> -> tensor<8xf32>
  %count = nc.reduce sum %ones axes [0] : tensor<8xf32> -> tensor<f32>
  %one = nc.constant dense<1.0> : tensor<f32>
  %some = nc.max %count, %one : tensor<f32>
  %mean = nc.div %sum, %some : tensor<f32>
  %half = nc.constant dense<0.5> : tensor<f32>
  %loss = nc.mul %mean, %half : tensor<f32>
  return %loss : tensor<f32>
}

// -----

// A number inside the model equals the batch by accident, and stays.
// CHECK: @accident(%arg0: tensor<32xf32>
// CHECK:   dense<8.000000e+00> : tensor<32xf32>
func.func @accident(%x: tensor<8xf32> {nc.batch_axis = 0}) -> tensor<f32> {
  %cap = nc.constant dense<8.0> : tensor<8xf32>
  %part = nc.div %x, %cap : tensor<8xf32>
  %capped = nc.tanh %part : tensor<8xf32>
  %sum = nc.reduce sum %capped axes [0] : tensor<8xf32> -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

// CHECK: @sum_at_a_given_rate(%arg0: tensor<32xf32>
func.func @sum_at_a_given_rate(%x: tensor<8xf32> {nc.batch_axis = 0}, %w: tensor<f32>, %rate: tensor<f32>) -> tensor<f32> {
  %sum = nc.reduce sum %x axes [0] : tensor<8xf32> -> tensor<f32>
  %step = nc.mul %sum, %rate : tensor<f32>
  %next = nc.sub %w, %step : tensor<f32>
  return %next : tensor<f32>
}
