// The verifier of each op. A region's own ops are verified later, so nothing here trusts them.
#include "dialect/Attributes.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Expect.h"
#include "dialect/ir/Narrow.h"

#include <cmath>

using namespace mlir;

namespace nc {

std::optional<std::string> brokenLimit(RankedTensorType type) {
  Sizes shape = type.getShape();
  if (type.getEncoding())
    return "tensors without an encoding";
  if (std::ssize(shape) > MaxRank)
    return llvm::formatv("tensors of at most {0} axes", MaxRank).str();
  for (int64_t size : shape)
    if (size < 1)
      return "tensors with static sizes of at least 1";
  if (!fits(shape))
    return llvm::formatv("tensors of at most {0} elements", MaxElements).str();
  return std::nullopt;
}

LogicalResult verifyLimits(Operation *op) {
  Type checked;
  auto isValid = [&](Type type) {
    // Anything but a tensor is left to the op's type constraints.
    auto tensor = type == checked ? nullptr : dyn_cast<RankedTensorType>(type);
    checked = type;
    std::optional<std::string> rule = tensor ? brokenLimit(tensor) : std::nullopt;
    if (rule)
      op->emitOpError() << "expects " << *rule << ", but got " << type;
    return !rule;
  };
  return success(llvm::all_of(op->getOperandTypes(), isValid) &&
                 llvm::all_of(op->getResultTypes(), isValid));
}

//===--- Primitives ---===//

LogicalResult ConstantOp::verify() {
  return success(Expect(*this).that(isa<DenseIntOrFPElementsAttr>(getValue()),
                                    "a value written as dense<...>",
                                    getValue().getAbstractAttribute().getName()));
}

LogicalResult IotaOp::verify() {
  Expect expect(*this);
  if (!expect.axis(getResult(), getAxis()))
    return failure();
  int64_t last = shapeOf(getResult())[getAxis()] - 1;
  return success(expect.that(getType().getElementType().isF32() || last <= INT32_MAX,
                             "positions that fit in an i32", last));
}

LogicalResult BroadcastOp::verify() {
  Expect expect(*this);
  Sizes axes = getAxes(), from = shapeOf(getInput()), to = shapeOf(getResult());
  if (!expect.that(axes.size() == from.size(),
                   "an entry in axes for each of the input's " + Twine(from.size()) + " axes",
                   axes.size()) ||
      !expect.increasingAxes(axes, rankOf(getResult())))
    return failure();
  for (size_t i : llvm::seq(axes.size()))
    if (!expect.that(from[i] == 1 || from[i] == to[axes[i]],
                     "input axis " + Twine(i) + " of size 1 or " + Twine(to[axes[i]]), from[i]))
      return failure();
  return success();
}

LogicalResult ReshapeOp::verify() {
  int64_t size = sizeOf(getInput());
  return success(Expect(*this).that(size == sizeOf(getResult()),
                                    "a result of " + Twine(size) + " elements",
                                    sizeOf(getResult())));
}

LogicalResult TransposeOp::verify() {
  Expect expect(*this);
  Shape sorted(getOrder()), shape;
  llvm::sort(sorted);
  int64_t rank = rankOf(getInput());
  if (!llvm::equal(sorted, llvm::seq(rank)))
    return success(
        expect.that(false, "a permutation of " + Twine(rank) + " axes", show(getOrder())));
  for (int64_t axis : getOrder())
    shape.push_back(shapeOf(getInput())[axis]);
  return success(expect.shape("a result", getResult(), shape));
}

LogicalResult SliceOp::verify() {
  return success(Expect(*this).range("the result", getResult(), getInput(), getAxis(), getStart()));
}

LogicalResult PadOp::verify() {
  return success(Expect(*this).range("the input", getInput(), getResult(), getAxis(), getStart()));
}

LogicalResult DynamicSliceOp::verify() {
  return success(Expect(*this).range("the result", getResult(), getInput(), getAxis(), 0));
}

LogicalResult UpdateOp::verify() {
  return success(Expect(*this).range("the part", getPart(), getInput(), getAxis(), 0));
}

LogicalResult ConcatOp::verify() {
  Expect expect(*this);
  int64_t axis = getAxis(), length = 0;
  if (!expect.within("a number of inputs", getNumOperands(), 1, MaxInlinedOps))
    return failure();
  for (Value input : getInputs()) {
    if (!expect.range("each input", input, getResult(), axis, 0))
      return failure();
    length += shapeOf(input)[axis];
  }
  Shape shape(shapeOf(getResult()));
  shape[axis] = length;
  return success(expect.shape("a result", getResult(), shape));
}

static LogicalResult verifyRows(Operation *op, Value table, Value ids, StringRef what, Value rows) {
  Expect expect(op);
  return success(expect.minRank("a table", table, 1) &&
                 expect.shape(what, rows, join(shapeOf(ids), shapeOf(table).drop_front())));
}

LogicalResult GatherOp::verify() {
  return verifyRows(*this, getTable(), getIds(), "a result", getResult());
}

LogicalResult ScatterAddOp::verify() {
  return verifyRows(*this, getTable(), getIds(), "rows", getRows());
}

/// `indices` differs from `input` only in its length along the axis, and `picked` has its shape.
template <typename Op> static LogicalResult verifyIndices(Op op, StringRef what, Value picked) {
  Expect expect(op);
  if (!expect.axis(op.getInput(), op.getAxis()) ||
      !expect.rank("indices", op.getIndices(), rankOf(op.getInput())))
    return failure();
  Shape shape(shapeOf(op.getInput()));
  shape[op.getAxis()] = shapeOf(op.getIndices())[op.getAxis()];
  return success(expect.shape("indices", op.getIndices(), shape) &&
                 expect.shape(what, picked, shape));
}

LogicalResult TakeOp::verify() { return verifyIndices(*this, "a result", getResult()); }

LogicalResult ScatterOp::verify() { return verifyIndices(*this, "updates", getUpdates()); }

LogicalResult TopkOp::verify() {
  Expect expect(*this);
  return success(expect.range("the result", getResult(), getInput(), rankOf(getInput()) - 1, 0) &&
                 expect.within("rows of a length", shapeOf(getInput()).back(), 1, MaxPosition));
}

LogicalResult ReduceOp::verify() {
  Expect expect(*this);
  Shape shape;
  for (int64_t axis : llvm::seq(rankOf(getInput())))
    if (!llvm::is_contained(getAxes(), axis))
      shape.push_back(shapeOf(getInput())[axis]);
  return success(expect.that(!getAxes().empty(), "at least one axis", "none") &&
                 expect.increasingAxes(getAxes(), rankOf(getInput())) &&
                 expect.shape("a result", getResult(), shape));
}

LogicalResult MatmulOp::verify() {
  Expect expect(*this);
  if (!expect.minRank("an rhs", getRhs(), 2) ||
      !expect.minRank("an lhs", getLhs(), rankOf(getRhs())))
    return failure();
  Sizes lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  return success(expect.shape("an rhs", getRhs(),
                              join(lhs.take_front(rhs.size() - 2), {lhs.back(), rhs.back()})) &&
                 expect.shape("a result", getResult(), join(lhs.drop_back(), rhs.back())));
}

//===--- Composites ---===//

template <typename Op> static LogicalResult verifyNorm(Op op) {
  Expect expect(op);
  return success(expect.minRank("an input", op.getInput(), 1) &&
                 expect.notNegative("eps", op.getEps()));
}

LogicalResult RmsNormOp::verify() { return verifyNorm(*this); }
LogicalResult L2NormOp::verify() { return verifyNorm(*this); }
LogicalResult LayerNormOp::verify() { return verifyNorm(*this); }

LogicalResult SoftcapOp::verify() {
  float cap = getCap().convertToFloat();
  return success(Expect(*this).that(std::isnormal(cap) && cap > 0, "a finite, positive cap", cap));
}

LogicalResult SoftmaxOp::verify() {
  return success(Expect(*this).minRank("an input", getInput(), 1));
}

LogicalResult CumsumOp::verify() {
  Expect expect(*this);
  return success(expect.axis(getInput(), getAxis()) &&
                 expect.room("terms in its blocks", join(shapeOf(getInput()), 32)));
}

LogicalResult ShiftOp::verify() { return success(Expect(*this).axis(getInput(), getAxis())); }

LogicalResult RopeOp::verify() {
  Expect expect(*this);
  return success(expect.rank("an input", getInput(), 4) &&
                 expectRopeTable(expect, getInput(), getCos()));
}

//===--- Structure ---===//

LogicalResult YieldOp::verify() {
  Operation *parent = (*this)->getParentOp();
  return success(!parent || Expect(*this).that(isa_and_present<NcDialect>(parent->getDialect()),
                                               "to end the region of an nc op", parent->getName()));
}

/// The function that `op` calls, or null after an error.
static func::FuncOp findCallee(Operation *op, FlatSymbolRefAttr name, bool isKernel,
                               SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(op, name);
  Expect expect(op);
  bool found =
      expect.that(callee, "the name of a function in this module", name) &&
      expect.that(callee->hasAttr(attr::Kernel) == isKernel,
                  isKernel ? "a function marked nc.kernel" : "a function that is no kernel",
                  name) &&
      expect.types("operand", op->getOperandTypes(), callee.getArgumentTypes());
  return found ? callee : nullptr;
}

LogicalResult GradOp::verifySymbolUses(SymbolTableCollection &symbols) {
  func::FuncOp callee = findCallee(*this, getCalleeAttr(), false, symbols);
  if (!callee)
    return failure();
  Expect expect(*this);
  SmallVector<Type> results(callee.getResultTypes());
  Type scalar = RankedTensorType::get({}, Float32Type::get(getContext()));
  if (!expect.that(!results.empty(), "a function with a result", getCalleeAttr()) ||
      !expect.that(results[0] == scalar, "a function whose first result is a tensor<f32>",
                   results[0]))
    return failure();
  llvm::BitVector seen(getNumOperands());
  for (int64_t index : getWrt()) {
    if (!expect.that(index >= 0 && index < seen.size() && !seen[index],
                     "distinct argument numbers below " + Twine(seen.size()) + " in wrt", index) ||
        !expect.that(typeOf(getOperand(index)).getElementType().isF32(),
                     "only f32 arguments in wrt", getOperand(index).getType()))
      return failure();
    seen.set(index);
    results.push_back(getOperand(index).getType());
  }
  return success(expect.types("result", getResultTypes(), results));
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  func::FuncOp kernel = findCallee(*this, getKernelAttr(), true, symbols);
  return success(kernel &&
                 Expect(*this).types("result", getResultTypes(), kernel.getResultTypes()));
}

LogicalResult TableOp::verify() {
  Expect expect(*this);
  auto isSmall = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return !tensor || brokenLimit(tensor) || tensor.getNumElements() <= MaxTableElements;
  };
  return success(
      expect.region(getBody(), {}, getType()) &&
      expect.contents(getBody(), "nc ops without regions or calls",
                      [](Operation &op) {
                        return isa_and_present<NcDialect>(op.getDialect()) &&
                               op.getNumRegions() == 0 && !isa<GradOp, LaunchOp>(op);
                      }) &&
      expect.contents(getBody(), "values of at most " + Twine(MaxTableElements) + " elements",
                      [&](Operation &op) { return llvm::all_of(op.getResultTypes(), isSmall); }));
}

