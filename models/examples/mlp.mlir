// A two-layer perceptron that learns a regression by SGD. No family and no config: the names and
// roles on the entries are all that ncc needs.
//
//   ncc check models/examples/mlp.mlir
//   ncc run models/examples/mlp.mlir --entry init -o weights.safetensors
//   ncc run models/examples/mlp.mlir --entry train_step -i weights.safetensors -i data.safetensors \
//       --repeat 100 -o trained.safetensors

func.func private @predict(%w1: tensor<10x24xf32>, %b1: tensor<24xf32>, %w2: tensor<24x3xf32>,
                           %x: tensor<16x10xf32>) -> tensor<16x3xf32> {
  %product = nc.matmul %x, %w1 : tensor<16x10xf32>, tensor<10x24xf32> -> tensor<16x24xf32>
  %bias = nc.broadcast %b1 axes [1] : tensor<24xf32> -> tensor<16x24xf32>
  %sum = nc.add %product, %bias : tensor<16x24xf32>
  %hidden = nc.tanh %sum : tensor<16x24xf32>
  %y = nc.matmul %hidden, %w2 : tensor<16x24xf32>, tensor<24x3xf32> -> tensor<16x3xf32>
  return %y : tensor<16x3xf32>
}

func.func private @mean_squared_error(
    %w1: tensor<10x24xf32>, %b1: tensor<24xf32>, %w2: tensor<24x3xf32>, %x: tensor<16x10xf32>,
    %y: tensor<16x3xf32>) -> tensor<f32> {
  %guess = call @predict(%w1, %b1, %w2, %x)
      : (tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>, tensor<16x10xf32>) -> tensor<16x3xf32>
  %error = nc.sub %guess, %y : tensor<16x3xf32>
  %squares = nc.mul %error, %error : tensor<16x3xf32>
  %total = nc.reduce sum %squares axes [0, 1] : tensor<16x3xf32> -> tensor<f32>
  // Counting the targets, where a constant 48 would do, keeps the mean right under another batch size.
  %given = nc.compare eq %y, %y : tensor<16x3xf32>
  %ones = nc.convert %given : tensor<16x3xi1> -> tensor<16x3xf32>
  %count = nc.reduce sum %ones axes [0, 1] : tensor<16x3xf32> -> tensor<f32>
  %mean = nc.div %total, %count : tensor<f32>
  return %mean : tensor<f32>
}

func.func @init(%seed: tensor<i32> {nc.name = "seed", nc.default = 0})
    -> (tensor<10x24xf32> {nc.name = "w1"}, tensor<24xf32> {nc.name = "b1"},
        tensor<24x3xf32> {nc.name = "w2"}) {
  %stream = nc.constant dense<0> : tensor<i32>
  %uniform = nc.random %seed, %stream : tensor<i32>, tensor<i32> -> tensor<10x24xf32>
  %half = nc.constant dense<0.5> : tensor<10x24xf32>
  %w1 = nc.sub %uniform, %half : tensor<10x24xf32>
  %b1 = nc.constant dense<0.0> : tensor<24xf32>
  %w2 = nc.constant dense<0.0> : tensor<24x3xf32>
  return %w1, %b1, %w2 : tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>
}

func.func @forward(%w1: tensor<10x24xf32> {nc.name = "w1", nc.role = "parameter"},
                   %b1: tensor<24xf32> {nc.name = "b1", nc.role = "parameter"},
                   %w2: tensor<24x3xf32> {nc.name = "w2", nc.role = "parameter"},
                   %x: tensor<16x10xf32> {nc.name = "x", nc.batch_axis = 0})
    -> (tensor<16x3xf32> {nc.name = "prediction"}) {
  %guess = call @predict(%w1, %b1, %w2, %x)
      : (tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>, tensor<16x10xf32>) -> tensor<16x3xf32>
  return %guess : tensor<16x3xf32>
}

// A result that is named like a parameter replaces it.
func.func @train_step(
    %w1: tensor<10x24xf32> {nc.name = "w1", nc.role = "parameter"},
    %b1: tensor<24xf32> {nc.name = "b1", nc.role = "parameter"},
    %w2: tensor<24x3xf32> {nc.name = "w2", nc.role = "parameter"},
    %x: tensor<16x10xf32> {nc.name = "x", nc.batch_axis = 0},
    %y: tensor<16x3xf32> {nc.name = "y", nc.batch_axis = 0},
    %rate: tensor<f32> {nc.name = "learning_rate", nc.role = "hyperparameter", nc.default = 0.1})
    -> (tensor<f32> {nc.name = "loss"}, tensor<10x24xf32> {nc.name = "w1"},
        tensor<24xf32> {nc.name = "b1"}, tensor<24x3xf32> {nc.name = "w2"}) {
  %loss, %dw1, %db1, %dw2 = nc.grad @mean_squared_error(%w1, %b1, %w2, %x, %y) wrt [0, 1, 2]
      : (tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>, tensor<16x10xf32>, tensor<16x3xf32>)
      -> (tensor<f32>, tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>)

  %rate_w1 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<10x24xf32>
  %step_w1 = nc.mul %rate_w1, %dw1 : tensor<10x24xf32>
  %next_w1 = nc.sub %w1, %step_w1 : tensor<10x24xf32>

  %rate_b1 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<24xf32>
  %step_b1 = nc.mul %rate_b1, %db1 : tensor<24xf32>
  %next_b1 = nc.sub %b1, %step_b1 : tensor<24xf32>

  %rate_w2 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<24x3xf32>
  %step_w2 = nc.mul %rate_w2, %dw2 : tensor<24x3xf32>
  %next_w2 = nc.sub %w2, %step_w2 : tensor<24x3xf32>

  return %loss, %next_w1, %next_b1, %next_w2
      : tensor<f32>, tensor<10x24xf32>, tensor<24xf32>, tensor<24x3xf32>
}
