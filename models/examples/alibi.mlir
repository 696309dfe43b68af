// One causal attention block with ALiBi (arXiv:2108.12409) in place of position embeddings. The bias
// is just the attention op's score function, so it runs inside the fused kernels, forward and backward.
//
//   ncc check models/examples/alibi.mlir

!stream = tensor<2x40x32xf32>  // [batch, time, channel]
!heads = tensor<2x40x4x8xf32>  // [batch, time, head, channel]
!weight = tensor<32x32xf32>

func.func private @project(%x: !stream, %w: !weight) -> !heads {
  %flat = nc.matmul %x, %w : !stream, !weight -> !stream
  %split = nc.reshape %flat : !stream -> !heads
  return %split : !heads
}

func.func private @block(%wq: !weight, %wk: !weight, %wv: !weight, %wo: !weight, %x: !stream)
    -> !stream {
  %normed = nc.rms_norm %x eps 1.0e-6 : !stream
  %q = call @project(%normed, %wq) : (!stream, !weight) -> !heads
  %k = call @project(%normed, %wk) : (!stream, !weight) -> !heads
  %v = call @project(%normed, %wv) : (!stream, !weight) -> !heads

  // score = dot / sqrt(8) - (query - key) / 4^(head + 1)
  %mixed, %lse = nc.attention %q, %k, %v causal
      : (!heads, !heads, !heads) -> (!heads, tensor<2x4x40xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    %scale = nc.constant dense<0.35355339> : tensor<f32>
    %scaled = nc.mul %dot, %scale : tensor<f32>

    %one = nc.constant dense<1.0> : tensor<f32>
    %log_quarter = nc.constant dense<-1.38629436> : tensor<f32>
    %index = nc.convert %head : tensor<i32> -> tensor<f32>
    %rank = nc.add %index, %one : tensor<f32>
    %exponent = nc.mul %rank, %log_quarter : tensor<f32>
    %slope = nc.exp %exponent : tensor<f32>

    %steps = nc.sub %query, %key : tensor<i32>
    %distance = nc.convert %steps : tensor<i32> -> tensor<f32>
    %penalty = nc.mul %slope, %distance : tensor<f32>
    %score = nc.sub %scaled, %penalty : tensor<f32>
    nc.yield %score : tensor<f32>
  }

  %joined = nc.reshape %mixed : !heads -> !stream
  %out = nc.matmul %joined, %wo : !stream, !weight -> !stream
  %next = nc.add %x, %out : !stream
  return %next : !stream
}

func.func private @squared_error(%wq: !weight, %wk: !weight, %wv: !weight, %wo: !weight,
                                 %x: !stream, %target: !stream) -> tensor<f32> {
  %y = call @block(%wq, %wk, %wv, %wo, %x) : (!weight, !weight, !weight, !weight, !stream) -> !stream
  %error = nc.sub %y, %target : !stream
  %squares = nc.mul %error, %error : !stream
  %total = nc.reduce sum %squares axes [0, 1, 2] : !stream -> tensor<f32>
  return %total : tensor<f32>
}

func.func @forward(%wq: !weight {nc.name = "wq", nc.role = "parameter"},
                   %wk: !weight {nc.name = "wk", nc.role = "parameter"},
                   %wv: !weight {nc.name = "wv", nc.role = "parameter"},
                   %wo: !weight {nc.name = "wo", nc.role = "parameter"},
                   %x: !stream {nc.name = "x", nc.batch_axis = 0, nc.time_axis = 1})
    -> (!stream {nc.name = "y"}) {
  %y = call @block(%wq, %wk, %wv, %wo, %x) : (!weight, !weight, !weight, !weight, !stream) -> !stream
  return %y : !stream
}

func.func @grad(%wq: !weight {nc.name = "wq", nc.role = "parameter"},
                %wk: !weight {nc.name = "wk", nc.role = "parameter"},
                %wv: !weight {nc.name = "wv", nc.role = "parameter"},
                %wo: !weight {nc.name = "wo", nc.role = "parameter"},
                %x: !stream {nc.name = "x", nc.batch_axis = 0, nc.time_axis = 1},
                %target: !stream {nc.name = "target", nc.batch_axis = 0, nc.time_axis = 1})
    -> (tensor<f32> {nc.name = "loss"}, !weight {nc.name = "grad.wq"}, !weight {nc.name = "grad.wk"},
        !weight {nc.name = "grad.wv"}, !weight {nc.name = "grad.wo"}) {
  %loss, %dwq, %dwk, %dwv, %dwo = nc.grad @squared_error(%wq, %wk, %wv, %wo, %x, %target)
      wrt [0, 1, 2, 3] : (!weight, !weight, !weight, !weight, !stream, !stream)
      -> (tensor<f32>, !weight, !weight, !weight, !weight)
  return %loss, %dwq, %dwk, %dwv, %dwo : tensor<f32>, !weight, !weight, !weight, !weight
}
