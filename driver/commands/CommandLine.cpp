#include "driver/commands/CommandLine.h"

#include "dialect/ir/Verify.h"
#include "driver/Loader.h"
#include "driver/Model.h"
#include "driver/check/Check.h"
#include "driver/commands/CompileCommand.h"
#include "driver/commands/CompileFlags.h"
#include "driver/commands/Doctor.h"
#include "driver/commands/InferCommands.h"
#include "driver/commands/OpenCheckpoint.h"
#include "driver/tune/TuneCommand.h"
#include "harness/commands/FileOptions.h"
#include "harness/commands/completion/Completion.h"
#include "passes/PassOptions.h"
#include "runtime/format/ArtifactFile.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace nc {
namespace {

/// What the options of all commands fill in. Only one command runs.
struct Arguments {
  ModelRequest request;
  CompileOptions options;
  CompileOutputs outputs;
  CheckOptions check;
  TuneOptions tune;
  int64_t decoderRows = 0;
};

void addLengthOption(CLI::App &command, ModelRequest &request) {
  command.add_option("--length", request.length, "Tokens in a row, as for train")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
}

CLI::App *addCompileCommand(CLI::App &app, Arguments &given) {
  CLI::App *command =
      app.add_subcommand("compile", "Compile MODEL to a .ncx (the default command)");
  addModelOptions(*command, given.request);
  addList(*command, "--entry", given.options.entries, "NAME", "Compile this entry; by default all");
  command->add_option("--decoder", given.decoderRows, "Compile the entries that decode N sequences")
      ->check(CLI::Range(int64_t{1}, MostRows).description(""))
      ->type_name("N")
      ->excludes("--entry");
  addLengthOption(*command, given.request);
  command->add_option("-o,--output", given.outputs.path, "By default MODEL's name with .ncx")
      ->type_name("FILE");
  command->add_option("--emit", given.outputs.emit, "Write the code as text: llvm, asm or ptx")
      ->type_name("KIND");
  command->add_option("--report", given.outputs.report, "Write launches, memory and work as JSON")
      ->type_name("FILE.json");
  command->add_option("--html", given.outputs.html, "Write a page of passes, kernels and memory")
      ->type_name("FILE.html");
  command->add_option("--ranks", given.request.ranks, "Compile one rank's part of a job of N")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("N");
  command->add_option("--rank", given.request.rank, "Which rank, from 0 (0)")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->type_name("R");
  addCompileOptions(*command, given.options);
  command->callback([&given, command] {
    if (int64_t rows = given.decoderRows) {
      askForOneRow(given.request);
      given.options.decoding = {.rows = doublingUpTo(rows),
                                .prefillRows = OfflinePrefillRows,
                                .sequences = rows,
                                .cacheBytes = DefaultCacheBytes};
    }
    CompileOptions options = withRequest(given.options, given.request);
    if (command->count("--threads"))
      options.threads = given.request.threads;
    if (!command->count("--target"))
      options.target.clear();
    runCompile(given.request.model, options, given.outputs);
  });
  return command;
}

void addTraceCommand(CLI::App &app, Arguments &given) {
  CLI::App *command = app.add_subcommand("trace", "Write MODEL as a .mlir to read and edit");
  command->add_option("MODEL", given.request.model, "A preset, a config .json, a .mlir or a .ncx")
      ->required();
  addList(*command, "--set", given.options.settings, "KEY=VALUE", "Override a config key");
  addList(*command, "--entry", given.options.entries, "NAME", "Trace this entry; by default all");
  command->add_option("-o,--output", given.outputs.path, "By default standard output")
      ->type_name("FILE.mlir");
  command->callback([&given] {
    runTrace(given.request.model, given.options,
             given.outputs.path.empty() ? "-" : given.outputs.path);
  });
}

void addCheckCommand(CLI::App &app, Arguments &given) {
  CLI::App *command =
      app.add_subcommand("check", "Compare compiled MODEL with the f64 interpreter");
  addModelOptions(*command, given.request);
  addList(*command, "--entry", given.options.entries, "NAME", "Check this entry; by default all");
  addLengthOption(*command, given.request);
  command->add_option("--seed", given.check.seed, "For the random arguments")->type_name("N");
  command->add_flag_callback(
      "--no-finite-differences", [&given] { given.check.finiteDifferences = false; },
      "Skip the test of the gradients");
  addCompileOptions(*command, given.options);
  command->get_option("--target")
      ->description("cpu, cuda, stablehlo, or reference to interpret what the passes give");
  command->callback([&given] {
    checkModel(given.request.model, withRequest(given.options, given.request), given.check);
  });
}

void addTuneCommand(CLI::App &app, Arguments &given) {
  CLI::App *command = app.add_subcommand(
      "tune", "Time other schedules for MODEL, and write the best for --schedules");
  addModelOptions(*command, given.request);
  command->add_option("--entry", given.tune.entry, "What to time (train_step, or the only entry)")
      ->type_name("NAME");
  addLengthOption(*command, given.request);
  command->add_option("--seconds", given.tune.seconds, "The most that it may take (60)")
      ->type_name("N");
  command->add_option("-o,--output", given.tune.output, "The file for --schedules")
      ->type_name("FILE.json")
      ->required();
  addCompileOptions(*command, given.options);
  command->get_option("--target")->description("cpu or cuda");
  command->callback([&given] {
    runTune(given.request.model, withRequest(given.options, given.request), given.tune);
  });
}

void listRules() {
  for (const std::string &name : builtinRuleNames())
    std::cout << name << "\n";
  throw CLI::Success();
}

std::vector<std::string> valuesToComplete(const std::string &option) {
  if (option == "MODEL")
    return presetNames();
  if (option == "--entry")
    return {entryNames().begin(), entryNames().end()};
  if (option == "--disable")
    return builtinRuleNames();
  if (option == "--target")
    return targetNames();
  if (option == "--emit")
    return {"llvm", "asm", "ptx"};
  return {};
}

/// Ends the program without running the destructors of LLVM's globals, which only cost time.
[[noreturn]] void leave(int status) {
  std::cout.flush();
  llvm::outs().flush();
  std::fflush(nullptr);
  std::_Exit(status);
}

/// CLI11 would refuse them too, but without the nearest name.
void refuseUnknownOptions(const CLI::App &command, llvm::ArrayRef<const char *> arguments) {
  if (!command.get_subcommands({}).empty())
    return;
  for (size_t i = 0; i < arguments.size() && llvm::StringRef(arguments[i]) != "--"; ++i) {
    llvm::StringRef name = llvm::StringRef(arguments[i]).split('=').first;
    if (!name.starts_with("--"))
      continue;
    if (const CLI::Option *option = command.get_option_no_throw(name.str())) {
      // Its value may look like an option.
      i += name == arguments[i] && option->get_items_expected_min() > 0;
      continue;
    }
    std::vector<std::string> known;
    for (const CLI::Option *option : command.get_options())
      for (const std::string &each : option->get_lnames())
        known.push_back("--" + each);
    llvm::errs() << "ncc: error: " << unknownName("option", name, known) << " (see ncc "
                 << command.get_name() << " --help)\n";
    leave(2);
  }
}

void refuseInsteadOfAborting() {
  llvm::install_fatal_error_handler([](void *, const char *reason, bool) {
    llvm::errs() << "ncc: error: LLVM gave up: " << llvm::StringRef(reason).take_front(400) << "\n";
    leave(1);
  });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    llvm::errs() << "ncc: error: out of memory\n";
    leave(1);
  });
}

} // namespace

