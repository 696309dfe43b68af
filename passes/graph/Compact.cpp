#include "passes/graph/Compact.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace nc {

/// Tells -0 from 0, and a NaN is itself.
static bool same(double a, double b) {
  return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b);
}

Compact Compact::of(ArrayRef<int64_t> shape, Elements elements) {
  Compact x{Shape(shape), std::move(elements)};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t inner = product(shape.drop_front(axis + 1)), run = inner * shape[axis];
    bool repeats = shape[axis] > 1;
    for (int64_t i = 0; repeats && i < std::ssize(x.elements); ++i)
      repeats = same(x.elements[i], x.elements[i / run * run + i % inner]);
    if (!repeats)
      continue;
    Elements first;
    for (auto start = x.elements.begin(); start != x.elements.end(); start += run)
      first.insert(first.end(), start, start + inner);
    x.elements = std::move(first);
    x.shape[axis] = 1;
  }
  return x;
}

Elements Compact::expand(ArrayRef<int64_t> whole) const {
  Elements result = elements;
  for (size_t axis = whole.size(); axis-- > 0;) {
    if (shape[axis] == whole[axis])
      continue;
    int64_t inner = product(whole.drop_front(axis + 1));
    Elements repeated;
    for (auto start = result.begin(); start != result.end(); start += inner)
      for (int64_t copy = 0; copy < whole[axis]; ++copy)
        repeated.insert(repeated.end(), start, start + inner);
    result = std::move(repeated);
  }
  return result;
}

//===--- Finding formulas ---===//

bool Affine::staysWithin(ArrayRef<int64_t> shape, int64_t low, int64_t high) const {
  auto least = static_cast<double>(constant), most = least;
  for (auto [slope, size] : llvm::zip(slopes, shape))
    (slope < 0 ? least : most) += static_cast<double>(slope) * static_cast<double>(size - 1);
  return least >= static_cast<double>(low) && most <= static_cast<double>(high);
}

std::optional<Affine> findAffine(const Compact &x) {
  auto isWhole = [](double number) {
    return std::abs(number) < 0x1p31 && same(number, std::trunc(number) + 0.0);
  };
  if (!llvm::all_of(x.elements, isWhole))
    return std::nullopt;
  Affine form{static_cast<int64_t>(x.elements[0]), {}};
  for (auto [size, stride] : llvm::zip(x.shape, stridesOf(x.shape))) {
    double slope = size == 1 ? 0 : x.elements[stride] - x.elements[0];
    for (int64_t i = 0; size > 1 && i < std::ssize(x.elements); ++i)
      if (i / stride % size != 0 && x.elements[i] - x.elements[i - stride] != slope)
        return std::nullopt;
    form.slopes.push_back(static_cast<int64_t>(slope));
  }
  return form;
}

/// Completes a band whose axes and values are set, if that gives the elements.
static bool fitBand(const Compact &x, Band &band) {
  int64_t rows = x.shape[band.rowAxis], columns = std::ssize(x.elements) / rows;
  auto all = [&](auto holds) {
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < columns; ++j)
        if (!holds(i - j, j, same(x.elements[i * columns + j], band.inside)))
          return false;
    return true;
  };
  band.low = band.high = rows - 1;
  band.leading = columns;
  all([&](int64_t distance, int64_t, bool inside) {
    if (inside)
      band.low = std::min(band.low, distance);
    return true;
  });
  all([&](int64_t distance, int64_t j, bool inside) {
    if (!inside && distance >= band.low) {
      band.high = std::min(band.high, distance - 1);
      band.leading = std::min(band.leading, j);
    }
    return true;
  });
  return all([&](int64_t distance, int64_t j, bool inside) {
    return inside == (distance >= band.low && (distance <= band.high || j < band.leading));
  });
}

