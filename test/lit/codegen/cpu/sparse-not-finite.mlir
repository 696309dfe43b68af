// Skipping zeros hides no NaN: zero times an infinity is one. Each entry gives 1 for a NaN.
// RUN: ncc check %s --no-finite-differences

!a = tensor<20x70xf32>
!b = tensor<70x130xf32>
!c = tensor<20x130xf32>

func.func private @nans(%c: !c) -> !c {
  %differs = nc.compare ne %c, %c : !c
  %found = nc.convert %differs : tensor<20x130xi1> -> !c
  return %found : !c
}

func.func @infinity_in_the_dense_operand(%a: !a, %b: !b) -> !c {
  %zero = nc.constant dense<0.0> : !a
  %relu = nc.max %a, %zero : !a
  %flat = nc.iota axis 0 : tensor<9100xf32>
  %place = nc.reshape %flat : tensor<9100xf32> -> !b
  %last = nc.constant dense<9099.0> : !b
  %distance = nc.sub %place, %last : !b
  %spoilt = nc.div %b, %distance : !b
  %c = nc.matmul %relu, %spoilt sparse lhs : !a, !b -> !c
  %found = call @nans(%c) : (!c) -> !c
  return %found : !c
}

func.func @nan_in_the_sparse_operand(%a: !a, %b: !b) -> !c {
  %flat = nc.iota axis 0 : tensor<9100xf32>
  %place = nc.reshape %flat : tensor<9100xf32> -> !b
  %one = nc.div %place, %place : !b
  %spoilt = nc.mul %b, %one : !b
  %c = nc.matmul %a, %spoilt sparse rhs : !a, !b -> !c
  %found = call @nans(%c) : (!c) -> !c
  return %found : !c
}
