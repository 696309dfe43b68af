// RUN: ncc-opt %s --nc-inline --nc-simplify --nc-raise | FileCheck %s
// RUN: ncc check %s

!x = tensor<3x6xf32>
!row = tensor<3xf32>
!gain = tensor<6xf32>

func.func private @mean(%x: !x) -> !row {
  %sum = nc.reduce sum %x axes [1] : !x -> !row
  %width = nc.constant dense<6.0> : !row
  %mean = nc.div %sum, %width : !row
  return %mean : !row
}

func.func private @mean_square(%x: !x) -> !row {
  %squares = nc.mul %x, %x : !x
  %mean = call @mean(%squares) : (!x) -> !row
  return %mean : !row
}

func.func private @inverse_root(%variance: !row) -> !x {
  %eps = nc.constant dense<1.0e-3> : !row
  %padded = nc.add %variance, %eps : !row
  %root = nc.rsqrt %padded : !row
  %roots = nc.broadcast %root axes [0] : !row -> !x
  return %roots : !x
}

// (x - mean(x)) * (rsqrt(max(floor, mean(y * y) - mean(x)^2) + eps) * gain), with JAX's tie.
func.func private @flax(%x: !x, %y: !x, %gain: !gain, %floor: !row) -> !x {
  %mean = call @mean(%x) : (!x) -> !row
  %second = call @mean_square(%y) : (!x) -> !row
  %square = nc.mul %mean, %mean : !row
  %difference = nc.sub %second, %square : !row
  %larger = nc.max %floor, %difference : !row
  %tie = nc.compare eq %floor, %difference : !row
  %half = nc.constant dense<0.5> : !row
  %left = nc.mul %floor, %half : !row
  %right = nc.mul %difference, %half : !row
  %shared = nc.add %left, %right : !row
  %variance = nc.select %tie, %shared, %larger : !row
  %roots = call @inverse_root(%variance) : (!row) -> !x
  %gains = nc.broadcast %gain axes [1] : !gain -> !x
  %factor = nc.mul %roots, %gains : !x
  %means = nc.broadcast %mean axes [0] : !row -> !x
  %centred = nc.sub %x, %means : !x
  %out = nc.mul %centred, %factor : !x
  return %out : !x
}

// CHECK-LABEL: @variance_in_one_pass
// CHECK:         %[[NORM:.*]] = nc.layer_norm %arg0 eps
// CHECK-NOT:     nc.reduce
// CHECK:         nc.mul %[[NORM]]
// CHECK-NEXT:    return
func.func @variance_in_one_pass(%x: !x, %gain: !gain) -> !x {
  %zero = nc.constant dense<0.0> : !row
  %out = call @flax(%x, %x, %gain, %zero) : (!x, !x, !gain, !row) -> !x
  return %out : !x
}

// CHECK-LABEL: @floor_above_zero
// CHECK-NOT:     nc.layer_norm
func.func @floor_above_zero(%x: !x, %gain: !gain) -> !x {
  %one = nc.constant dense<1.0> : !row
  %out = call @flax(%x, %x, %gain, %one) : (!x, !x, !gain, !row) -> !x
  return %out : !x
}

// CHECK-LABEL: @squares_of_another
// CHECK-NOT:     nc.layer_norm
func.func @squares_of_another(%x: !x, %y: !x, %gain: !gain) -> !x {
  %zero = nc.constant dense<0.0> : !row
  %out = call @flax(%x, %y, %gain, %zero) : (!x, !x, !gain, !row) -> !x
  return %out : !x
}

// CHECK-LABEL: @gain_first
// CHECK:         %[[NORM:.*]] = nc.rms_norm %arg0 eps
// CHECK:         nc.mul %[[NORM]]
// CHECK-NEXT:    return
func.func @gain_first(%x: !x, %gain: !gain) -> !x {
  %variance = call @mean_square(%x) : (!x) -> !row
  %roots = call @inverse_root(%variance) : (!row) -> !x
  %gains = nc.broadcast %gain axes [1] : !gain -> !x
  %scaled = nc.mul %gains, %x : !x
  %out = nc.mul %scaled, %roots : !x
  return %out : !x
}
