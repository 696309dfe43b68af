#include "driver/rules/Plugins.h"

#include "dialect/ir/Verify.h"
#include "driver/Messages.h"
#include "runtime/support/Files.h"

#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <dlfcn.h>

using namespace mlir;

namespace nc {
namespace {

StringRef nameOf(StringRef pass) { return pass.split('{').first.trim(); }

const PassRegistryEntry *lookUp(StringRef name) {
  if (const PassRegistryEntry *pipeline = PassPipelineInfo::lookup(name))
    return pipeline;
  return PassInfo::lookup(name);
}

/// Fails for options that the pass lacks, which MLIR prints.
LogicalResult addPass(PassManager &manager, StringRef pass) {
  manager.setNesting(OpPassManager::Nesting::Implicit);
  StringRef options = pass.split('{').second.rtrim();
  options.consume_back("}");
  return lookUp(nameOf(pass))->addToPipeline(manager, options, [](const Twine &) {
    return failure();
  });
}

SmallVector<std::pair<StringAttr, FunctionType>> entriesOf(ModuleOp module) {
  SmallVector<std::pair<StringAttr, FunctionType>> entries;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isPublic())
      entries.emplace_back(function.getSymNameAttr(), function.getFunctionType());
  return entries;
}

/// Gives a pass over functions, or a whole pipeline, one name and one dump like any other pass.
class PluginPass : public PassWrapper<PluginPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PluginPass)

  explicit PluginPass(std::string text) : text(std::move(text)) {}

  StringRef getArgument() const override { return nameOf(text); }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto entries = entriesOf(module);
    PassManager inner(&getContext(), ModuleOp::getOperationName());
    if (failed(addPass(inner, text)) || failed(inner.run(module)) || failed(verifyModel(module)))
      return fail("failed, or left an invalid model");
    if (entriesOf(module) != entries)
      fail("changed the names or types of the entries");
  }

private:
  void fail(StringRef what) {
    emitError(UnknownLoc::get(&getContext())) << "the pass " << getArgument() << " " << what;
    signalPassFailure();
  }

  std::string text;
};

} // namespace

std::string loadPassPlugin(const std::string &path) {
  // The loader would look for a bare name among the system's libraries.
  std::string file = std::filesystem::absolute(path);
  // MLIR binds lazily, and a missing symbol would then end the program in the middle of a pass.
  if (!dlopen(file.c_str(), RTLD_NOW)) {
    std::string reason = dlerror();
    throw Error(
        "cannot load the plugin " + reason +
        (StringRef(reason).contains("undefined symbol") ? "; link it with ncc::dialect" : ""));
  }
  PassPlugin plugin = orThrow(PassPlugin::load(file), path + " is no pass plugin: ");
  plugin.registerPassRegistryCallbacks();
  return plugin.getPluginName().str();
}

PluginPasses::PluginPasses(ArrayRef<std::string> files, ArrayRef<std::string> given)
    : passes(given) {
  if (files.empty() && !given.empty())
    throw UsageError("--plugin-pass needs --load-pass-plugin");
  for (const std::string &file : files) {
    std::string name = loadPassPlugin(file);
    hashes += llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(readFile(file))));
    if (!given.empty())
      continue;
    if (!lookUp(name))
      throw UsageError(file + " has no pass or pipeline of its own name, '" + name +
                       "'; say which to run with --plugin-pass");
    passes.push_back(name);
  }
  for (const std::string &pass : passes) {
    if (!lookUp(nameOf(pass)))
      throw UsageError("--plugin-pass: no plugin has a pass '" + nameOf(pass).str() + "'");
    MLIRContext context(MLIRContext::Threading::DISABLED);
    PassManager trial(&context, ModuleOp::getOperationName());
    if (failed(addPass(trial, pass)))
      throw UsageError("--plugin-pass " + pass + ": the pass does not take these options");
  }
}

bool PluginPasses::contains(StringRef name) const {
  return llvm::any_of(passes, [&](StringRef pass) { return nameOf(pass) == name; });
}

void PluginPasses::addTo(PassManager &manager) const {
  for (const std::string &pass : passes)
    manager.addPass(std::make_unique<PluginPass>(pass));
}

std::string PluginPasses::identity() const { return llvm::join(passes, "\n") + hashes; }

} // namespace nc
