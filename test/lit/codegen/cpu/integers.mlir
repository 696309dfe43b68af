// The largest integers do not overflow, and a row that is not finite stays so.
// RUN: ncc check %s --no-finite-differences
// RUN: %if x86 %{ ncc check %s --no-finite-differences --arch haswell %}

!x = tensor<3x1200xf32>
!words = tensor<1x600x8xi32>

func.func private @product(%x: !x, %words: !words) -> tensor<3x16xf32> {
  %rows = nc.round_rows %x : !x
  %w = nc.unpack_bytes %words pairs : !words -> tensor<1200x16xf32>
  %y = nc.matmul %rows, %w {nc.streamed} : !x, tensor<1200x16xf32> -> tensor<3x16xf32>
  return %y : tensor<3x16xf32>
}

// Each byte is -128, and each element of a row is its largest.
func.func @extremes(%size: tensor<3xf32>, %word: tensor<1x600x8xi32> {nc.range = array<i64: -2139062144, -2139062143>})
    -> tensor<3x16xf32> {
  %x = nc.broadcast %size axes [0] : tensor<3xf32> -> !x
  %y = func.call @product(%x, %word) : (!x, !words) -> tensor<3x16xf32>
  return %y : tensor<3x16xf32>
}

// The rows hold an infinity, a NaN and neither.
func.func @not_finite(%x: !x, %words: !words) -> tensor<3x16xi1> {
  %first = nc.constant dense<[[0x7F800000], [0x7FC00000], [0.0]]> : tensor<3x1xf32>
  %padded = nc.pad %first axis 1 from 700 : tensor<3x1xf32> -> !x
  %sum = nc.add %x, %padded : !x
  %y = func.call @product(%sum, %words) : (!x, !words) -> tensor<3x16xf32>
  %isNan = nc.compare ne %y, %y : tensor<3x16xf32>
  return %isNan : tensor<3x16xi1>
}