LogicalResult LoopOp::verify() {
  Expect expect(*this);
  int64_t trips = getTrips(), depth = 0;
  for (LoopOp loop = *this; loop; loop = loop->getParentOfType<LoopOp>())
    ++depth;
  if (!expect.within("a depth of nesting", depth, 1, MaxLoopDepth) ||
      !expect.within("a number of trips", trips, 1, MaxElements) ||
      !expect.within("a number of teams", getTeams(), 1, trips) ||
      !expect.within("a number of sums", getSums(), 0, getNumResults()))
    return failure();

  auto addSlices = [&](ValueRange values, SmallVector<Type> &types) {
    for (Value value : values) {
      Shape shape(shapeOf(value));
      if (!expect.that(!shape.empty() && shape[0] % trips == 0,
                       "a first axis that divides into " + Twine(trips) + " trips",
                       value.getType()))
        return false;
      shape[0] /= trips;
      types.push_back(typeOf(value).clone(shape));
    }
    return true;
  };
  SmallVector<Type> arguments, yields;
  if (!addSlices(getInputs(), arguments))
    return failure();
  for (Value total : getOutputs().take_front(getSums())) {
    if (!expect.that(typeOf(total).getElementType().isF32(), "totals of f32", total.getType()))
      return failure();
    arguments.push_back(total.getType());
    yields.push_back(total.getType());
  }
  return success(addSlices(getOutputs().drop_front(getSums()), yields) &&
                 expect.region(getBody(), arguments, yields));
}

