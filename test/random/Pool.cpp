#include "test/random/Pool.h"

#include "dialect/Attributes.h"

using namespace mlir;

namespace nc {

Pool::Pool(Build &build, Block &body, uint64_t seed)
    : f32(build.builder.getF32Type()), i32(build.builder.getI32Type()),
      i1(build.builder.getI1Type()), b(build), body(body), engine(seed), hasExtras(seed >= 4096),
      maxElements(oneOf({100, 1000, 1000, 5000, 5000, 20000, 60000})),
      batch(chance(40) ? oneOf({1, 2, 3, 4, 5, 6, 8, 12}) : 0) {}

int64_t Pool::size(int64_t limit) {
  int64_t size = between(1, limit);
  if (chance(12))
    size = 1;
  else if (chance(35))
    size = between(2, 9);
  else if (chance(80))
    size = oneOf({8, 16, 16, 32, 32, 48, 64, 64, 128, 256, 512}) + oneOf({-1, 0, 0, 1});
  return size <= limit ? size : between(1, limit);
}

Shape Pool::shape(int64_t rank) {
  Shape shape(rank, 1);
  int64_t first = batch && rank ? 1 : 0;
  if (first)
    shape[0] = batch;
  // Each axis takes its turn at being chosen first, when there is most room.
  for (int64_t i = 0, count = rank - first, turn = between(0, rank); i < count; ++i)
    shape[first + (turn + i) % count] =
        size(std::clamp<int64_t>(room(product(shape)) >> (count - 1 - i), 1, 1100));
  return shape;
}

int64_t Pool::axis(int64_t count) {
  return between(batch && count > 1 && chance(92) ? 1 : 0, count - 1);
}

Value Pool::argument(Sizes shape, Type element, NamedAttrList attributes) {
  if (batch && !shape.empty() && shape[0] == batch && !attributes.get(attr::Role))
    attributes.set(attr::BatchAxis, b.builder.getI64IntegerAttr(0));
  argumentAttributes.push_back(attributes);
  return body.addArgument(RankedTensorType::get(shape, element), b.loc);
}

Value Pool::parameter(Sizes shape) {
  NamedAttrList attributes;
  attributes.set(attr::Role, b.builder.getStringAttr("parameter"));
  return argument(shape, f32, attributes);
}

Value Pool::indices(Sizes shape, int64_t count) {
  if (chance(25))
    return obtain(shape, i32);
  NamedAttrList attributes;
  attributes.set(attr::Range,
                 b.builder.getDenseI64ArrayAttr({oneOf({-1, 0}), count + oneOf({0, 0, 2})}));
  return argument(shape, i32, attributes);
}

Value Pool::find(function_ref<bool(Value)> fits) {
  SmallVector<Value> fitting = llvm::filter_to_vector(values, fits);
  if (fitting.empty())
    return nullptr;
  return chance(55) ? fitting.back() : fitting[between(0, std::ssize(fitting) - 1)];
}

Value Pool::pick(Type element, int64_t minRank) {
  auto fits = [&](Value x) {
    return typeOf(x).getElementType() == element && rankOf(x) >= minRank;
  };
  if (Value found = find(fits))
    return found;
  add(argument(shape(std::max<int64_t>(minRank, oneOf({0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5}))),
               element));
  return values.back();
}

Value Pool::pickAny(int64_t minRank) { return pick(chance(88) ? f32 : oneOf({i32, i1}), minRank); }

Value Pool::constant(Sizes shape, Type element) {
  auto type = RankedTensorType::get(shape, element);
  if (element == i1)
    return b.splat(type, chance(50));
  if (!shape.empty() && chance(20)) {
    int64_t along = axis(std::ssize(shape));
    Value iota = b.iota(shape, along, element);
    return element == f32 ? b.mul(iota, 1 / static_cast<double>(shape[along])) : iota;
  }
  if (element == i32)
    return b.splat(type, oneOf({-3, -1, 0, 1, 2, 7}));
  if (product(shape) > 40 || chance(60))
    return b.splat(type, oneOf({-1.5, -1.0, 0.0, 0.1, 0.5, 1.0, 2.0, 3.0}));
  SmallVector<float> numbers(product(shape));
  for (float &number : numbers)
    number = static_cast<float>(between(-16, 16)) / 8;
  return b.op<ConstantOp>(DenseElementsAttr::get(type, ArrayRef(numbers)));
}

/// A smaller value, broadcast to `shape`.
Value Pool::repeated(Sizes shape, Type element) {
  Shape sizes, axes;
  for (int64_t i : llvm::seq(std::ssize(shape)))
    if (bool keeps = chance(50); keeps || chance(25)) {
      sizes.push_back(keeps ? shape[i] : 1);
      axes.push_back(i);
    }
  Value x = find([&](Value y) { return y.getType() == RankedTensorType::get(sizes, element); });
  if (!x)
    x = element == f32 && !llvm::is_contained(axes, 0) ? parameter(sizes)
                                                       : argument(sizes, element);
  return b.broadcast(x, shape, axes);
}

Value Pool::obtain(Sizes shape, Type element) {
  auto type = RankedTensorType::get(shape, element);
  auto hasSize = [&](Value x) {
    return typeOf(x).getElementType() == element && sizeOf(x) == product(shape);
  };
  if (Value same = find([&](Value x) { return x.getType() == type; }); same && chance(50))
    return same;
  if (Value other = find(hasSize); other && chance(25))
    return b.reshape(other, shape);
  if (chance(20))
    return constant(shape, element);
  if (chance(40))
    return repeated(shape, element);
  if (shape.size() >= 2 && chance(15)) {
    Shape flipped(shape);
    std::swap(flipped.back(), flipped[shape.size() - 2]);
    return b.flip(argument(flipped, element));
  }
  add(argument(shape, element));
  return values.back();
}

} // namespace nc
