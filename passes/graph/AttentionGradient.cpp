#include "passes/graph/AttentionGradient.h"

#include "dialect/ir/Attention.h"
#include "dialect/ir/KeyRange.h"
#include "passes/graph/Gradients.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace nc {

/// Puts its derivatives behind each value that a copy of the forward region yields.
static void differentiateScore(AttentionOp op, AttentionGradOp grad) {
  IRMapping mapping;
  op.getScore().cloneInto(&grad.getScore(), mapping);
  ScoreFunction function(grad);
  SmallVector<Value> wrt{grad.getScore().getArgument(0)};
  for (int64_t capture : function.learned)
    wrt.push_back(function.readOf(capture));
  Block &block = grad.getScore().front();
  SmallVector<Value> all;
  for (Value yielded : llvm::to_vector(function.yielded())) {
    block.back().setOperands(yielded);
    // This cannot fail: a scalar region holds only ops that have a rule.
    (void)appendGradients(block, wrt);
    llvm::append_range(all, block.back().getOperands());
  }
  block.back().setOperands(all);
}

/// Whether a yielded value depends on `read` other than through a comparison or an index.
static bool passesGradient(Value read) {
  llvm::SmallSetVector<Operation *, 8> reached(read.user_begin(), read.user_end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next];
    if (isa<YieldOp>(op))
      return true;
    if (!isa<StopGradientOp>(op) && typeOf(op->getResult(0)).getElementType().isF32())
      reached.insert(op->user_begin(), op->user_end());
  }
  return false;
}

SmallVector<std::pair<Value, Value>> differentiateAttention(Build &b, AttentionOp op, Value dout,
                                                            Value dlse,
                                                            function_ref<bool(Value)> wanted) {
  ScoreFunction forward(op);
  Shape scores = scoreShape(op), learned;
  SmallVector<Value> inputs = op.getOperands().take_front(3), captures = op.getCaptures();
  SmallVector<Type> types(TypeRange(ValueRange{inputs}));
  for (int64_t index : llvm::seq(std::ssize(captures))) {
    Value &capture = captures[index];
    if (!wanted(capture) || !passesGradient(forward.readOf(index)))
      continue;
    learned.push_back(index);
    inputs.push_back(capture);
    Shape result = forward.gradientShape(index, scores);
    // One number for all scores is summed query by query, where no two tasks meet.
    if (rankOf(capture) == RowAxis && result[KeyAxis] == 1) {
      Shape shape(shapeOf(capture));
      shape[QueryAxis] = result[QueryAxis] = scores[QueryAxis];
      capture = b.spread(capture, shape);
    }
    types.push_back(typeOf(capture).clone(result));
  }

  SmallVector<Value> operands{op.getQ(),   op.getK(),   op.getV(),
                              op.getOut(), op.getLse(), dout ? dout : b.like(op.getOut(), 0)};
  llvm::append_range(operands, op.getTables());
  operands.append(captures);
  for (Value extra : {dlse, op.getLive()})
    if (extra)
      operands.push_back(extra);
  auto settings = cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  auto grad = b.op<AttentionGradOp>(TypeRange(types), operands,
                                    settings ? settings.getValue() : ArrayRef<NamedAttribute>());
  grad.setHasDlse(dlse != nullptr);
  if (!learned.empty())
    grad.setLearnedAttr(b.builder.getDenseI64ArrayAttr(learned));
  differentiateScore(op, grad);
  if (std::optional<FiniteMask> mask = FiniteMask::of(op))
    mask->noteOn(grad);

  SmallVector<std::pair<Value, Value>> gradients;
  for (auto [input, parts] : llvm::zip(inputs, grad.getResults())) {
    Shape repeated;
    for (int64_t axis : llvm::seq(rankOf(input)))
      if (shapeOf(input)[axis] != shapeOf(parts)[axis])
        repeated.push_back(axis);
    gradients.emplace_back(input,
                           b.reshape(b.reduce(Reduction::Sum, parts, repeated), shapeOf(input)));
  }
  return gradients;
}

} // namespace nc
