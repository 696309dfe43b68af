// RUN: ncc run %s --entry fall --repeat 2 --find-nan --threads 1 -o %t
// RUN: not ncc run %s --entry fall --repeat 9 --find-nan --threads 1 -o %t 2>&1 | FileCheck %s

func.func @fall(%x: tensor<5xf32> {nc.name = "x", nc.role = "state", nc.default = 2.5})
    -> (tensor<5xf32> {nc.name = "y"}, tensor<5xf32> {nc.name = "x"}) {
  %one = nc.constant dense<1.0> : tensor<5xf32>
  %next = nc.sub %x, %one : tensor<5xf32>
  // CHECK: error: step 3: NaN first appears in kernel {{.*}}, at nc.sqrt in the forward pass
  // CHECK-NEXT: find-nan.mlir:[[@LINE+1]]:11: note: nc.sqrt is here
  %root = nc.sqrt %next : tensor<5xf32>
  %y = nc.add %root, %one : tensor<5xf32>
  // CHECK: note: result 'y' of fall holds NaN
  return %y, %next : tensor<5xf32>, tensor<5xf32>
}
