#include "passes/graph/SliceGradients.h"

#include <map>

using namespace mlir;

namespace nc {

/// So few pads fuse with their sum, and those of so small a tensor cost nothing.
constexpr int64_t FewSlices = 4, FewElements = 256;

void SliceGradients::note(Operation *op) {
  if (auto slice = dyn_cast<SliceOp>(op))
    ++counts[{slice.getInput(), slice.getAxis()}];
}

bool SliceGradients::hold(SliceOp slice, Value gradient) {
  std::pair<Value, int64_t> key(slice.getInput(), slice.getAxis());
  if (counts.lookup(key) <= FewSlices || sizeOf(slice.getInput()) <= FewElements)
    return false;
  held[key].push_back({slice.getStart(), gradient});
  return true;
}

SmallVector<Value> SliceGradients::release(Build &build, Value x) {
  SmallVector<Value> terms;
  for (int64_t axis : llvm::seq(held.empty() ? 0 : rankOf(x)))
    if (auto found = held.find({x, axis}); found != held.end()) {
      terms.push_back(sum(build, found->second, axis, shapeOf(x)[axis]));
      held.erase(found);
    }
  return terms;
}

/// Deals the parts into the fewest layers in which none overlap, and makes each layer a concat.
/// Layers are added in a tree, each sum over no more than the range that its terms span.
Value SliceGradients::sum(Build &b, MutableArrayRef<Part> parts, int64_t axis, int64_t length) {
  auto endOf = [&](Part part) { return part.start + shapeOf(part.gradient)[axis]; };
  llvm::sort(parts, [](Part x, Part y) { return x.start < y.start; });
  struct Layer {
    int64_t start;
    SmallVector<Value> pieces;
  };
  SmallVector<Layer> layers;
  std::multimap<int64_t, size_t> byEnd;
  for (Part part : parts) {
    size_t index = layers.size();
    if (auto after = byEnd.upper_bound(part.start); after == byEnd.begin()) {
      layers.push_back({part.start, {}});
    } else {
      Shape gap(shapeOf(part.gradient));
      gap[axis] = part.start - std::prev(after)->first;
      index = byEnd.extract(std::prev(after)).mapped();
      if (gap[axis] > 0)
        layers[index].pieces.push_back(b.splat(typeOf(part.gradient).clone(gap), 0));
    }
    layers[index].pieces.push_back(part.gradient);
    byEnd.emplace(endOf(part), index);
  }

  SmallVector<Part> terms;
  for (const Layer &layer : layers)
    terms.push_back({layer.start, b.concat(layer.pieces, axis)});
  for (size_t step = 1; step < terms.size(); step *= 2)
    for (size_t i = 0; i + step < terms.size(); i += 2 * step) {
      Part &first = terms[i], second = terms[i + step];
      int64_t span = std::max(endOf(first), endOf(second)) - first.start;
      Value left = b.pad(first.gradient, axis, 0, span);
      first.gradient = b.add(left, b.pad(second.gradient, axis, second.start - first.start, span));
    }
  return b.pad(terms.front().gradient, axis, terms.front().start, length);
}

} // namespace nc
