// The checks that the verifiers of many ops share.
#pragma once

#include "dialect/ir/Verify.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

namespace nc {

using Sizes = llvm::ArrayRef<int64_t>;

inline std::string show(Sizes sizes) {
  return llvm::formatv("[{0}]", llvm::make_range(sizes.begin(), sizes.end()));
}

/// Whether a product of positive sizes stays within MaxElements.
inline bool fits(Sizes sizes) {
  int64_t room = MaxElements;
  for (int64_t size : sizes)
    room /= size;
  return room > 0;
}

/// Reports the first expectation of an op that fails. Each method says whether its own holds.
class Expect {
public:
  explicit Expect(mlir::Operation *op) : op(op) {}

  template <typename Actual> bool that(bool holds, const llvm::Twine &rule, const Actual &actual) {
    if (!holds)
      op->emitOpError() << "expects " << rule << ", but got " << actual;
    return holds;
  }

  bool within(const llvm::Twine &what, int64_t number, int64_t low, int64_t high) {
    return that(low <= number && number <= high,
                what + " from " + llvm::Twine(low) + " to " + llvm::Twine(high), number);
  }

  bool rank(const llvm::Twine &what, mlir::Value value, int64_t rank) {
    return that(rankOf(value) == rank, what + " of rank " + llvm::Twine(rank), value.getType());
  }

  bool minRank(const llvm::Twine &what, mlir::Value value, int64_t rank) {
    return that(rankOf(value) >= rank, what + " of rank " + llvm::Twine(rank) + " or more",
                value.getType());
  }

  bool shape(const llvm::Twine &what, mlir::Value value, Sizes shape) {
    return shapeOf(value) == shape ||
           that(false, what + " of shape " + show(shape), show(shapeOf(value)));
  }

  bool axis(mlir::Value value, int64_t axis) {
    return minRank("a tensor", value, 1) && within("an axis", axis, 0, rankOf(value) - 1);
  }

  bool increasingAxes(Sizes axes, int64_t rank) {
    int64_t previous = -1;
    for (int64_t axis : axes)
      if (axis <= std::exchange(previous, axis) || axis >= rank)
        return that(false, "increasing axes below " + llvm::Twine(rank), show(axes));
    return true;
  }

  /// `part` is a range of one axis of `whole`, from `start` on.
  bool range(llvm::StringRef what, mlir::Value part, mlir::Value whole, int64_t along,
             int64_t start) {
    if (!axis(whole, along) || !rank(what, part, rankOf(whole)))
      return false;
    Shape sizes(shapeOf(whole));
    int64_t room = std::exchange(sizes[along], shapeOf(part)[along]);
    return within("the length of " + what + " along the axis", sizes[along], 1, room) &&
           shape(what, part, sizes) && within("a start", start, 0, room - sizes[along]);
  }

  bool notNegative(llvm::StringRef what, const llvm::APFloat &number) {
    float value = number.convertToFloat();
    return that(std::isfinite(value) && value >= 0, "a finite " + what + " of 0 or more", value);
  }

  bool types(const llvm::Twine &what, mlir::TypeRange actual, mlir::TypeRange expected) {
    if (!that(actual.size() == expected.size(),
              "the number of " + what + "s to be " + llvm::Twine(expected.size()), actual.size()))
      return false;
    for (size_t i : llvm::seq(actual.size()))
      if (actual[i] != expected[i]) {
        op->emitOpError() << "expects " << what << " " << i << " of type " << expected[i]
                          << ", but got " << actual[i];
        return false;
      }
    return true;
  }

  bool region(mlir::Region &region, mlir::TypeRange arguments, mlir::TypeRange results) {
    mlir::Block &block = region.front();
    auto yield = block.empty() ? nullptr : dyn_cast<YieldOp>(block.back());
    return types("region argument", block.getArgumentTypes(), arguments) &&
           that(yield, "its region to end in nc.yield",
                block.empty() ? "nothing" : block.back().getName().getStringRef()) &&
           types("yielded value", yield->getOperandTypes(), results);
  }

  bool contents(mlir::Region &region, const llvm::Twine &rule,
                llvm::function_ref<bool(mlir::Operation &)> isAllowed) {
    for (mlir::Operation &inner : llvm::drop_end(region.front()))
      if (!isAllowed(inner)) {
        mlir::InFlightDiagnostic error = op->emitOpError()
                                         << "expects only " << rule << " in its region";
        error.attachNote(inner.getLoc())
            << "but got " << inner.getName() << " of type " << inner.getResultTypes();
        return false;
      }
    return true;
  }

  /// A function of one f32 and some i32 positions.
  bool scalarRegion(mlir::Region &body, int positions, int results) {
    mlir::Builder builder(op);
    mlir::Type number = mlir::RankedTensorType::get({}, builder.getF32Type());
    llvm::SmallVector<mlir::Type> arguments{number};
    arguments.append(positions, mlir::RankedTensorType::get({}, builder.getI32Type()));
    auto isScalar = [](mlir::Type type) {
      auto tensor = dyn_cast<mlir::RankedTensorType>(type);
      return tensor && tensor.getRank() == 0;
    };
    return region(body, arguments, llvm::SmallVector<mlir::Type>(results, number)) &&
           contents(body, "pointwise ops and constants of rank 0", [&](mlir::Operation &inner) {
             return (inner.hasTrait<Pointwise>() || isa<ConstantOp, SoftcapOp>(inner)) &&
                    llvm::all_of(inner.getResultTypes(), isScalar);
           });
  }

  /// A decomposition makes a tensor of this shape.
  bool room(llvm::StringRef what, Sizes sizes) {
    return fits(sizes) ||
           that(false, "at most " + llvm::Twine(MaxElements) + " " + what, show(sizes));
  }

private:
  mlir::Operation *op;
};

inline Shape join(Sizes front, Sizes back) {
  Shape shape(front);
  llvm::append_range(shape, back);
  return shape;
}

inline bool expectRopeTable(Expect &expect, mlir::Value input, mlir::Value table) {
  Sizes shape = shapeOf(input);
  return expect.that(shape[3] % 2 == 0, "heads of even width for RoPE", shape[3]) &&
         expect.shape("RoPE tables", table, {shape[1], shape[3] / 2});
}

} // namespace nc
