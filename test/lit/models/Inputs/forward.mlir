// A model of @forward alone, with no nc.batch_axis, nc.range or @init. Its names hide what each
// parameter is for.
!ids = tensor<4x8xi32>
!stream = tensor<4x8x16xf32>
!wide = tensor<4x8x24xf32>
!logits = tensor<4x8x256xf32>

func.func private @mlp(%x: !stream, %up: tensor<24x16xf32>, %down: tensor<24x16xf32>) -> !stream {
  %in = nc.transpose %up order [1, 0] : tensor<24x16xf32> -> tensor<16x24xf32>
  %h = nc.matmul %x, %in : !stream, tensor<16x24xf32> -> !wide
  %t = nc.tanh %h : !wide
  %y = nc.matmul %t, %down : !wide, tensor<24x16xf32> -> !stream
  %sum = nc.add %x, %y : !stream
  return %sum : !stream
}

func.func @forward(%embed: tensor<256x16xf32> {nc.name = "a", nc.role = "parameter"},
                   %positions: tensor<8x16xf32> {nc.name = "b", nc.role = "parameter"},
                   %up: tensor<24x16xf32> {nc.name = "c", nc.role = "parameter"},
                   %down: tensor<24x16xf32> {nc.name = "d", nc.role = "parameter"},
                   %gain: tensor<16xf32> {nc.name = "e", nc.role = "parameter"},
                   %head: tensor<16x256xf32> {nc.name = "f", nc.role = "parameter"},
                   %bias: tensor<256xf32> {nc.name = "g", nc.role = "parameter"},
                   %tokens: !ids {nc.name = "tokens"}) -> (!logits {nc.name = "logits"}) {
  %rows = nc.gather %embed, %tokens : tensor<256x16xf32>, !ids -> !stream
  %places = nc.broadcast %positions axes [1, 2] : tensor<8x16xf32> -> !stream
  %x = nc.add %rows, %places : !stream
  %y = call @mlp(%x, %up, %down) : (!stream, tensor<24x16xf32>, tensor<24x16xf32>) -> !stream
  %normed = nc.rms_norm %y eps 1.0e-6 : !stream
  %gains = nc.broadcast %gain axes [2] : tensor<16xf32> -> !stream
  %scaled = nc.mul %normed, %gains : !stream
  %product = nc.matmul %scaled, %head : !stream, tensor<16x256xf32> -> !logits
  %biases = nc.broadcast %bias axes [2] : tensor<256xf32> -> !logits
  %logits = nc.add %product, %biases : !logits
  return %logits : !logits
}
