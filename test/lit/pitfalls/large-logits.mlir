// A row's maximum cancels its largest logit exactly, however large the two are.
// RUN: %{root}/test/tensors write %t.in x=f32:64x32:1e10,1e10,-1e10,3 w=f32:32x4:1,1,0.5,-1 \
// RUN:   g=f32:64x32:16,0,0,0 targets=i32:64:0
// DEFINE: %{flags} =
// DEFINE: %{run} = ncc run %s --entry f -i %t.in -o %t.out %{flags} && \
// DEFINE:   %{root}/test/tensors show %t.out | FileCheck %s --match-full-lines
// RUN: %{run}
// REDEFINE: %{flags} = --target cuda
// RUN: env LD_LIBRARY_PATH=%{build}/ptxsim PTXSIM_SEED=1 PTXSIM_ARCH=sm_80 %{run}

!s = tensor<f32>
!x = tensor<64x32xf32>
!w = tensor<32x4xf32>
!t = tensor<64xi32>

// Sixteen logits of a row tie.
// CHECK: dx:{{( 0.15 -0.15 0 0)+}}
func.func private @softmax(%x: !x, %g: !x) -> !s {
  %scale = nc.constant dense<0.3> : !x
  %logits = nc.mul %x, %scale : !x
  %weights = nc.softmax %logits : !x
  %weighed = nc.mul %weights, %g : !x
  %sum = nc.reduce sum %weighed axes [0, 1] : !x -> !s
  return %sum : !s
}

// The square is never chosen. It keeps x for the backward pass, which could build the logits again.
// CHECK: dx.lse:{{( 0.01875 0.01875 0 0)+}}
func.func private @log_sum_exp(%x: !x) -> !s {
  %scale = nc.constant dense<0.3> : !x
  %logits = nc.mul %x, %scale : !x
  %largest = nc.reduce max %logits axes [1] : !x -> tensor<64xf32>
  %peak = nc.stop_gradient %largest : tensor<64xf32>
  %peaks = nc.broadcast %peak axes [0] : tensor<64xf32> -> !x
  %shifted = nc.sub %logits, %peaks : !x
  %powers = nc.exp %shifted : !x
  %totals = nc.reduce sum %powers axes [1] : !x -> tensor<64xf32>
  %logs = nc.log %totals : tensor<64xf32>
  %lse = nc.add %logs, %peak : tensor<64xf32>
  %five = nc.constant dense<5.0> : !x
  %low = nc.min %x, %five : !x
  %never = nc.compare gt %low, %five : !x
  %square = nc.mul %x, %x : !x
  %others = nc.select %never, %square, %five : !x
  %first = nc.reduce sum %others axes [0, 1] : !x -> !s
  %second = nc.reduce sum %lse axes [0] : tensor<64xf32> -> !s
  %sum = nc.add %first, %second : !s
  return %sum : !s
}

// Two classes tie.
// CHECK: losses:{{( 0.69315)+}}
func.func private @loss(%x: !x, %w: !w, %targets: !t) -> (!s, tensor<64xf32>) {
  %losses = nc.linear_cross_entropy %x, %w, %targets classes 4 : (!x, !w, !t) -> tensor<64xf32> logit {
  ^bb0(%product: !s):
    %scale = nc.constant dense<0.3> : !s
    %logit = nc.mul %product, %scale : !s
    nc.yield %logit : !s
  }
  %sum = nc.reduce sum %losses axes [0] : tensor<64xf32> -> !s
  return %sum, %losses : !s, tensor<64xf32>
}

// CHECK: losses.dw:{{( -9.[56][0-9]*e\+10 9.[56][0-9]*e\+10 0 0 -9.[56][0-9]*e\+10 9.[56][0-9]*e\+10 0 0 9.[56][0-9]*e\+10 -9.[56][0-9]*e\+10 0 0 -28.8[0-9]* 28.8[0-9]* 0 0)+}}
func.func @f(%x: !x {nc.name = "x"}, %g: !x {nc.name = "g"}, %w: !w {nc.name = "w"},
             %targets: !t {nc.name = "targets"})
    -> (!x {nc.name = "dx"}, !x {nc.name = "dx.lse"},
        tensor<64xf32> {nc.name = "losses"}, !w {nc.name = "losses.dw"}) {
  %a:2 = nc.grad @softmax(%x, %g) wrt [0] : (!x, !x) -> (!s, !x)
  %b:3 = nc.grad @loss(%x, %w, %targets) wrt [1] : (!x, !w, !t) -> (!s, tensor<64xf32>, !w)
  %c:2 = nc.grad @log_sum_exp(%x) wrt [0] : (!x) -> (!s, !x)
  return %a#1, %c#1, %b#1, %b#2 : !x, !x, tensor<64xf32>, !w
}