void nccMain(int argc, char **argv, const char *version) {
  refuseInsteadOfAborting();
  CLI::App app("Compiles and runs the training step of a language model.", "ncc");
  app.set_version_flag("--version",
                       llvm::formatv("ncc {0} (LLVM {1}, .mlir format {2}, .ncx format {3})",
                                     version, LLVM_VERSION_STRING, ModuleVersion, ArtifactVersion)
                           .str());
  app.add_flag_callback("--list-rules", listRules, "Print the names that --disable takes");
  app.require_subcommand(1);

  Arguments given;
  CLI::App *compile = addCompileCommand(app, given);
  addTraceCommand(app, given);
  addCheckCommand(app, given);
  addTuneCommand(app, given);
  ModelLoader loader;
  loader.addOptions = [&](CLI::App &command) { addCompileOptions(command, given.options); };
  loader.load = [&](const ModelRequest &request) {
    // Only a checkpoint needs the module's text.
    return loadModel(request.model, withRequest(given.options, request),
                     app.get_subcommands().front()->get_name() == "train" ? Source::Keep
                                                                          : Source::Omit,
                     request.text);
  };
  loader.outline = outlineModel;
  loader.compiles = true;
  loader.isPreset = isPreset;
  addRunCommands(app, loader);
  addInferCommands(app, given.options, loader.addOptions);
  app.add_subcommand("doctor", "Say which CPU features, GPU, driver, ptxas and MPI are here")
      ->callback([&] { std::cout << app.version() << "\n"
                                 << describeMachine(); });
  addCompletionCommand(app, "compile", valuesToComplete);
  guardFileOptions(app, isPreset);
  app.footer([&] {
    return "Presets: " + llvm::join(presetNames(), ", ") + "\n\n" + compile->help("ncc");
  });

  std::vector<const char *> arguments(argv, argv + argc);
  if (argc == 1)
    arguments.push_back("--help");
  if (!app.get_option_no_throw(arguments[1])) {
    auto named = app.get_subcommands([&](CLI::App *each) { return each->check_name(argv[1]); });
    if (named.empty())
      arguments.insert(arguments.begin() + 1, "compile");
    refuseUnknownOptions(named.empty() ? *compile : *named.front(), arguments);
  }
  int status = runCommandLine(app, static_cast<int>(arguments.size()), arguments.data());
  leave(argc == 1 ? 2 : status);
}

} // namespace nc
