#include "driver/commands/CompileFlags.h"

#include <CLI/CLI.hpp>

namespace nc {

CLI::Option *addList(CLI::App &command, const std::string &name, std::vector<std::string> &values,
                     const std::string &kind, const std::string &help) {
  // One value for each use, so that MODEL can follow.
  return command.add_option(name, values, help)->type_name(kind)->allow_extra_args(false);
}

void addCompileOptions(CLI::App &command, CompileOptions &options) {
  std::string group = "Compiling";
  command
      .add_option("--target", options.target,
                  "cpu, cuda, stablehlo, or reference to run in f64 with no fusion")
      ->type_name("NAME")
      ->group(group);
  command
      .add_option("--arch", options.arch,
                  "An LLVM CPU name, or a GPU like sm_80; by default this machine's")
      ->type_name("NAME")
      ->group(group);
  command.add_option("--matmul-tile", options.matmulTile, "For every matmul on sm_90a: 128x256")
      ->type_name("TILE")
      ->group(group);
  command
      .add_option("--memory-budget", options.memoryBudget, "For a micro-batch's activations: 512MB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 60).description(""))
      ->type_name("SIZE")
      ->group(group);
  addList(command, "--disable", options.disabled, "RULE", "Leave a rule out, or all")
      ->delimiter(',')
      ->group(group);
  addList(command, "--rules", options.ruleFiles, "FILE.pdll", "Add rules of your own")
      ->group(group);
  addList(command, "--load-pass-plugin", options.pluginFiles, "FILE.so", "Add passes of your own")
      ->group(group);
  addList(command, "--plugin-pass", options.pluginPasses, "PASS",
          "Run this pass of a plugin; by default the one of the plugin's name")
      ->group(group);
  command.add_option("--schedules", options.schedulesFile, "Use what `ncc tune` found")
      ->type_name("FILE.json")
      ->group(group);
  command.add_flag("--no-cache", options.noCache, "Neither read nor write the compile cache")
      ->group(group);

  group = "Looking inside";
  command.add_flag("--remarks", options.remarks, "Say what fused, and why a near miss did not")
      ->group(group);
  command.add_flag("--print-ir-after-all", options.printAfterAll, "Print the IR after each pass")
      ->group(group);
  addList(command, "--print-ir-after", options.printAfter, "PASS", "Print the IR after this pass")
      ->delimiter(',')
      ->group(group);
  command.add_option("--dump-dir", options.dumpDir, "Write NN-pass-name.mlir after each pass")
      ->type_name("DIR")
      ->group(group);
  command.add_flag("--timing", options.timing, "Print the time of each stage and pass")
      ->group(group);
  command.add_flag("--verify-each", options.verifyEach, "Verify the IR after each pass")
      ->group(group);
}

} // namespace nc
