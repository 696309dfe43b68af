// The gradients of many slices are joined, and not each padded to the whole size.
// RUN: ncc-opt %s --nc-inline --nc-autodiff | FileCheck %s
// RUN: ncc check %s
// RUN: ncc check %s --target cuda

!x = tensor<3x12x20xf32>
!one = tensor<3x1x20xf32>
!two = tensor<3x2x20xf32>

// Positions 0, 4 and those from 10 on are not read, and two slices overlap others.
func.func private @scan(%x: !x) -> tensor<f32> {
  %x1 = nc.slice %x axis 1 from 1 : !x -> !one
  %x2 = nc.slice %x axis 1 from 2 : !x -> !one
  %x3 = nc.slice %x axis 1 from 3 : !x -> !one
  %x5 = nc.slice %x axis 1 from 5 : !x -> !one
  %x6 = nc.slice %x axis 1 from 6 : !x -> !one
  %x7 = nc.slice %x axis 1 from 7 : !x -> !one
  %x56 = nc.slice %x axis 1 from 5 : !x -> !two
  %x78 = nc.slice %x axis 1 from 7 : !x -> !two
  %x9 = nc.slice %x axis 1 from 9 : !x -> !one
  %h1 = nc.tanh %x1 : !one
  %h2 = nc.mul %h1, %x2 : !one
  %h3 = nc.sub %h2, %x3 : !one
  %h5 = nc.mul %h3, %x5 : !one
  %h6 = nc.add %h5, %x6 : !one
  %h7 = nc.mul %h6, %x7 : !one
  %h9 = nc.mul %h7, %x9 : !one
  %pairs = nc.mul %x56, %x78 : !two
  %all = nc.concat %h9, %pairs axis 1 : !one, !two -> tensor<3x3x20xf32>
  %loss = nc.reduce sum %all axes [0, 1, 2] : tensor<3x3x20xf32> -> tensor<f32>
  return %loss : tensor<f32>
}

// CHECK-LABEL:   @grad{{.*}}
// CHECK-NOT:     -> tensor<3x12x20xf32>
// CHECK-COUNT-2: nc.concat {{.*}} {nc.backward}
// CHECK-NOT:     -> tensor<3x12x20xf32>
// CHECK:         nc.pad {{.*}} from 1 {nc.backward} : tensor<3x9x20xf32> -> tensor<3x12x20xf32>
// CHECK-NEXT:    return
func.func @grad(%x: !x) -> !x {
  %loss, %dx = nc.grad @scan(%x) wrt [0] : (!x) -> (tensor<f32>, !x)
  return %dx : !x
}

// A kernel picks the address among parts that lie in memory, and the value among the others.
func.func @stack(%a: !one, %b: !two, %c: !one, %d: !two, %e: !one, %f: !two) -> !x {
  %zeros = nc.constant dense<0.0> : !one
  %bent = nc.tanh %b : !two
  %all = nc.concat %a, %b, %zeros, %c, %bent, %d, %e, %f axis 1
      : !one, !two, !one, !one, !two, !two, !one, !two -> !x
  return %all : !x
}
