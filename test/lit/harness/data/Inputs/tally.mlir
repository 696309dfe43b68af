// Learns nothing, but counts how often each id has been a target.
!tally = tensor<128x1xf32>
!ids = tensor<5x64xi32>
!each = tensor<5x64xf32>
!s = tensor<f32>

func.func private @total(%tally: !tally, %targets: !ids) -> !s {
  %zero = nc.constant dense<0> : !ids
  %ids = nc.max %targets, %zero : !ids
  %rows = nc.gather %tally, %ids : !tally, !ids -> tensor<5x64x1xf32>
  %values = nc.reduce sum %rows axes [2] : tensor<5x64x1xf32> -> !each
  %counts = nc.compare ge %targets, %zero : !ids
  %ones = nc.convert %counts : tensor<5x64xi1> -> !each
  %counted = nc.mul %values, %ones : !each
  %total = nc.reduce sum %counted axes [0, 1] : !each -> !s
  return %total : !s
}

func.func @init() -> (!tally {nc.name = "tally"}) {
  %zero = nc.constant dense<0.0> : !tally
  return %zero : !tally
}

func.func @train_step(
    %tally: !tally {nc.name = "tally", nc.role = "parameter"},
    %tokens: !ids {nc.name = "tokens", nc.batch_axis = 0},
    %targets: !ids {nc.name = "targets", nc.batch_axis = 0},
    %steps: tensor<i32> {nc.name = "total_steps", nc.role = "hyperparameter", nc.default = 1})
    -> (!s {nc.name = "loss"}, !tally {nc.name = "tally"}) {
  %total, %counts = nc.grad @total(%tally, %targets) wrt [0] : (!tally, !ids) -> (!s, !tally)
  %next = nc.add %tally, %counts : !tally
  return %total, %next : !s, !tally
}
