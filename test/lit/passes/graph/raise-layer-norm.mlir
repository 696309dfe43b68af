// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise=disable=raise-layer-norm | not grep nc.layer_norm
// RUN: ncc check %s

!x = tensor<3x6xf32>
!row = tensor<3xf32>

func.func private @mean(%x: !x) -> !row {
  %sum = nc.reduce sum %x axes [1] : !x -> !row
  %width = nc.constant dense<6.0> : !row
  %mean = nc.div %sum, %width : !row
  return %mean : !row
}

func.func private @centre(%x: !x) -> !x {
  %mean = call @mean(%x) : (!x) -> !row
  %means = nc.broadcast %mean axes [0] : !row -> !x
  %centred = nc.sub %x, %means : !x
  return %centred : !x
}

// The variance has a mean of its own, as in (x - x.mean()) / sqrt(x.var() + eps).
// CHECK-LABEL: @separate_variance
// CHECK-NEXT:    nc.layer_norm %arg0 eps
// CHECK-NEXT:    return
func.func @separate_variance(%x: !x) -> !x {
  %sum = nc.reduce sum %x axes [1] : !x -> !row
  %share = nc.constant dense<0.16666667> : !row
  %mean = nc.mul %sum, %share : !row
  %means = nc.broadcast %mean axes [0] : !row -> !x
  %centred = nc.sub %x, %means : !x
  %own = call @centre(%x) : (!x) -> !x
  %squares = nc.mul %own, %own : !x
  %variance = call @mean(%squares) : (!x) -> !row
  %eps = nc.constant dense<1.0e-5> : !row
  %padded = nc.add %variance, %eps : !row
  %root = nc.sqrt %padded : !row
  %roots = nc.broadcast %root axes [0] : !row -> !x
  // expected-remark @below {{raise-layer-norm: rows of 6}}
  %out = nc.div %centred, %roots : !x
  return %out : !x
}

// CHECK-LABEL: @eps_after_root
// CHECK-NOT:     nc.layer_norm
func.func @eps_after_root(%x: !x) -> !x {
  %centred = call @centre(%x) : (!x) -> !x
  %squares = nc.mul %centred, %centred : !x
  %variance = call @mean(%squares) : (!x) -> !row
  %root = nc.sqrt %variance : !row
  %eps = nc.constant dense<1.0e-5> : !row
  %padded = nc.add %root, %eps : !row
  %roots = nc.broadcast %padded axes [0] : !row -> !x
  // expected-remark @below {{raise-layer-norm declined: eps is added after the root}}
  %out = nc.div %centred, %roots : !x
  return %out : !x
}