static std::optional<Band> findBand(const Compact &x) {
  Shape axes;
  for (auto [axis, size] : llvm::enumerate(x.shape))
    if (size > 1)
      axes.push_back(static_cast<int64_t>(axis));
  double first = x.elements[0];
  double other = *llvm::find_if(x.elements, [&](double v) { return !same(v, first); });
  if (axes.size() > 2 ||
      !llvm::all_of(x.elements, [&](double v) { return same(v, first) || same(v, other); }))
    return std::nullopt;
  Band band{axes[0], axes.size() == 2 ? axes[1] : NoAxis, 0, 0, 0, first, other};
  if (fitBand(x, band))
    return band;
  std::swap(band.inside, band.outside);
  return fitBand(x, band) ? std::optional(band) : std::nullopt;
}

std::optional<Formula> findFormula(const Compact &x, Type element) {
  if (x.elements.size() == 1)
    return x.elements[0];
  // Each term of the sum is a difference of two values, which the type must hold exactly.
  int64_t largest = element.isF32() ? 1 << 23 : (1 << 30) - 1;
  if (std::optional<Affine> form = element.isInteger(1) ? std::nullopt : findAffine(x))
    if (form->staysWithin(x.shape, -largest, largest))
      return *form;
  if (std::optional<Band> band = findBand(x))
    return *band;
  return std::nullopt;
}

//===--- Building them ---===//

static Value buildAffine(Build &b, const Affine &form, RankedTensorType type) {
  Value sum;
  for (auto [axis, slope] : llvm::enumerate(form.slopes)) {
    if (slope == 0)
      continue;
    Value term = b.iota(type.getShape(), static_cast<int64_t>(axis), b.builder.getI32Type());
    if (slope != 1)
      term = b.mul(term, static_cast<double>(slope));
    sum = sum ? b.add(sum, term) : term;
  }
  if (form.constant != 0)
    sum = b.add(sum, static_cast<double>(form.constant));
  return b.convert(sum, type.getElementType());
}

static Value buildBand(Build &b, const Band &band, RankedTensorType type) {
  auto iota = [&](int64_t axis) { return b.iota(type.getShape(), axis, b.builder.getI32Type()); };
  auto compare = [&](Predicate predicate, Value x, int64_t bound) {
    return b.compare(predicate, x, b.like(x, static_cast<double>(bound)));
  };
  Value distance = iota(band.rowAxis);
  Value column = band.columnAxis == NoAxis ? nullptr : iota(band.columnAxis);
  if (column)
    distance = b.sub(distance, column);
  Value inside = compare(Predicate::Ge, distance, band.low);
  if (band.high < type.getDimSize(band.rowAxis) - 1) {
    Value near = compare(Predicate::Le, distance, band.high);
    if (band.leading > 0)
      near = b.op<OrOp>(near, compare(Predicate::Lt, column, band.leading));
    inside = b.op<AndOp>(inside, near);
  }
  Value onTrue = b.splat(type, band.inside);
  return b.select(inside, onTrue, b.splat(type, band.outside));
}

static Value buildDense(Build &b, const Elements &elements, RankedTensorType type) {
  auto as = [&]<typename T>(T) {
    auto numbers = llvm::map_to_vector(elements, [](double x) { return static_cast<T>(x); });
    return b.op<ConstantOp>(DenseElementsAttr::get(type, ArrayRef<T>(numbers)));
  };
  Type element = type.getElementType();
  return element.isF32() ? as(float()) : element.isInteger(1) ? as(bool()) : as(int32_t());
}

Value buildCompact(Build &b, const Compact &x, const std::optional<Formula> &formula,
                   RankedTensorType type) {
  RankedTensorType small = type.clone(x.shape);
  if (!formula)
    return b.spread(buildDense(b, x.elements, small), type.getShape());
  if (const auto *form = std::get_if<Affine>(&*formula))
    return b.spread(buildAffine(b, *form, small), type.getShape());
  if (const auto *band = std::get_if<Band>(&*formula))
    return b.spread(buildBand(b, *band, small), type.getShape());
  return b.splat(type, std::get<double>(*formula));
}

} // namespace nc
