// A language model that compiles in an instant: each token alone predicts the next.
!embed = tensor<320x4xf32>
!head = tensor<4x320xf32>
!ids = tensor<4x32xi32>
!each = tensor<4x32xf32>
!hidden = tensor<4x32x4xf32>
!s = tensor<f32>

func.func private @hidden(%embed: !embed, %tokens: !ids) -> !hidden {
  %rows = nc.gather %embed, %tokens : !embed, !ids -> !hidden
  %hidden = nc.tanh %rows : !hidden
  return %hidden : !hidden
}

func.func private @mean_loss(%embed: !embed, %head: !head, %tokens: !ids, %targets: !ids)
    -> (!s, !each) {
  %hidden = call @hidden(%embed, %tokens) : (!embed, !ids) -> !hidden
  %losses = nc.linear_cross_entropy %hidden, %head, %targets classes 320
      : (!hidden, !head, !ids) -> !each logit {
  ^bb0(%product: !s):
    nc.yield %product : !s
  }
  %zero = nc.constant dense<0> : !ids
  %counts = nc.compare ge %targets, %zero : !ids
  %ones = nc.convert %counts : tensor<4x32xi1> -> !each
  %count = nc.reduce sum %ones axes [0, 1] : !each -> !s
  %one = nc.constant dense<1.0> : !s
  %divisor = nc.max %count, %one : !s
  %total = nc.reduce sum %losses axes [0, 1] : !each -> !s
  %mean = nc.div %total, %divisor : !s
  return %mean, %losses : !s, !each
}

// The head is zero, so that the first loss is ln 320.
func.func @init(%seed: tensor<i32> {nc.name = "seed", nc.default = 0})
    -> (!embed {nc.name = "embed"}, !head {nc.name = "head"}) {
  %stream = nc.constant dense<0> : tensor<i32>
  %uniform = nc.random %seed, %stream : tensor<i32>, tensor<i32> -> !embed
  %half = nc.constant dense<0.5> : !embed
  %embed = nc.sub %uniform, %half : !embed
  %head = nc.constant dense<0.0> : !head
  return %embed, %head : !embed, !head
}

func.func @forward(
    %embed: !embed {nc.name = "embed", nc.role = "parameter"},
    %head: !head {nc.name = "head", nc.role = "parameter"},
    %tokens: !ids {nc.name = "tokens", nc.batch_axis = 0, nc.range = array<i64: 0, 320>})
    -> (tensor<4x32x320xf32> {nc.name = "logits"}) {
  %hidden = call @hidden(%embed, %tokens) : (!embed, !ids) -> !hidden
  %logits = nc.matmul %hidden, %head : !hidden, !head -> tensor<4x32x320xf32>
  return %logits : tensor<4x32x320xf32>
}

func.func @loss(
    %embed: !embed {nc.name = "embed", nc.role = "parameter"},
    %head: !head {nc.name = "head", nc.role = "parameter"},
    %tokens: !ids {nc.name = "tokens", nc.batch_axis = 0, nc.range = array<i64: 0, 320>},
    %targets: !ids {nc.name = "targets", nc.batch_axis = 0})
    -> (!s {nc.name = "loss"}, !each {nc.name = "token_losses"}) {
  %mean, %losses = call @mean_loss(%embed, %head, %tokens, %targets)
      : (!embed, !head, !ids, !ids) -> (!s, !each)
  return %mean, %losses : !s, !each
}

// SGD, with momentum for the head.
func.func @train_step(
    %embed: !embed {nc.name = "embed", nc.role = "parameter"},
    %head: !head {nc.name = "head", nc.role = "parameter"},
    %tokens: !ids {nc.name = "tokens", nc.batch_axis = 0, nc.range = array<i64: 0, 320>},
    %targets: !ids {nc.name = "targets", nc.batch_axis = 0},
    %momentum: !head {nc.name = "momentum", nc.role = "state"},
    %rate: !s {nc.name = "learning_rate", nc.role = "hyperparameter", nc.default = 2.0},
    %steps: tensor<i32> {nc.name = "total_steps", nc.role = "hyperparameter", nc.default = 6})
    -> (!s {nc.name = "loss"}, !embed {nc.name = "embed"}, !head {nc.name = "head"},
        !head {nc.name = "momentum"}) {
  %mean, %losses, %dembed, %dhead = nc.grad @mean_loss(%embed, %head, %tokens, %targets) wrt [0, 1]
      : (!embed, !head, !ids, !ids) -> (!s, !each, !embed, !head)
  %embed_rate = nc.broadcast %rate axes [] : !s -> !embed
  %embed_change = nc.mul %embed_rate, %dembed : !embed
  %next_embed = nc.sub %embed, %embed_change : !embed

  %decay = nc.constant dense<0.5> : !head
  %kept = nc.mul %decay, %momentum : !head
  %next_momentum = nc.add %kept, %dhead : !head
  %head_rate = nc.broadcast %rate axes [] : !s -> !head
  %head_change = nc.mul %head_rate, %next_momentum : !head
  %next_head = nc.sub %head, %head_change : !head
  return %mean, %next_embed, %next_head, %next_momentum : !s, !embed, !head, !head
}
