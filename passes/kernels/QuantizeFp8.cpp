// The pass nc-quantize-fp8.
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Build.h"
#include "dialect/ir/Narrow.h"
#include "passes/Marks.h"
#include "passes/Passes.h"
#include "passes/Rules.h"
#include "passes/graph/Simplify.h"

using namespace mlir;

namespace nc {
#define GEN_PASS_DEF_QUANTIZEFP8
#include "passes/Passes.h.inc"

namespace {

constexpr llvm::StringLiteral Rule = "quantize-fp8";
constexpr int64_t SideUnit = 16;
constexpr int64_t LeastSide = 128;
/// Gives a tensor of zeros a finite scale.
constexpr double LeastMaximum = 1e-12;

/// An operand of a matmul, as the tensor that all its readers share.
struct Matrix {
  explicit Matrix(Value operand)
      : source(stripReshapes(operand)), columns(shapeOf(operand).back()) {
    auto transpose = source.getDefiningOp<TransposeOp>();
    if (transpose && rankOf(source) == 2 && shapeOf(source)[1] == columns) {
      flipped = transpose.getOrder()[0] == 1;
      columns = shapeOf(transpose.getInput())[1];
      source = stripReshapes(transpose.getInput());
    }
  }

  Value source;
  /// Of the source, before any flip.
  int64_t columns;
  bool flipped = false;
};

bool viewsParameter(Value value) {
  while (isView(value.getDefiningOp()) && isInjective(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && isa<func::FuncOp>(argument.getOwner()->getParentOp()) && isParameter(argument);
}

/// A matmul of a linear layer, and which of its operands are gradients.
struct Product {
  MatmulOp op;
  bool isGradient[2];
};

/// Finds the three matmuls of each linear layer: the output, and the gradients of input and weight.
class LayerFinder {
public:
  explicit LayerFinder(const Rules &rules) : rules(rules) {}

  SmallVector<Product> run(func::FuncOp entry) {
    if (!entry
             .walk([](Operation *op) {
               return isBackward(op) ? WalkResult::interrupt() : WalkResult::advance();
             })
             .wasInterrupted())
      return {};
    // What follows from a gradient without being part of the backward pass is the optimizer's.
    llvm::DenseSet<Operation *> late;
    entry.walk([&](Operation *op) {
      auto isLate = [&](Value operand) { return late.contains(operand.getDefiningOp()); };
      if (isBackward(op) || llvm::any_of(op->getOperands(), isLate)) {
        late.insert(op);
        late.insert(op->getParentOp());
      }
      auto matmul = dyn_cast<MatmulOp>(op);
      if (matmul && rankOf(matmul.getRhs()) == 2 && matmul.getReads() == Precision::BF16 &&
          (isBackward(op) || !late.contains(op)))
        visit(matmul);
    });
    return std::move(products);
  }

private:
  using Sides = std::pair<int64_t, int64_t>;
  static Sides sidesOf(Value x) {
    int64_t columns = shapeOf(x).back(), rows = sizeOf(x) / columns;
    return {std::min(rows, columns), std::max(rows, columns)};
  }

  /// The loss computes its logits within its gradient, from a tensor that it is given.
  static bool isForward(MatmulOp op, Value data) {
    auto origin = dyn_cast_or_null<StringAttr>(op->getDiscardableAttr(attr::Origin));
    Operation *maker = data.getDefiningOp();
    bool inLoss = origin && origin == "loss";
    return !isBackward(op) ||
           (inLoss && !(maker && maker->getDiscardableAttr(attr::Origin) == origin &&
                        maker->hasTrait<Pointwise>()));
  }

  void visit(MatmulOp op) {
    Value sources[] = {Matrix(op.getLhs()).source, Matrix(op.getRhs()).source};
    for (unsigned side : {0U, 1U}) {
      Value weight = op->getOperand(1 - side);
      if (!viewsParameter(weight) || viewsParameter(sources[side]))
        continue;
      auto [least, most] = sidesOf(weight);
      bool forward = isForward(op, sources[side]);
      if (least < LeastSide || least % SideUnit != 0 || most % SideUnit != 0) {
        if (forward)
          rules.declined(op, Rule,
                         llvm::formatv("the sides {0} and {1} are not both multiples of {2} and at "
                                       "least {3}",
                                       least, most, SideUnit, LeastSide));
        return;
      }
      if (forward) {
        layers.insert({sources[side], sidesOf(weight)});
        rules.fired(op, Rule, "the layer's output and gradients are products of FP8");
      }
      products.push_back({op, {!forward && side == 0, !forward && side == 1}});
      return;
    }
    for (unsigned side : {0U, 1U})
      if (isBackward(op) && layers.contains({sources[side], sidesOf(op)})) {
        products.push_back({op, {side == 1, side == 0}});
        return;
      }
  }

  const Rules &rules;
  /// The input of each layer so far, and the sides of its weight.
  llvm::DenseSet<std::pair<Value, Sides>> layers;
  SmallVector<Product> products;
};

/// Quantizes each tensor of one entry once, straight after the op that makes it, so that the two
/// fuse. An argument waits for its first reader, but stays outside that reader's loops.
class Quantizer {
public:
  explicit Quantizer(bool transposes) : transposes(transposes) {}

  /// Takes the products in the order of the program.
  void rewrite(const Product &product) {
    MatmulOp op = product.op;
    MarkingBuilder builder(op, "fp8");
    Build b(builder, op.getLoc());
    SmallVector<Value, 2> inverses;
    for (unsigned side : {0U, 1U}) {
      Value operand = op->getOperand(side);
      Matrix matrix(operand);
      Quantized &own = quantize(matrix, product.isGradient[side], op);
      // The depth runs along the rows of the left operand, and of the right one's transpose.
      bool copy = transposes && matrix.flipped != (side == 1);
      Value value = b.convert(copy ? transposeOf(own) : own.values, builder.getF32Type());
      op->setOperand(side,
                     b.reshape(copy == matrix.flipped ? value : b.flip(value), shapeOf(operand)));
      inverses.push_back(own.inverse);
    }
    builder.setInsertionPointAfter(op);
    Value first = b.spread(inverses[0], shapeOf(op));
    Value result = b.mul(op, b.mul(first, b.spread(inverses[1], shapeOf(op))));
    op.getResult().replaceAllUsesExcept(result, result.getDefiningOp());
  }

private:
  struct Quantized {
    Value values, transposed;
    /// Of the scale.
    Value inverse;
  };

  Quantized &quantize(const Matrix &matrix, bool isGradient, Operation *reader) {
    Quantized &result = known[{matrix.source, matrix.columns, isGradient}];
    if (result.values)
      return result;
    Operation *maker = matrix.source.getDefiningOp();
    MarkingBuilder builder(
        maker ? maker : Value(matrix.source).getParentBlock()->findAncestorOpInBlock(*reader),
        "fp8");
    if (maker)
      builder.setInsertionPointAfter(maker);
    Build b(builder, (maker ? maker : reader)->getLoc());
    auto inBf16 = [&](Value x) {
      return b.convert(b.convert(x, builder.getBF16Type()), builder.getF32Type());
    };
    Type element =
        isGradient ? Type(builder.getType<Float8E5M2Type>()) : builder.getType<Float8E4M3FNType>();

    Value x = b.reshape(matrix.source, {sizeOf(matrix.source) / matrix.columns, matrix.columns});
    // The tensor waits in memory until its maximum is known.
    if (!viewsParameter(x))
      x = inBf16(x);
    Value most = b.reduce(Reduction::Max, b.op<AbsOp>(x), {0, 1});
    most = b.op<MaxOp>(most, b.like(most, LeastMaximum));
    // Products of two bf16 numbers are exact in f32, so every target breaks the same ties.
    Value scale = inBf16(b.div(b.like(most, fp8FormatOf(element)->largest), most));
    result.inverse = b.div(b.like(scale, 1), scale);
    result.values = b.convert(b.mul(x, b.spread(scale, shapeOf(x))), element);
    return result;
  }

  static Value transposeOf(Quantized &own) {
    if (!own.transposed) {
      MarkingBuilder builder(own.values.getDefiningOp());
      builder.setInsertionPointAfterValue(own.values);
      Build b(builder, own.values.getLoc());
      own.transposed = b.convert(b.flip(b.convert(own.values, builder.getF32Type())),
                                 typeOf(own.values).getElementType());
    }
    return own.transposed;
  }

  bool transposes;
  llvm::DenseMap<std::tuple<Value, int64_t, unsigned>, Quantized> known;
};

struct QuantizeFp8 : impl::QuantizeFp8Base<QuantizeFp8> {
  using Base::Base;

  void runOnOperation() override {
    // The rule only names remarks. Leaving it out would change what the model computes.
    Rules rules({}, remarks);
    for (auto entry : getOperation().getOps<func::FuncOp>()) {
      if (!entry.isPublic())
        continue;
      Quantizer quantizer(transposes);
      for (const Product &product : LayerFinder(rules).run(entry))
        quantizer.rewrite(product);
      eraseUnused(entry.front());
    }
  }
};

} // namespace
} // namespace nc
