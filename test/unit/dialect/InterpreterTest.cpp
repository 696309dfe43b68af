// Everything else is checked against the interpreter, so it is checked against known numbers.
#include "dialect/interpreter/Interpreter.h"
#include "test/unit/dialect/Parse.h"

#include <cmath>

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsNan;

namespace nc {
namespace {

using Results = std::vector<Elements>;

MATCHER_P(IsNear, expected, "") {
  return ExplainMatchResult(testing::Pointwise(DoubleNear(1e-6), expected), arg, result_listener);
}

class InterpreterTest : public ParsingTest {
protected:
  /// Runs the last function of the module.
  Results run(const std::string &text, Results arguments, const InterpreterOptions &options = {}) {
    auto module = parse("!s = tensor<f32> !i = tensor<i32>\n" + text);
    return interpret(llvm::cast<mlir::func::FuncOp>(module->getBody()->back()),
                     std::move(arguments), options);
  }

  /// Attention over five positions with q = k = 0 and v[j] = j: the mean of the visible positions.
  Results meanPosition(const std::string &settings) {
    return run(R"(
      !t = tensor<1x5x1x1xf32> !lse = tensor<1x1x5xf32>
      func.func @f(%q: !t, %v: !t) -> (!t, !lse) {
        %0:2 = nc.attention %q, %q, %v )" +
                   settings + R"( : (!t, !t, !t) -> (!t, !lse) score {
        ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
          nc.yield %dot : !s
        }
        return %0#0, %0#1 : !t, !lse
      })",
               {Elements(5), {0, 1, 2, 3, 4}});
  }
};

TEST_F(InterpreterTest, IntegersWrapAndSaturate) {
  Results results =
      run(R"(
    !n = tensor<4xi32>
    func.func @f(%a: !n, %b: !n, %x: tensor<4xf32>) -> (!n, !n, !n, !n) {
      %0 = nc.div %a, %b : !n
      %1 = nc.mul %a, %a : !n
      %2 = nc.abs %a : !n
      %3 = nc.convert %x : tensor<4xf32> -> !n
      return %0, %1, %2, %3 : !n, !n, !n, !n
    })",
          {{-7, 5, INT32_MIN, INT32_MAX}, {2, 0, -1, 1}, {-1.9, NAN, 1e20, -INFINITY}});
  EXPECT_EQ(results, (Results{{-3, 0, INT32_MIN, INT32_MAX},
                              {49, 25, 0, 1},
                              {7, 5, INT32_MIN, INT32_MAX},
                              {-1, 0, INT32_MAX, INT32_MIN}}));
}

TEST_F(InterpreterTest, NanAndTies) {
  Results results = run(R"(
    !v = tensor<3xf32>
    func.func @f(%a: !v, %b: !v) -> (!v, !v, !s) {
      %0 = nc.max %a, %b : !v
      %1 = nc.round %b : !v
      %2 = nc.reduce max %a axes [0] : !v -> !s
      return %0, %1, %2 : !v, !v, !s
    })",
                        {{NAN, 1, 1}, {2.5, NAN, 3.5}});
  EXPECT_THAT(results, ElementsAre(ElementsAre(IsNan(), IsNan(), 3.5), ElementsAre(2, IsNan(), 4),
                                   ElementsAre(IsNan())));
}

TEST_F(InterpreterTest, OffsetsAndIdsAreClamped) {
  Results results = run(R"(
    !m = tensor<3x2xf32> !rows = tensor<2x2xf32> !ids = tensor<2xi32>
    func.func @f(%x: !m, %at: !i, %ids: !ids) -> (!rows, !m, !rows, !m) {
      %0 = nc.dynamic_slice %x axis 0 from %at : !m, !i -> !rows
      %1 = nc.gather %x, %ids : !m, !ids -> !rows
      %2 = nc.update %x, %1 axis 0 from %at : !m, !rows, !i
      %3 = nc.scatter_add %x, %ids, %0 : !m, !ids, !rows
      return %0, %2, %1, %3 : !rows, !m, !rows, !m
    })",
                        {{1, 2, 3, 4, 5, 6}, {7}, {9, -1}});
  EXPECT_EQ(results,
            (Results{{3, 4, 5, 6}, {1, 2, 5, 6, 1, 2}, {5, 6, 1, 2}, {6, 8, 3, 4, 8, 10}}));
}

TEST_F(InterpreterTest, Bf16RoundsTiesToEven) {
  std::string text = R"(
    !a = tensor<2x1xf32> !b = tensor<1x1xf32>
    func.func @f(%a: !a, %b: !b) -> !a {
      %0 = nc.matmul %a, %b reads bf16 : !a, !b -> !a
      return %0 : !a
    })";
  EXPECT_EQ(run(text, {{257, 259}, {1}}), (Results{{256, 260}}));
  EXPECT_EQ(run(text, {{257, 259}, {1}}, {.roundsBf16 = false}), (Results{{257, 259}}));
}

