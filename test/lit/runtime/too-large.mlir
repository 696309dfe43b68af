// RUN: not ncc bench %s --entry twice --threads 1 2>&1 | FileCheck %s
// RUN: not ncc run %s --entry twice --threads 1 -o %t 2>&1 | FileCheck %s
// CHECK: error: not enough memory: twice needs {{.*}} TB for its arguments and results

func.func @twice(%x: tensor<1000000x1000000xf32> {nc.default = 1.0}) -> tensor<1000000x1000000xf32> {
  %y = nc.add %x, %x : tensor<1000000x1000000xf32>
  return %y : tensor<1000000x1000000xf32>
}