LogicalResult ConvertOp::verify() {
  Type from = typeOf(getInput()).getElementType(), to = typeOf(getResult()).getElementType();
  if ((isNarrow(from) && !to.isF32()) || (isNarrow(to) && !from.isF32()))
    return emitOpError("converts bf16 and FP8 only from and to f32");
  return success();
}

LogicalResult PartialSumOp::verify() {
  Expect expect(*this);
  Sizes shape = shapeOf(getInput());
  return success(expect.rank("an input", getInput(), 2) &&
                 expect.within("a block", getBlock(), 1, MaxElements) &&
                 expect.shape("a result", getResult(), {ceilDiv(shape[0], getBlock()), shape[1]}));
}

static bool expectPanels(Expect &expect, Value matrix, Value panels) {
  if (!expect.rank("a matrix", matrix, 2) || !expect.rank("panels", panels, 4))
    return false;
  int64_t width = shapeOf(panels)[2], depth = typeOf(panels).getElementType().isBF16() ? 2 : 1;
  return expect.shape(
      "panels", panels,
      {ceilDiv(shapeOf(matrix)[1], width), ceilDiv(shapeOf(matrix)[0], depth), width, depth});
}

LogicalResult PackOp::verify() {
  Expect expect(*this);
  return success(expectPanels(expect, getInput(), getResult()) &&
                 expect.that(getReads() == Precision::BF16 || getType().getElementType().isF32(),
                             "`reads bf16` for panels of bf16", "f32"));
}

LogicalResult UnpackOp::verify() {
  Expect expect(*this);
  return success(expectPanels(expect, getResult(), getInput()));
}

//===--- Decoding ---===//

LogicalResult RoundRowsOp::verify() {
  return success(
      Expect(*this).that(rankOf(getInput()) > 0, "rows of at least one axis", rankOf(getInput())));
}

LogicalResult UnpackBytesOp::verify() {
  Expect expect(*this);
  if (!expect.rank("panels", getInput(), 3) || !expect.rank("a matrix", getResult(), 2))
    return failure();
  Sizes matrix = shapeOf(getResult());
  return success(expect.shape(
      "panels", getInput(),
      {ceilDiv(matrix[1], getWidth()), ceilDiv(matrix[0], getGroup()), shapeOf(getInput())[2]}));
}

} // namespace nc
