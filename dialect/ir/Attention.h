// The score function of attention, its gradient and cached attention.
//
//   op                 the region yields                        where a gate is, also
//   attention          score                                    gate
//   attention_grad     score, d/d dot, d/d each learned read    gate, d/d dot, d/d each read
#pragma once

#include "dialect/ir/Build.h"

namespace nc {

/// The axes of the scores and of a capture. Only a capture that is looked up has the last.
enum ScoreAxis : uint8_t { BatchAxis, HeadAxis, QueryAxis, KeyAxis, RowAxis };

/// The dot product, the head and the two positions come before the captures.
constexpr unsigned FirstCapture = 4;

/// The queries, and the keys, that one element of `live` stands for.
constexpr int64_t LiveTile = 32;

struct ScoreFunction {
  template <typename Op>
  explicit ScoreFunction(Op op) : region(op.getScore()), captures(op.getCaptures()) {
    if constexpr (std::is_same_v<Op, AttentionGradOp>) {
      learned = op.getLearned().value_or(learned);
      gateAt = 2 + learned.size();
    }
  }

  mlir::OperandRange yielded() const { return region.front().back().getOperands(); }
  bool isGated() const { return yielded().size() > gateAt; }

  mlir::Value argumentOf(int64_t capture) const {
    return region.getArgument(FirstCapture + capture);
  }
  /// Null for a capture without rows, or one that nothing reads.
  GatherOp lookupOf(int64_t capture) const;
  /// The scalar that the region takes from a capture.
  mlir::Value readOf(int64_t capture) const;
  /// The shape of `nc.attention_grad`'s result for a capture, given that of the scores.
  Shape gradientShape(int64_t capture, llvm::ArrayRef<int64_t> scores) const;

  /// Null unless the score is `select(seen, x, -inf)`.
  SelectOp outerMask() const;

  mlir::Region &region;
  mlir::OperandRange captures;
  llvm::ArrayRef<int64_t> learned;
  /// Where the gate stands among the yielded values.
  size_t gateAt = 1;
};

/// `[batch, heads, queries, keys]`
template <typename Op> Shape scoreShape(Op op) {
  llvm::ArrayRef<int64_t> q = shapeOf(op.getQ());
  return {q[0], q[2], q[1], shapeOf(op.getK())[1]};
}

/// Whether `op`, of any of the three kinds, has only a score, and that of dot products and
/// positions.
bool isPlainAttention(mlir::Operation *op);

/// The values of its region that `value` is computed from, itself included.
llvm::DenseSet<mlir::Value> sourcesOf(mlir::Value value);

/// Whether the first value that a score region yields depends on a capture.
bool scoreReadsCaptures(mlir::Region &region);

/// If a lookup's index is `p - j + n`, that number.
std::optional<int64_t> distanceOffset(GatherOp lookup);

/// A score region, built on tensors of the scores' shape.
class ScoreTensors {
public:
  /// `positions` gives `p`, if that is needed.
  ScoreTensors(Build &build, const ScoreFunction &function, mlir::Value dots,
               llvm::function_ref<mlir::Value()> positions);

  mlir::Value operator[](size_t yielded) const { return values.at(function.yielded()[yielded]); }
  /// Adds up, for `nc.attention_grad`'s result, what each score gives to its element of a capture.
  mlir::Value sumInto(int64_t capture, mlir::Value terms);

private:
  /// Where each score's lookup falls in a tensor of this shape, once it is flattened.
  mlir::Value placesIn(llvm::ArrayRef<int64_t> table, GatherOp lookup);

  Build &b;
  ScoreFunction function;
  Shape shape;
  llvm::DenseMap<mlir::Value, mlir::Value> values;
};

/// The weights of a softmax over the last axis, and its log-sum-exp, as attention defines them.
std::pair<mlir::Value, mlir::Value> softmaxOfKeys(Build &build, mlir::Value scores, bool unguarded);

// The syntax of `extras`.

using ParsedOperands = llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>;
mlir::ParseResult parseAttentionExtras(mlir::OpAsmParser &parser, ParsedOperands &extras,
                                       mlir::IntegerAttr &captured, mlir::UnitAttr &hasLive);
mlir::ParseResult parseAttentionExtras(mlir::OpAsmParser &parser, ParsedOperands &extras,
                                       mlir::IntegerAttr &captured, mlir::UnitAttr &hasLive,
                                       mlir::UnitAttr &hasDlse);
void printAttentionExtras(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                          mlir::OperandRange extras, mlir::IntegerAttr captured,
                          mlir::UnitAttr hasLive, mlir::UnitAttr hasDlse = nullptr);

} // namespace nc
