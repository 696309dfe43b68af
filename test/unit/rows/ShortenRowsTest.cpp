// A shortened model gives the loss and the gradients of the whole one on padded rows.
#include "dialect/interpreter/Interpreter.h"
#include "dialect/ir/Verify.h"
#include "models/Family.h"
#include "passes/Passes.h"
#include "passes/graph/GraphPipeline.h"
#include "runtime/Restore.h"

#include <gmock/gmock.h>

#include <random>

using namespace mlir;
using llvm::cantFail;

namespace nc {
namespace {

std::vector<Elements> gradients(const Config &config, int64_t counted, bool shortened) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  OwningOpRef<ModuleOp> module = cantFail(traceModel(context, config, {"grad"}));
  PassManager manager(&context);
  manager.addPass(createInlinePass());
  if (shortened)
    manager.addPass(createShortenRows({.length = counted}));
  addReferencePipeline(manager);
  EXPECT_TRUE(succeeded(manager.run(*module)));

  auto entry = module->lookupSymbol<func::FuncOp>("grad");
  std::mt19937 random(1);
  std::vector<Elements> arguments;
  for (BlockArgument argument : entry.getArguments()) {
    Elements &values = arguments.emplace_back(product(shapeOf(argument)));
    std::string name = argumentName(entry, argument.getArgNumber());
    bool isRow = name == "tokens" || name == "targets";
    if (isRow && shortened)
      EXPECT_EQ(shapeOf(argument)[1], counted);
    for (auto [i, value] : llvm::enumerate(values)) {
      if (name == "weights")
        value = 1 + static_cast<double>(static_cast<int64_t>(i) % shapeOf(argument)[1]);
      else if (!isRow)
        value = std::normal_distribution(0.0, 0.3)(random);
      else if (static_cast<int64_t>(i) % shapeOf(argument)[1] < counted)
        value = static_cast<double>(random() % 11);
      else
        value = name == "tokens" ? 0 : -1;
    }
  }
  return interpret(entry, arguments);
}

void expectSameAsPadded(StringRef preset, ArrayRef<StringRef> settings, ArrayRef<int64_t> lengths) {
  Config config = cantFail(Config::fromPreset(preset));
  cantFail(config.set("vocab_size=11"));
  for (StringRef setting : settings)
    cantFail(config.set(setting));
  for (int64_t length : lengths) {
    for (auto [got, wanted] :
         llvm::zip_equal(gradients(config, length, true), gradients(config, length, false)))
      ASSERT_THAT(got, testing::Pointwise(testing::DoubleNear(1e-9), wanted)) << length;
  }
}

// The context equals the width or the batch, so that no axis can be told by its size.
TEST(ShortenRows, KeepsWindowsAndLeadingTokens) {
  expectSameAsPadded("nano",
                     {"d_model=8", "n_heads=2", "n_kv_heads=1", "n_layers=2", "max_seq_len=8",
                      "batch_size=8", "sliding_window_size=3"},
                     {1, 2, 4, 7});
}

TEST(ShortenRows, KeepsTheWholeTableOfLearnedPositions) {
  expectSameAsPadded("gpt2-tiny",
                     {"n_embd=8", "n_head=2", "n_layer=1", "n_positions=8", "batch_size=1"},
                     {1, 3, 7});
}

// The short window is 257 keys here, and would be 129 in a model that was traced at 140.
TEST(ShortenRows, KeepsTheWindowOfTheWholeContext) {
  expectSameAsPadded("d2", {"n_embd=24", "sequence_len=520", "batch_size=1"}, {140});
}

// `restore` must know this without the families.
TEST(TrainingKeys, AreAllButThoseThatShapeTheForwardPass) {
  for (const trace::Family *family : trace::families()) {
    for (const trace::Key &key : family->keys) {
      bool picksOptimizer = key.name == "optimizer" || key.name.starts_with("muon_");
      EXPECT_EQ(isTrainingKey(key.name), key.keyClass != KeyClass::Architecture || picksOptimizer)
          << key.name.str();
    }
  }
}

} // namespace
} // namespace nc
