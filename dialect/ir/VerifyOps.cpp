// The verifier of each op. A region's own ops are verified later, so nothing here trusts them.
#include "dialect/Attributes.h"
#include "dialect/ir/Decoding.h"
#include "dialect/ir/Narrow.h"
#include "dialect/ir/Verify.h"

#include <cmath>

using namespace mlir;

namespace nc {

using Sizes = ArrayRef<int64_t>;

//===--- Checks that many ops share ---===//

static std::string show(Sizes sizes) {
  return llvm::formatv("[{0}]", llvm::make_range(sizes.begin(), sizes.end()));
}

/// Whether a product of positive sizes stays within MaxElements.
static bool fits(Sizes sizes) {
  int64_t room = MaxElements;
  for (int64_t size : sizes)
    room /= size;
  return room > 0;
}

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

namespace {

/// Reports the first expectation of an op that fails. Each method says whether its own holds.
class Expect {
public:
  explicit Expect(Operation *op) : op(op) {}

  template <typename Actual> bool that(bool holds, const Twine &rule, const Actual &actual) {
    if (!holds)
      op->emitOpError() << "expects " << rule << ", but got " << actual;
    return holds;
  }

  bool within(const Twine &what, int64_t number, int64_t low, int64_t high) {
    return that(low <= number && number <= high,
                what + " from " + Twine(low) + " to " + Twine(high), number);
  }

  bool rank(const Twine &what, Value value, int64_t rank) {
    return that(rankOf(value) == rank, what + " of rank " + Twine(rank), value.getType());
  }

  bool minRank(const Twine &what, Value value, int64_t rank) {
    return that(rankOf(value) >= rank, what + " of rank " + Twine(rank) + " or more",
                value.getType());
  }

  bool shape(const Twine &what, Value value, Sizes shape) {
    return shapeOf(value) == shape ||
           that(false, what + " of shape " + show(shape), show(shapeOf(value)));
  }

  bool axis(Value value, int64_t axis) {
    return minRank("a tensor", value, 1) && within("an axis", axis, 0, rankOf(value) - 1);
  }

  bool increasingAxes(Sizes axes, int64_t rank) {
    int64_t previous = -1;
    for (int64_t axis : axes)
      if (axis <= std::exchange(previous, axis) || axis >= rank)
        return that(false, "increasing axes below " + Twine(rank), show(axes));
    return true;
  }

  /// `part` is a range of one axis of `whole`, from `start` on.
  bool range(StringRef what, Value part, Value whole, int64_t along, int64_t start) {
    if (!axis(whole, along) || !rank(what, part, rankOf(whole)))
      return false;
    Shape sizes(shapeOf(whole));
    int64_t room = std::exchange(sizes[along], shapeOf(part)[along]);
    return within("the length of " + what + " along the axis", sizes[along], 1, room) &&
           shape(what, part, sizes) && within("a start", start, 0, room - sizes[along]);
  }

  bool notNegative(StringRef what, const APFloat &number) {
    float value = number.convertToFloat();
    return that(std::isfinite(value) && value >= 0, "a finite " + what + " of 0 or more", value);
  }

  bool types(const Twine &what, TypeRange actual, TypeRange expected) {
    if (!that(actual.size() == expected.size(),
              "the number of " + what + "s to be " + Twine(expected.size()), actual.size()))
      return false;
    for (size_t i : llvm::seq(actual.size()))
      if (actual[i] != expected[i]) {
        op->emitOpError() << "expects " << what << " " << i << " of type " << expected[i]
                          << ", but got " << actual[i];
        return false;
      }
    return true;
  }

  bool region(Region &region, TypeRange arguments, TypeRange results) {
    Block &block = region.front();
    auto yield = block.empty() ? nullptr : dyn_cast<YieldOp>(block.back());
    return types("region argument", block.getArgumentTypes(), arguments) &&
           that(yield, "its region to end in nc.yield",
                block.empty() ? "nothing" : block.back().getName().getStringRef()) &&
           types("yielded value", yield->getOperandTypes(), results);
  }

  bool contents(Region &region, const Twine &rule, function_ref<bool(Operation &)> isAllowed) {
    for (Operation &inner : llvm::drop_end(region.front()))
      if (!isAllowed(inner)) {
        InFlightDiagnostic error = op->emitOpError() << "expects only " << rule << " in its region";
        error.attachNote(inner.getLoc())
            << "but got " << inner.getName() << " of type " << inner.getResultTypes();
        return false;
      }
    return true;
  }

