// RUN: ncc-opt %s --nc-fuse-composites=remarks --verify-diagnostics | FileCheck %s
// RUN: ncc-opt %s --nc-fuse-composites=disable=bound-dot | FileCheck %s --check-prefix=OFF
// RUN: ncc check %s

!x = tensor<2x5x3x4xf32>
!lse = tensor<2x3x5xf32>
!table = tensor<5x2xf32>

// OFF-NOT: dot_bound

// CHECK-LABEL: @rms
// CHECK:         dot_bound 4.0
func.func @rms(%q: !x, %k: !x, %v: !x) -> !x {
  // expected-remark@+1 {{bound-dot: at most 4}}
  %y, %lse = nc.attention %q, %k, %v norm rms eps 1.0e-6 : (!x, !x, !x) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @rotated
// CHECK:         dot_bound 1.0
func.func @rotated(%q: !x, %k: !x, %v: !x, %angle: !table) -> !x {
  %cos = nc.cos %angle : !table
  %sin = nc.sin %angle : !table
  // expected-remark@+1 {{bound-dot: at most 1}}
  %y, %lse = nc.attention %q, %k, %v rope(%cos, %sin) norm l2 eps 1.0e-6 : (!x, !x, !x, !table, !table) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @stretched
// CHECK-NOT:     dot_bound
func.func @stretched(%q: !x, %k: !x, %v: !x, %cos: !table, %sin: !table) -> !x {
  // expected-remark@+1 {{bound-dot declined: the tables are not known to be the cosine and sine of one angle}}
  %y, %lse = nc.attention %q, %k, %v rope(%cos, %sin) norm l2 eps 1.0e-6 : (!x, !x, !x, !table, !table) -> (!x, !lse) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : !x
}

// CHECK-LABEL: @tables_of_numbers
// CHECK:         dot_bound 1.0
func.func @tables_of_numbers(%q: tensor<2x2x3x4xf32>) -> tensor<2x2x3x4xf32> {
  %cos = nc.constant dense<[[1.0, 1.0], [0.6, 0.28]]> : tensor<2x2xf32>
  %sin = nc.constant dense<[[0.0, 0.0], [0.8, 0.96]]> : tensor<2x2xf32>
  // expected-remark@+1 {{bound-dot: at most 1}}
  %y, %lse = nc.attention %q, %q, %q rope(%cos, %sin) norm l2 eps 1.0e-6 : (tensor<2x2x3x4xf32>, tensor<2x2x3x4xf32>, tensor<2x2x3x4xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2x3x4xf32>, tensor<2x3x2xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : tensor<2x2x3x4xf32>
}

// CHECK-LABEL: @numbers_that_stretch
// CHECK-NOT:     dot_bound
func.func @numbers_that_stretch(%q: tensor<2x2x3x4xf32>) -> tensor<2x2x3x4xf32> {
  %cos = nc.constant dense<[[1.0, 1.0], [0.6, 0.28]]> : tensor<2x2xf32>
  %sin = nc.constant dense<[[0.0, 0.0], [0.8, 0.97]]> : tensor<2x2xf32>
  // expected-remark@+1 {{bound-dot declined: the tables are not known}}
  %y, %lse = nc.attention %q, %q, %q rope(%cos, %sin) norm l2 eps 1.0e-6 : (tensor<2x2x3x4xf32>, tensor<2x2x3x4xf32>, tensor<2x2x3x4xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> (tensor<2x2x3x4xf32>, tensor<2x3x2xf32>) score {
  ^bb0(%dot: tensor<f32>, %head: tensor<i32>, %query: tensor<i32>, %key: tensor<i32>):
    nc.yield %dot : tensor<f32>
  }
  return %y : tensor<2x2x3x4xf32>
}
