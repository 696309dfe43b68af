// What ops state about themselves is complete, and agrees with the interpreter.
#include "dialect/interpreter/Interpreter.h"
#include "test/unit/dialect/Parse.h"

#include <numeric>

using namespace mlir;

namespace nc {
namespace {

class TraitsTest : public ParsingTest {
protected:
  /// The op in a function that takes its operands and returns its result.
  Operation *parseOp(const std::string &arguments, const std::string &op) {
    std::string result = op.substr(op.rfind("tensor<"));
    module = parse("func.func @f(" + arguments + ") -> " + result + " {\n%y = " + op +
                   "\nreturn %y : " + result + "\n}");
    return &cast<func::FuncOp>(module->getBody()->front()).front().front();
  }

  /// For each cut, its operands' axes and then its results'.
  static std::vector<Shape> cutsOf(Operation *op, int64_t length) {
    std::vector<Shape> cuts;
    cast<AxisFlowInterface>(op).forEachCut(
        length, [&](const AxisMap &map) { cuts.emplace_back(map.operands).append(map.results); });
    return cuts;
  }

  OwningOpRef<ModuleOp> module;
};

TEST_F(TraitsTest, EveryOpStatesItsCostAndAxisFlowAndNoContradiction) {
  auto ops = context.getRegisteredOperationsByDialect("nc");
  ASSERT_GT(ops.size(), 60U);
  for (RegisteredOperationName op : ops) {
    SCOPED_TRACE(op.getStringRef().str());
    EXPECT_TRUE(op.hasInterface<CostInterface>());
    EXPECT_TRUE(op.hasInterface<AxisFlowInterface>());
    bool view = op.hasInterface<ViewInterface>(), injective = op.hasTrait<Injective>();
    EXPECT_TRUE(!op.hasTrait<Permutation>() || (view && injective));
    EXPECT_TRUE(!(view || injective) || op.hasTrait<MovesElements>());
    EXPECT_TRUE(!op.hasTrait<InPlace>() || op.hasTrait<Anchor>());
    EXPECT_LE(op.hasTrait<Pointwise>() + op.hasTrait<MovesElements>() + op.hasTrait<Anchor>(), 1);
  }
}

TEST_F(TraitsTest, AViewsStridesFindTheElementsThatTheInterpreterGives) {
  std::set<StringRef> tested;
  for (std::string text : {"nc.reshape %x : !x -> tensor<4x6xf32>",
                           "nc.transpose %x order [3, 0, 1, 2] : !x -> tensor<4x2x1x3xf32>",
                           "nc.broadcast %x axes [0, 2, 3, 4] : !x -> tensor<2x5x2x3x4xf32>",
                           "nc.slice %x axis 2 from 1 : !x -> tensor<2x1x2x4xf32>"}) {
    Operation *op =
        parseOp("%x: tensor<2x1x3x4xf32>", text.replace(text.find("!x"), 2, "tensor<2x1x3x4xf32>"));
    tested.insert(op->getName().getStringRef());
    Elements positions(24), expected;
    std::iota(positions.begin(), positions.end(), 0);
    auto [strides, offset] = cast<ViewInterface>(op).getStridedView();
    ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
    for (int64_t index = 0; index < product(shape); ++index) {
      int64_t position = offset;
      for (auto [size, own, stride] : llvm::zip(shape, stridesOf(shape), strides))
        position += index / own % size * stride;
      expected.push_back(static_cast<double>(position));
    }
    EXPECT_EQ(interpret(*op->getBlock(), {positions}).front(), expected) << text;
  }
  for (RegisteredOperationName op : context.getRegisteredOperationsByDialect("nc"))
    EXPECT_EQ(op.hasInterface<ViewInterface>(), tested.contains(op.getStringRef()));
}

TEST_F(TraitsTest, AMatmulIsCutByRowsColumnsOrDepth) {
  Operation *op = parseOp("%a: tensor<2x3xf32>, %b: tensor<3x5xf32>",
                          "nc.matmul %a, %b : tensor<2x3xf32>, tensor<3x5xf32> -> tensor<2x5xf32>");
  EXPECT_EQ(cutsOf(op, 1), (std::vector<Shape>{{0, NoAxis, 0}, {NoAxis, 1, 1}, {1, 0, NoAxis}}));
  EXPECT_EQ(flopsOf(op), 2 * 2 * 3 * 5);
}

TEST_F(TraitsTest, EveryPartOfADynamicSliceReadsItsStart) {
  Operation *op = parseOp(
      "%x: tensor<2x8xf32>, %i: tensor<i32>",
      "nc.dynamic_slice %x axis 1 from %i : tensor<2x8xf32>, tensor<i32> -> tensor<2x3xf32>");
  EXPECT_EQ(cutsOf(op, 2), (std::vector<Shape>{{0, NoAxis, 0}}));
}

} // namespace
} // namespace nc