  /// A function of one f32 and some i32 positions.
  bool scalarRegion(Region &body, int positions, int results) {
    Builder builder(op);
    Type number = RankedTensorType::get({}, builder.getF32Type());
    SmallVector<Type> arguments{number};
    arguments.append(positions, RankedTensorType::get({}, builder.getI32Type()));
    auto isScalar = [](Type type) {
      auto tensor = dyn_cast<RankedTensorType>(type);
      return tensor && tensor.getRank() == 0;
    };
    return region(body, arguments, SmallVector<Type>(results, number)) &&
           contents(body, "pointwise ops and constants of rank 0", [&](Operation &inner) {
             return (inner.hasTrait<Pointwise>() || isa<ConstantOp, SoftcapOp>(inner)) &&
                    llvm::all_of(inner.getResultTypes(), isScalar);
           });
  }

  /// A decomposition makes a tensor of this shape.
  bool room(StringRef what, Sizes sizes) {
    return fits(sizes) || that(false, "at most " + Twine(MaxElements) + " " + what, show(sizes));
  }

private:
  Operation *op;
};

} // namespace

static Shape join(Sizes front, Sizes back) {
  Shape shape(front);
  llvm::append_range(shape, back);
  return shape;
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

LogicalResult SoftcapOp::verify() {
  float cap = getCap().convertToFloat();
  return success(Expect(*this).that(std::isnormal(cap) && cap > 0, "a finite, positive cap", cap));
}

LogicalResult SoftmaxOp::verify() {
  return success(Expect(*this).minRank("an input", getInput(), 1));
}

LogicalResult ShiftOp::verify() { return success(Expect(*this).axis(getInput(), getAxis())); }

static bool expectRopeTable(Expect &expect, Value input, Value table) {
  Sizes shape = shapeOf(input);
  return expect.that(shape[3] % 2 == 0, "heads of even width for RoPE", shape[3]) &&
         expect.shape("RoPE tables", table, {shape[1], shape[3] / 2});
}

LogicalResult RopeOp::verify() {
  Expect expect(*this);
  return success(expect.rank("an input", getInput(), 4) &&
                 expectRopeTable(expect, getInput(), getCos()));
}

template <typename Op> static bool expectAttentionSettings(Expect &expect, Op op) {
  int64_t queries = shapeOf(op.getQ())[1], keys = shapeOf(op.getK())[1];
  ValueRange tables = op.getTables();
  if (!tables.empty() &&
      !(expect.that(tables.size() == 2, "two RoPE tables, cos and sin", tables.size()) &&
        expect.that(keys == queries, "as many keys as the " + Twine(queries) + " queries for RoPE",
                    keys) &&
        expectRopeTable(expect, op.getQ(), tables[0]) &&
        expectRopeTable(expect, op.getQ(), tables[1])))
    return false;
  std::optional<APFloat> eps = op.getEps(), bound = op.getDotBound();
  return expect.within("a length", std::max(queries, keys), 1, MaxPosition) &&
         expect.within("an offset", op.getOffset(), -MaxPosition, MaxPosition) &&
         expect.within("a window", op.getWindow().value_or(1), 1, INT32_MAX) &&
         expect.within("a number of leading keys", op.getLeading(), 0, INT32_MAX) &&
         expect.that(op.getNorm().has_value() == eps.has_value(), "norm and eps together",
                     eps ? "only eps" : "only norm") &&
         (!eps || expect.notNegative("eps", *eps)) &&
         (!bound || expect.notNegative("dot_bound", *bound));
}

template <typename Op> static bool expectAttention(Expect &expect, Op op, int yields) {
  if (!expect.rank("q", op.getQ(), 4) || !expect.rank("k", op.getK(), 4) ||
      !expect.rank("v", op.getV(), 4))
    return false;
  Sizes q = shapeOf(op.getQ()), k = shapeOf(op.getK()), v = shapeOf(op.getV());
  if (q[2] % k[2] != 0) {
    op.emitOpError() << q[2] << " query heads cannot be grouped over " << k[2] << " key heads";
    return false;
  }
  return expect.shape("k", op.getK(), {q[0], k[1], k[2], q[3]}) &&
         expect.shape("v", op.getV(), {q[0], k[1], k[2], v[3]}) &&
         expect.shape("out", op.getOut(), {q[0], q[1], q[2], v[3]}) &&
         expect.shape("lse", op.getLse(), {q[0], q[2], q[1]}) &&
         expect.room("scores", {q[0], q[2], q[1], k[1]}) && expectAttentionSettings(expect, op) &&
         expect.scalarRegion(op.getScore(), 3, yields);
}

LogicalResult AttentionOp::verify() {
  Expect expect(*this);
  return success(expectAttention(expect, *this, 1));
}

LogicalResult AttentionGradOp::verify() {
  Expect expect(*this);
  return success(
      expectAttention(expect, *this, 2) && expect.shape("dout", getDout(), shapeOf(getOut())) &&
      expect.shape("dq", getDq(), shapeOf(getQ())) &&
      expect.shape("dk", getDk(), shapeOf(getK())) && expect.shape("dv", getDv(), shapeOf(getV())));
}

template <typename Op> static bool expectLoss(Expect &expect, Op op, int yields) {
  if (!expect.minRank("x", op.getX(), 2) || !expect.rank("a weight", op.getWeight(), 2))
    return false;
  Sizes x = shapeOf(op.getX()), tokens = x.drop_back();
  int64_t columns = shapeOf(op.getWeight())[1];
  return expect.shape("a weight", op.getWeight(), {x.back(), columns}) &&
         expect.shape("targets", op.getTargets(), tokens) &&
         expect.shape("losses", op.getLosses(), tokens) &&
         expect.within("a number of classes", op.getClasses(), 1,
                       std::min<int64_t>(columns, INT32_MAX)) &&
         expect.room("logits", join(tokens, columns)) &&
         expect.scalarRegion(op.getLogit(), 0, yields);
}

LogicalResult LinearCrossEntropyOp::verify() {
  Expect expect(*this);
  return success(expectLoss(expect, *this, 1));
}

LogicalResult LinearCrossEntropyGradOp::verify() {
  Expect expect(*this);
  return success(expectLoss(expect, *this, 2) &&
                 expect.shape("dlosses", getDlosses(), shapeOf(getLosses())) &&
                 expect.shape("dx", getDx(), shapeOf(getX())) &&
                 expect.shape("dweight", getDweight(), shapeOf(getWeight())));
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

LogicalResult CacheWriteOp::verify() {
  Expect expect(*this);
  Sizes cache = shapeOf(getCache());
  return success(expect.rank("a cache", getCache(), 4) && expect.rank("slots", getSlots(), 1) &&
                 expect.shape("rows", getRows(), {sizeOf(getSlots()), cache[1], cache[3]}));
}

LogicalResult CachedAttentionOp::verify() {
  Expect expect(*this);
  if (!expect.rank("q", getQ(), 3) || !expect.rank("keys", getKeys(), 4) ||
      !expect.rank("values", getValues(), 4) || !expect.rank("pages", getPages(), 2))
    return failure();
  Sizes q = shapeOf(getQ()), k = shapeOf(getKeys()), v = shapeOf(getValues());
  int64_t listed = shapeOf(getPages())[1];
  return success(
      expect.that(q[1] % k[1] == 0, "query heads in " + Twine(k[1]) + " equal groups", q[1]) &&
      expect.that(k[2] % PageMultiple == 0, "pages of a multiple of " + Twine(PageMultiple),
                  k[2]) &&
      expect.shape("keys", getKeys(), {k[0], k[1], k[2], q[2]}) &&
      expect.shape("values", getValues(), {k[0], k[1], k[2], v[3]}) &&
      expect.shape("pages", getPages(), {q[0], listed}) &&
      expect.shape("positions", getPositions(), {q[0]}) &&
      expect.shape("out", getOut(), {q[0], q[1], v[3]}) &&
      expect.within("a number of listed pages", listed, 1, MaxPosition / k[2]) &&
      expect.room("elements of keys or values", {q[0], q[1], listed, k[2], std::max(q[2], v[3])}) &&
      expect.within("a window", getWindow().value_or(1), 1, INT32_MAX) &&
      expect.within("a number of leading keys", getLeading(), 0, INT32_MAX) &&
      expect.scalarRegion(getScore(), 3, 1));
}

LogicalResult UnpackBytesOp::verify() {
  Expect expect(*this);
  if (!expect.rank("panels", getInput(), 3) || !expect.rank("a matrix", getResult(), 2))
    return failure();
  Sizes matrix = shapeOf(getResult());
  int64_t words = shapeOf(getInput())[2];
  return success(
      expect.shape("panels", getInput(), {ceilDiv(matrix[1], 4 * words), matrix[0], words}));
}

} // namespace nc
