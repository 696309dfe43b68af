#include "frontend/Tracer.h"
#include "dialect/interpreter/Interpreter.h"

#include <gmock/gmock.h>

using namespace mlir;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

namespace nc::trace {
namespace {

class Tracer : public testing::Test {
protected:
  /// Traces an entry without arguments, and gives the error, if any.
  std::string trace(function_ref<Tensor()> body) {
    auto traced = traceModule(
        context, [&] { entry("main", [&](Entry &main) { main.result("out", body()); }); });
    return toString(std::move(traced).moveInto(module));
  }

  Elements evaluate(function_ref<Tensor()> body) {
    EXPECT_EQ(trace(body), "");
    return module ? interpret(module->lookupSymbol<func::FuncOp>("main"), {})[0] : Elements();
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

Tensor count(Sizes shape) { return reshape(iota({product(shape)}, 0, Element::F32), shape); }
Tensor scaled(Tensor x, double factor) { return x * factor; }
Tensor weighted(const Scope &weights, Tensor x) { return sumAll(weights["w"] * x); }

TEST_F(Tracer, BroadcastsAsNumPyDoes) {
  EXPECT_THAT(evaluate([] { return 10 * count({2, 1}) + count({3}); }),
              ElementsAre(0, 1, 2, 10, 11, 12));
  EXPECT_THAT(evaluate([] { return select(count({2, 1}) > 0, count({2}), -1); }),
              ElementsAre(-1, -1, 0, 1));
}

TEST_F(Tracer, NumbersTakeTheTypeOfTheTensor) {
  EXPECT_THAT(evaluate([] { return iota({4}, 0) / 2; }), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(trace([] { return iota({4}, 0) * 0.5; }), HasSubstr("no 32-bit integer"));
}

TEST_F(Tracer, NegativeAxesCountFromTheEnd) {
  EXPECT_THAT(evaluate([] { return sum(slice(count({2, 3}), -1, 1, 2), -2); }), ElementsAre(5, 7));
}

TEST_F(Tracer, OperatorsKnowTheirCaller) {
  ASSERT_EQ(trace([] { return count({3}) - 1; }), "");
  unsigned line = __LINE__ - 1;
  auto subtractions = module->lookupSymbol<func::FuncOp>("main").getOps<SubOp>();
  auto place = cast<FileLineColLoc>((*subtractions.begin()).getLoc());
  EXPECT_EQ(place.getFilename().str(), "test/unit/frontend/TracerTest.cpp");
  EXPECT_EQ(place.getLine(), line);
}

TEST_F(Tracer, TracesACallOncePerTypesAndSettings) {
  auto body = [] {
    Tensor twice = call("scaled", scaled, call("scaled", scaled, count({2}), 2), 2);
    return call("scaled", scaled, twice, 3) + call("scaled", scaled, full({}, 1), 2);
  };
  EXPECT_THAT(evaluate(body), ElementsAre(2, 14));
  std::vector<std::string> names;
  for (auto function : module->getOps<func::FuncOp>())
    names.push_back(function.getName().str());
  EXPECT_THAT(names, ElementsAre("scaled", "scaled.1", "scaled.2", "main"));
}

TEST_F(Tracer, DifferentiatesByTheTensorsOfAScope) {
  auto body = [] {
    Scope weights;
    weights.add("w", count({3}));
    return differentiate("weighted", weighted, weights, count({2, 3})).second["w"];
  };
  ASSERT_EQ(trace(body), "");
  GradOp grad = *module->lookupSymbol<func::FuncOp>("main").getOps<GradOp>().begin();
  EXPECT_THAT(grad.getWrt().vec(), ElementsAre(0));
  EXPECT_FALSE(grad.getResult(1).use_empty());
}

TEST_F(Tracer, MistakesNameTheirLine) {
  auto names = [](const char *cause) {
    return AllOf(StartsWith("test/unit/frontend/TracerTest.cpp:"), HasSubstr(cause));
  };
  EXPECT_THAT(trace([] { return count({2}) + count({3}); }), names("[2] and [3] do not broadcast"));
  EXPECT_THAT(trace([] { return count({2}) + iota({2}, 0); }), names("hold f32 and i32"));
  EXPECT_THAT(trace([] { return sum(count({2}), 1); }), names("has no axis 1"));
  EXPECT_THAT(trace([] { return reshape(count({6}), {4, -1}); }), names("cannot reshape"));
  EXPECT_THAT(trace([] { return transpose(count({2, 3}), {0, 0}); }), names("no order"));
  EXPECT_THAT(trace([] { return matmul(count({2, 3}), count({2, 3})); }), names("cannot multiply"));
  EXPECT_THAT(trace([] { return full({1 << 30, 1 << 30, 1 << 30}, 0); }), names("too large"));
  EXPECT_THAT(trace([] { return Scope()["w"]; }), names("no tensor named 'w'"));
  EXPECT_THAT(trace([] { return exp(iota({2}, 0)); }), names("nc.exp"));
}

} // namespace
} // namespace nc::trace
