#include "driver/commands/OptMain.h"

#include "codegen/SchedulePass.h"
#include "driver/Messages.h"
#include "driver/ModuleText.h"
#include "driver/rules/Plugins.h"
#include "driver/rules/UserRules.h"
#include "models/DeriveEntries.h"
#include "passes/PassOptions.h"
#include "passes/Passes.h"
#include "passes/decode/Passes.h"
#include "runtime/support/Files.h"
#include "runtime/support/Inputs.h"
#include "runtime/support/TextFile.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
namespace cl = llvm::cl;

namespace nc {
namespace {

/// As in ncc, users' rules see the module both before and after the other passes.
MlirOptMainConfig withRules(const MlirOptMainConfig &plain, const std::vector<RuleFile> &rules,
                            bool remarks) {
  return MlirOptMainConfig(plain).setPassPipelineSetupFn([=](PassManager &manager) {
    manager.addPass(createUserRulesPass(rules, {}, remarks));
    if (failed(plain.setupPassPipeline(manager)))
      return failure();
    if (manager.size() != 1 || manager.begin()->getArgument() != UserRulesPassName)
      manager.addPass(createUserRulesPass(rules, {}, remarks));
    return success();
  });
}

MlirOptMainConfig withCheckedOptions(const MlirOptMainConfig &plain) {
  return MlirOptMainConfig(plain).setPassPipelineSetupFn([=](PassManager &manager) {
    if (failed(plain.setupPassPipeline(manager)))
      return failure();
    llvm::Error error = verifyPassOptions(manager);
    if (!error)
      return success();
    llvm::errs() << "ncc-opt: error: " << llvm::toString(std::move(error)) << "\n";
    return failure();
  });
}

/// Loads the plugins, and returns the other arguments. MLIR would load them too late for a pass to
/// become a flag, and would go on without one that it cannot load.
std::vector<char *> loadPlugins(ArrayRef<char *> arguments) {
  std::vector<char *> others;
  for (size_t i = 0; i < arguments.size(); ++i) {
    auto [flag, value] = StringRef(arguments[i]).split('=');
    if (flag != "--load-pass-plugin" && flag != "-load-pass-plugin") {
      others.push_back(arguments[i]);
      continue;
    }
    if (flag == arguments[i] && i + 1 < arguments.size())
      value = arguments[++i];
    if (value.empty())
      throw Error("--load-pass-plugin needs a file");
    protectInput(value.str());
    loadPassPlugin(value.str());
  }
  return others;
}

int run(int argc, char **argv) {
  cl::list<std::string> ruleFiles("rules", cl::desc("Apply the rules of a file"),
                                  cl::value_desc("FILE.pdll"));
  cl::opt<bool> ruleRemarks("rule-remarks", cl::desc("Say where those rules fire and decline"));

  DialectRegistry registry;
  registry.insert<NcDialect, func::FuncDialect>();
  registerDeriveEntriesPass();
  registerNcPasses();
  registerSchedulePass();
  registerNcDecodePasses();
  registerCanonicalizerPass();
  registerCSEPass();
  registerSymbolDCEPass();
  registerStripDebugInfoPass();
  std::vector<char *> arguments = loadPlugins({argv, static_cast<size_t>(argc)});
  argc = static_cast<int>(arguments.size());
  argv = arguments.data();
  auto [input, output] = registerAndParseCLIOptions(argc, argv, "Runs passes of ncc\n", registry);

  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, input, output, registry));
  config = withCheckedOptions(config);
  if (ruleRemarks && ruleFiles.empty())
    throw Error("--rule-remarks needs --rules; a pass has its own option `remarks`");
  std::string path = input == "-" ? "/dev/stdin" : input;
  protectInput(path);
  llvm::for_each(ruleFiles, protectInput);
  checkOutputs({output, config.getReproducerFilename().str(), config.getRemarksOutputFile()});

  std::vector<RuleFile> rules;
  llvm::transform(ruleFiles, std::back_inserter(rules), readRuleFile);
  if (!rules.empty())
    config = withRules(config, rules, ruleRemarks);

  std::string name = input == "-" ? "<stdin>" : input;
  std::string text = readText(path, MaxModuleBytes);
  if (!text.starts_with("ML\xefR")) {
    MLIRContext context(MLIRContext::Threading::DISABLED);
    Reporter reporter(context);
    reporter.require(checkModuleLimits(context, text, name), "reading");
  }

  auto buffer = llvm::MemoryBuffer::getMemBufferCopy(text, name);
  if (output == "-")
    return asMainReturnCode(MlirOptMain(llvm::outs(), std::move(buffer), registry, config));
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(MlirOptMain(stream, std::move(buffer), registry, config)))
    return 1;
  writeFile(output, result);
  return 0;
}

} // namespace

int optMain(int argc, char **argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception &error) {
    if (*error.what())
      llvm::errs() << "ncc-opt: error: " << error.what() << "\n";
    return 1;
  }
}

} // namespace nc
