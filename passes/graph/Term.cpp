#include "passes/graph/Term.h"

#include "dialect/ir/Verify.h"

using namespace mlir;

namespace nc {

/// Bounds each look at a chain of ops, which keeps the passes linear.
static constexpr int MaxChain = 16;

Layout rowMajor(ArrayRef<int64_t> shape) {
  Layout layout(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    layout[axis] = {shape[axis], stride};
  return layout;
}

Layout normalized(ArrayRef<Digit> layout) {
  Layout result;
  for (Digit digit : layout) {
    if (digit.size == 1)
      continue;
    if (!result.empty() && result.back().stride == digit.size * digit.stride)
      result.back() = {result.back().size * digit.size, digit.stride};
    else
      result.push_back(digit);
  }
  return result;
}

static int64_t countOf(ArrayRef<Digit> layout) {
  return llvm::product_of(llvm::map_range(layout, [](Digit digit) { return digit.size; }));
}

std::optional<Layout> compose(ArrayRef<Digit> outer, ArrayRef<Digit> inner) {
  int64_t total = countOf(inner);
  Layout result;
  for (Digit digit : outer) {
    if (digit.stride == 0) {
      result.push_back(digit);
      continue;
    }
    // Both kinds of digit cover a range of place values. Each overlap is a digit of the result.
    int64_t end = digit.stride * digit.size;
    int64_t partEnd = total;
    for (Digit part : inner) {
      int64_t place = partEnd / part.size;
      int64_t low = std::max(digit.stride, place);
      int64_t high = std::min(end, partEnd);
      if (low < high) {
        if (low % digit.stride || low % place || high % low || end % high || partEnd % high)
          return std::nullopt;
        result.push_back({high / low, part.stride * (low / place)});
      }
      partEnd = place;
    }
  }
  return normalized(result);
}

/// The layout of a view over its input, if it holds all of that.
static std::optional<Layout> layoutOf(Operation *op) {
  if (!isPermutation(op) && !isa_and_nonnull<BroadcastOp>(op))
    return std::nullopt;
  Layout result;
  StridedView view = cast<ViewInterface>(op).getStridedView();
  for (auto [size, stride] : llvm::zip(shapeOf(op->getResult(0)), view.strides))
    result.push_back({size, stride});
  return normalized(result);
}

Term::Term(Value value, ArrayRef<Digit> layout) : source(value), digits(normalized(layout)) {
  for (int step = 0; step < MaxChain; ++step) {
    std::optional<Layout> view = layoutOf(op());
    std::optional<Layout> deeper = view ? compose(digits, *view) : std::nullopt;
    if (!deeper || std::ssize(*deeper) > MaxRank)
      return;
    digits = *deeper;
    source = op()->getOperand(0);
  }
}

int64_t Term::size() const { return countOf(digits); }

std::optional<Term> Term::tableBody() const {
  if (auto table = as<TableOp>())
    return Term(table.getBody().front().back().getOperand(0), digits);
  return std::nullopt;
}

bool Term::isRowsOf(int64_t width) const {
  return digits == normalized({{sizeOf(source), 1}, {width, 0}});
}

bool Term::keepsRows(int64_t width) const {
  return rankOf(source) > 0 && shapeOf(source).back() == width &&
         compose({{width, 1}}, digits) == normalized({{width, 1}});
}

/// The digits of `layout`, cut where the axes of `shape` meet if that is possible.
static Layout cutAtAxes(const Layout &layout, ArrayRef<int64_t> shape) {
  Layout result;
  for (Digit axis : rowMajor(shape)) {
    std::optional<Layout> part = compose(axis, layout);
    if (!part)
      return layout;
    result.append(*part);
  }
  return std::ssize(result) > MaxRank ? layout : result;
}

Value Term::build(Build &build, ArrayRef<int64_t> shape) const {
  if (inOrder())
    return build.reshape(source, shape);
  Layout cut = cutAtAxes(digits, shape);
  Shape sizes;
  Shape varying;
  for (auto [axis, digit] : llvm::enumerate(cut)) {
    sizes.push_back(digit.size);
    if (digit.stride != 0)
      varying.push_back(static_cast<int64_t>(axis));
  }
  // In the source, the digits stand in the order of their strides.
  Shape stored(varying.size());
  Shape order;
  for (int64_t axis : varying) {
    order.push_back(llvm::count_if(cut, [&](Digit d) { return d.stride > cut[axis].stride; }));
    stored[order.back()] = cut[axis].size;
  }
  Value moved = build.transpose(build.reshape(source, stored), order);
  return build.reshape(build.broadcast(moved, sizes, varying), shape);
}

std::optional<Scaled> matchScaled(const Term &term) {
  if (term.as<NegOp>())
    return Scaled{term.operand(0), -1};
  bool divides = term.as<DivOp>() && typeOf(term.value()).getElementType().isF32();
  if (!divides && !term.as<MulOp>())
    return std::nullopt;
  if (std::optional<double> number = splatValue(term.op()->getOperand(1)))
    return Scaled{term.operand(0), divides ? 1 / *number : *number};
  if (std::optional<double> number = splatValue(term.op()->getOperand(0)); number && !divides)
    return Scaled{term.operand(1), *number};
  return std::nullopt;
}

Scaled stripScales(const Term &term) {
  Scaled result{term, 1};
  for (int step = 0; step < MaxChain; ++step) {
    std::optional<Scaled> inner = matchScaled(result.term);
    if (!inner)
      break;
    result = {inner->term, result.factor * inner->factor};
  }
  return result;
}

} // namespace nc
