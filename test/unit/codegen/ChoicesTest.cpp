#include "codegen/Choices.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gmock/gmock.h>

namespace nc {
namespace {

struct ChoicesTest : testing::Test {
  ChoicesTest() { context.loadDialect<NcDialect>(); }

  /// The second setting's default follows from the first.
  Choices decide(llvm::StringRef text) {
    Choices choices(&context, text.empty()
                                  ? nullptr
                                  : llvm::cast<ScheduleAttr>(mlir::parseAttribute(text, &context)));
    choices.kind("tiled");
    int64_t rows = choices.number("rows", Domain::multiples(16, 100), [] { return 32; });
    choices.flag("copies", rows > 16, [&] { return rows > 32; });
    return choices;
  }

  mlir::MLIRContext context;
};

TEST_F(ChoicesTest, PicksWhatIsNotGiven) {
  EXPECT_EQ(mlir::debugString(decide("").schedule()),
            "#nc.schedule<tiled, rows = 32, copies = false>");
  EXPECT_EQ(mlir::debugString(decide("#nc.schedule<tiled, rows = 64>").schedule()),
            "#nc.schedule<tiled, rows = 64, copies = true>");
}

TEST_F(ChoicesTest, GivesTheRuleThatIsBroken) {
  EXPECT_EQ(decide("#nc.schedule<tiled, copies = true>").brokenRule(), "");
  EXPECT_EQ(decide("#nc.schedule<tiled, rows = 20>").brokenRule(),
            "rows must be a multiple of 16 from 16 to 96, but is 20");
  EXPECT_EQ(decide("#nc.schedule<tiled, rows = 16, copies = true>").brokenRule(),
            "copies must be false, but is true");
  EXPECT_EQ(decide("#nc.schedule<flat>").brokenRule(), "kind must be tiled, but is flat");
  EXPECT_EQ(decide("#nc.schedule<tiled, row = 16>").brokenRule(),
            "tiled has no setting row; it has rows, copies");
}

TEST_F(ChoicesTest, NeighboursChangeOneDecision) {
  std::vector<std::string> texts;
  for (ScheduleAttr other : decide("").neighbours())
    texts.push_back(mlir::debugString(other));
  EXPECT_THAT(texts, testing::ElementsAre("#nc.schedule<tiled, rows = 16>",
                                          "#nc.schedule<tiled, rows = 48>",
                                          "#nc.schedule<tiled, rows = 64>",
                                          "#nc.schedule<tiled, rows = 32, copies = true>"));
}

} // namespace
} // namespace nc
