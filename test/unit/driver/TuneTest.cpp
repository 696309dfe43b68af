#include "dialect/Attributes.h"
#include "driver/tune/Agreement.h"
#include "driver/tune/Climb.h"

#include "mlir/AsmParser/AsmParser.h"

#include <gmock/gmock.h>

#include <cmath>

namespace nc {
namespace {

using testing::ElementsAre;

struct ClimbTest : testing::Test {
  ClimbTest() { context.loadDialect<NcDialect, mlir::func::FuncDialect>(); }

  Climb startingFrom(llvm::StringRef schedule) {
    mlir::Builder builder(&context);
    kernel =
        mlir::func::FuncOp::create(builder.getUnknownLoc(), "k", builder.getFunctionType({}, {}));
    (*kernel)->setDiscardableAttr(attr::Schedule, parse(schedule));
    return Climb({*kernel}, [](mlir::func::FuncOp, Choices &choices) {
      choices.kind("tiled");
      int64_t rows = choices.number("rows", Domain::oneOf({1, 2, 4}), [] { return 2; });
      int64_t stages = choices.number("stages", Domain::oneOf({1, 2, 3}), [] { return 1; });
      choices.require(rows * stages <= 8, "the stages must fit");
    });
  }

  ScheduleAttr parse(llvm::StringRef settings) {
    return llvm::cast<ScheduleAttr>(
        mlir::parseAttribute(("#nc.schedule<tiled, " + settings + ">").str(), &context));
  }

  /// Each as its rows and then its stages.
  static std::vector<int64_t> takeAll(Climb &climb) {
    std::vector<int64_t> taken;
    while (climb.candidatesLeft()) {
      int64_t digits = 0;
      for (mlir::NamedAttribute setting : climb.takeCandidate().getSettings())
        digits = 10 * digits + llvm::cast<mlir::IntegerAttr>(setting.getValue()).getInt();
      taken.push_back(digits);
    }
    return taken;
  }

  mlir::MLIRContext context;
  mlir::OwningOpRef<mlir::func::FuncOp> kernel;
};

TEST_F(ClimbTest, ChangesOneSettingAtATime) {
  Climb climb = startingFrom("rows = 2, stages = 1");
  EXPECT_THAT(takeAll(climb), ElementsAre(11, 41, 22, 23));
}

TEST_F(ClimbTest, KeepsItsGainsAndTriesWhatHelpedFirst) {
  Climb climb = startingFrom("rows = 2, stages = 1");
  takeAll(climb);
  climb.record(parse("rows = 1, stages = 1"), 1.5);
  climb.record(parse("rows = 4, stages = 1"), 0.9);
  climb.moveTo(parse("rows = 2, stages = 2"));
  EXPECT_THAT(takeAll(climb), ElementsAre(42, 12));
}

TEST_F(ClimbTest, OffersTheCostModelsChoiceAndNothingInvalid) {
  Climb climb = startingFrom("rows = 4, stages = 2");
  EXPECT_THAT(takeAll(climb), ElementsAre(21, 22, 12, 41));
}

TEST(WinsReliably, TakesASteadyGainButNoLuck) {
  EXPECT_TRUE(winsReliably({0.9, 0.95, 0.93, 0.9, 0.96}));
  EXPECT_TRUE(winsReliably({0.9, 0.9, 0.9, 0.9, 3.0, 0.9, 0.9, 0.9, 0.9}));
  EXPECT_FALSE(winsReliably({0.5, 1.1, 0.6, 1.2, 0.7}));
  EXPECT_FALSE(winsReliably({0.5, 0.5, 0.5}));
  EXPECT_FALSE(winsReliably({0.995, 0.995, 0.995, 0.995, 0.995, 0.995}));
}

/// Takes a small step from large parameters. The entry's name says how it errs.
struct SmallStep : Executor {
  static constexpr int64_t Size = 1000;

  void run(const Entry &entry, std::span<void *const> ports) override {
    auto *weights = static_cast<float *>(ports[0]);
    for (int64_t i = 0; i < Size; ++i) {
      double step = 1e-2 * std::sin(weights[i]);
      if (entry.name == "rounds")
        step *= 1 + 0x1p-22;
      if (entry.name == "skips_last" && i == Size - 1)
        step = 0;
      if (entry.name == "nan" && i == 0)
        step = NAN;
      weights[i] -= static_cast<float>(step);
    }
  }
};

TEST(Agreement, AllowsRoundingButNotOneWrongElement) {
  Artifact artifact;
  TensorInfo weights{.name = "w", .shape = {SmallStep::Size}, .role = Role::Parameter};
  TensorInfo updated = weights;
  updated.replaces = 0;
  for (const char *name : {"right", "rounds", "skips_last", "nan"})
    artifact.entries.push_back({name, {weights}, {updated}});
  const std::vector<Entry> &entries = artifact.entries;
  Session session(artifact, std::make_unique<SmallStep>());
  session.fill(entries[0], 0, 1.5);

  Agreement agreement(session, entries[0], 0x1p-20);
  EXPECT_EQ(agreement.undefinedResult(), std::nullopt);
  EXPECT_EQ(agreement.findWrongResult(session, entries[0]), std::nullopt);
  EXPECT_EQ(agreement.findWrongResult(session, entries[1]), std::nullopt);
  EXPECT_EQ(agreement.findWrongResult(session, entries[2]), "w");
  EXPECT_EQ(agreement.findWrongResult(session, entries[3]), "w");
  EXPECT_EQ(Agreement(session, entries[3], 0x1p-20).undefinedResult(), "w");
}

} // namespace
} // namespace nc
