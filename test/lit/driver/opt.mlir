// RUN: ncc-opt %s --cse | FileCheck %s

// CHECK-LABEL: @twice
// CHECK:         %[[E:.*]] = nc.exp
// CHECK-NEXT:    nc.add %[[E]], %[[E]]
func.func @twice(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = nc.exp %x : tensor<3xf32>
  %1 = nc.exp %x : tensor<3xf32>
  %2 = nc.add %0, %1 : tensor<3xf32>
  return %2 : tensor<3xf32>
}