TEST_F(InterpreterTest, LoopsLaunchesAndPanels) {
  Results results = run(R"(
    !m = tensor<3x3xf32> !row = tensor<1x3xf32> !panels = tensor<2x2x2x2xbf16>
    func.func private @pack(%x: !m) -> !panels attributes {nc.kernel} {
      %0 = nc.pack %x reads bf16 : !m -> !panels
      return %0 : !panels
    }
    func.func @f(%x: !m) -> (!panels, !row, !m, tensor<2x3xf32>) {
      %panels = nc.launch @pack(%x) : (!m) -> !panels
      %y = nc.unpack %panels : !panels -> !m
      %first = nc.slice %y axis 0 from 0 : !m -> !row
      %0:2 = nc.loop(%y) trips 3 teams 2 sums 1 : (!m) -> (!row, !m) {
      ^bb0(%row: !row, %total: !row):
        %sum = nc.add %total, %row : !row
        %step = nc.sub %row, %first : !row
        nc.yield %sum, %step : !row, !row
      }
      %1 = nc.partial_sum %x block 2 : !m -> tensor<2x3xf32>
      return %panels, %0#0, %0#1, %1 : !panels, !row, !m, tensor<2x3xf32>
    })",
                        {{1, 2, 3, 4, 5, 6, 7, 8, 9}});
  EXPECT_EQ(results, (Results{{1, 4, 2, 5, 7, 0, 8, 0, 3, 6, 0, 0, 9, 0, 0, 0},
                              {12, 15, 18},
                              {0, 0, 0, 3, 3, 3, 6, 6, 6},
                              {5, 7, 9, 7, 8, 9}}));
}

TEST_F(InterpreterTest, RowOps) {
  Results results = run(R"(
    !x = tensor<1x1x1x2xf32> !t = tensor<1x1xf32>
    func.func @f(%x: !x, %cos: !t, %sin: !t) -> (!x, !x, !x, !x, !x, !x) {
      %0 = nc.rms_norm %x eps 3.5 : !x
      %1 = nc.l2_norm %x eps 5.0 : !x
      %2 = nc.softcap %x cap 2.0 : !x
      %3 = nc.softmax %x : !x
      %4 = nc.shift %x axis 3 : !x
      %5 = nc.rope %x, %cos, %sin : !x, !t
      return %0, %1, %2, %3, %4, %5 : !x, !x, !x, !x, !x, !x
    })",
                        {{3, 4}, {10}, {1}});
  EXPECT_THAT(results, ElementsAre(IsNear(Elements{0.75, 1}), IsNear(Elements{0.3, 0.4}),
                                   IsNear(Elements{1.810297, 1.928055}),
                                   IsNear(Elements{0.268941, 0.731059}), ElementsAre(0, 3),
                                   ElementsAre(26, 43)));
}

TEST_F(InterpreterTest, AttentionMasks) {
  EXPECT_THAT(meanPosition("")[0], IsNear(Elements(5, 2)));
  EXPECT_THAT(meanPosition("causal window 2")[0], IsNear(Elements{0, 0.5, 1.5, 2.5, 3.5}));
  EXPECT_THAT(meanPosition("causal window 2 leading 1")[0],
              IsNear(Elements{0, 0.5, 1, 5.0 / 3, 7.0 / 3}));
  // The first two queries see no key.
  EXPECT_THAT(meanPosition("causal offset -2"),
              ElementsAre(IsNear(Elements{0, 0, 0, 0.5, 1}),
                          IsNear(Elements{0, 0, 0, std::log(2), std::log(3)})));
}

TEST_F(InterpreterTest, GroupedHeads) {
  Results results = run(R"(
    !q = tensor<1x1x6x1xf32> !k = tensor<1x1x2x1xf32> !lse = tensor<1x6x1xf32>
    func.func @f(%q: !q, %k: !k) -> (!q, !lse) {
      %0:2 = nc.attention %q, %k, %k : (!q, !k, !k) -> (!q, !lse) score {
      ^bb0(%dot: !s, %head: !i, %p: !i, %j: !i):
        %bias = nc.convert %head : !i -> !s
        %score = nc.add %dot, %bias : !s
        nc.yield %score : !s
      }
      return %0#0, %0#1 : !q, !lse
    })",
                        {Elements(6, 1), {10, 20}});
  EXPECT_EQ(results, (Results{{10, 10, 10, 20, 20, 20}, {10, 11, 12, 23, 24, 25}}));
}

TEST_F(InterpreterTest, LossIgnoresPaddingAndNegativeTargets) {
  Results results = run(R"(
    !x = tensor<2x1xf32> !w = tensor<1x3xf32> !t = tensor<2xi32> !l = tensor<2xf32>
    func.func @f(%x: !x, %w: !w, %t: !t, %d: !l) -> (!l, !x, !w) {
      %0:3 = nc.linear_cross_entropy_grad %x, %w, %t, %d classes 2
          : (!x, !w, !t, !l) -> (!l, !x, !w) logit {
      ^bb0(%z: !s):
        %one = nc.constant dense<1.0> : !s
        nc.yield %z, %one : !s, !s
      }
      return %0#0, %0#1, %0#2 : !l, !x, !w
    })",
                        {{1, 5}, {0, std::log(3), 9}, {0, -1}, {2, 2}});
  EXPECT_THAT(results,
              ElementsAre(IsNear(Elements{std::log(4), 0}), IsNear(Elements{1.5 * std::log(3), 0}),
                          IsNear(Elements{-1.5, 1.5, 0})));
}

} // namespace
} // namespace nc
