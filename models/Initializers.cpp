#include "models/Initializers.h"
#include "frontend/Tracer.h"

#include <numbers>

namespace nc::trace {
namespace {

struct Extent {
  Sizes shape;
};

std::string settingKey(Extent extent) {
  return llvm::formatv("{0}", llvm::make_range(extent.shape.begin(), extent.shape.end()));
}

} // namespace

/// By the Box-Muller transform, which uses up two streams.
static Tensor normalDraw(Extent extent, Tensor seed, Tensor stream, Tensor deviation) {
  Tensor radius = sqrt(-2 * log(random(extent.shape, seed, stream)));
  Tensor angle = 2 * std::numbers::pi * random(extent.shape, seed, stream + 1);
  return radius * cos(angle) * deviation;
}

/// Inverts the distribution function: solves erf(x) = y for a uniform y within ±erf(√2).
static Tensor truncatedDraw(Extent extent, Tensor seed, Tensor stream, Tensor deviation) {
  constexpr double Edge = 0.9544997361036416, CutDeviation = 0.8796256610342398;
  constexpr double InverseSlope = 0.5 / std::numbers::inv_sqrtpi;
  Tensor y = (2 * random(extent.shape, seed, stream) - 1) * Edge;
  // This start is within 0.06, from where three of Newton's steps reach f32's precision.
  Tensor square = y * y;
  Tensor x = y * (InverseSlope + square * (0.232 + 0.4 * square));
  for (int i = 0; i < 3; ++i) {
    Tensor miss = erf(x) - y;
    x = x - miss * (InverseSlope * exp(x * x));
  }
  return x * (deviation * (std::numbers::sqrt2 / CutDeviation));
}

Tensor Initializer::draw(Sizes shape, Tensor seed, int64_t index) const {
  if (kind == Kind::Constant)
    return full(shape, offset);
  if (kind == Kind::Ramp) {
    Tensor position = iota(shape, 0, Element::F32);
    return position * (scale / std::max<int64_t>(position.dim(0) - 1, 1)) + offset;
  }
  Tensor stream = full({}, 2.0 * index, Element::I32);
  if (kind == Kind::Uniform)
    return random(shape, seed, stream) * scale + offset;
  if (kind == Kind::Normal)
    return call("normal", normalDraw, {shape}, seed, stream, full({}, scale));
  return call("truncated_normal", truncatedDraw, {shape}, seed, stream, full({}, scale));
}

} // namespace nc::trace
