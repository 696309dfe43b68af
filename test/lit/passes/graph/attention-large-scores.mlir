// A function of the weights takes three walks over the keys, which must all round a score alike.
// Each query sees one key, so its weight is exactly 1 however large the score.
// RUN: ncc check %s --no-finite-differences
// RUN: env LD_LIBRARY_PATH=%{build}/ptxsim PTXSIM_ARCH=sm_80 ncc check %s --no-finite-differences --target cuda
// RUN: ncc %s --print-ir-after nc-fuse-composites 2>&1 | FileCheck %s

// CHECK-COUNT-2: nc.sub {{.*}} {nc.exact}

!rows = tensor<2x1x8x4xf32>
!scores = tensor<2x1x8x8xf32>
!positions = tensor<2x1x8x8xi32>

func.func @diagonal(%x: !rows, %k: !rows, %v: !rows) -> !rows {
  %gain = nc.constant dense<3777.9> : !rows
  %q = nc.mul %x, %gain : !rows
  %keys = nc.transpose %k order [0, 1, 3, 2] : !rows -> tensor<2x1x4x8xf32>
  %dots = nc.matmul %q, %keys : !rows, tensor<2x1x4x8xf32> -> !scores
  %scale = nc.constant dense<0.577> : !scores
  %scaled = nc.mul %dots, %scale : !scores
  %query = nc.iota axis 2 : !positions
  %key = nc.iota axis 3 : !positions
  %isOwn = nc.compare eq %query, %key : !positions
  %hidden = nc.constant dense<0xFF800000> : !scores
  %masked = nc.select %isOwn, %scaled, %hidden : !scores
  %weights = nc.softmax %masked : !scores
  %bent = nc.tanh %weights : !scores
  %out = nc.matmul %bent, %v : !scores, !rows -> !rows
  return %out : !rows
}
