#include "dialect/ir/Verify.h"
#include "test/unit/dialect/Parse.h"

#include "llvm/ADT/StringExtras.h"

using testing::HasSubstr;

namespace nc {
namespace {

class VerifyModelTest : public ParsingTest {
protected:
  std::string refusal(const std::string &text) {
    errors.clear();
    EXPECT_EQ(mlir::succeeded(verifyModel(*parse(text))), errors.empty());
    return errors;
  }

  /// Each function calls the one before it `calls` times.
  static std::vector<std::string> chain(int depth, int calls) {
    std::vector<std::string> functions{"func.func @f0() { return }\n"};
    for (int i = 1; i <= depth; ++i) {
      std::string text = "func.func @f" + std::to_string(i) + "() {\n";
      for (int call = 0; call < calls; ++call)
        text += "call @f" + std::to_string(i - 1) + "() : () -> ()\n";
      functions.push_back(text + "return }\n");
    }
    return functions;
  }
};

TEST_F(VerifyModelTest, RefusesWhatPassesCannotRead) {
  EXPECT_THAT(refusal("module { module {} }"), HasSubstr("only functions"));
  EXPECT_THAT(refusal("func.func private @f()"), HasSubstr("one block, but has 0"));
  EXPECT_THAT(refusal("func.func @f() { return ^next: return }"), HasSubstr("but has 2"));
  EXPECT_THAT(refusal("func.func @f() { %0 = constant @f : () -> () return }"),
              HasSubstr("but got func.constant"));
  EXPECT_THAT(refusal("func.func private @k() attributes {nc.kernel} { return }"
                      "func.func @f() { call @k() : () -> () return }"),
              HasSubstr("only nc.launch"));
}

TEST_F(VerifyModelTest, RefusesOtherTypesEvenWhenUnused) {
  for (std::string type : {"f32", "tensor<2xf64>", "tensor<2xbf16>", "tensor<*xf32>",
                           "tensor<?xf32>", "tensor<0xf32>", "tensor<2xui32>"})
    EXPECT_THAT(refusal("func.func @f(%x: " + type + ") { return }"), HasSubstr(type));
}

TEST_F(VerifyModelTest, RefusesRecursion) {
  EXPECT_THAT(refusal(R"(
    func.func @f(%x: tensor<f32>) -> tensor<f32> {
      %0:2 = nc.grad @f(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
      return %0#1 : tensor<f32>
    })"),
              HasSubstr("may not recurse"));
}

TEST_F(VerifyModelTest, BoundsCallsInEitherOrder) {
  EXPECT_EQ(refusal(llvm::join(chain(MaxCallDepth, 1), "")), "");
  EXPECT_EQ(refusal(llvm::join(llvm::reverse(chain(MaxCallDepth, 1)), "")), "");
  std::vector<std::string> deep = chain(MaxCallDepth + 1, 1);
  EXPECT_THAT(refusal(llvm::join(deep, "")), HasSubstr("at most 64 deep"));
  EXPECT_THAT(refusal(llvm::join(llvm::reverse(deep), "")), HasSubstr("at most 64 deep"));
  EXPECT_THAT(refusal(llvm::join(chain(60, 2), "")), HasSubstr("once its calls are inlined"));
}

} // namespace
} // namespace nc
