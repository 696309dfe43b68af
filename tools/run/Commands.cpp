// The command lines of the shared commands.
#include "tools/run/Commands.h"

#include "runtime/Error.h"
#include "runtime/Machine.h"
#include "tools/run/Bench.h"
#include "tools/run/Run.h"

#include <CLI/CLI.hpp>
#include <csignal>

namespace nc {
namespace {

template <typename Number>
CLI::Option *addCount(CLI::App &command, const char *name, Number &value, const char *help,
                      int64_t least = 1, int64_t most = INT32_MAX) {
  return command.add_option(name, value, help)
      ->check(CLI::Range(least, most).description(""))
      ->type_name("N");
}

/// The options live as long as the command, whose callback hands them to `action`.
template <typename Options>
std::pair<CLI::App &, Options &> addCommand(CLI::App &app, const ModelLoader &loader,
                                            const char *name, const char *summary,
                                            void (*action)(const ModelLoader &, Options)) {
  CLI::App &command = *app.add_subcommand(name, summary);
  auto options = std::make_shared<Options>();
  addModelOptions(command, options->request);
  if (loader.addOptions)
    loader.addOptions(command);
  command.callback([=] { action(loader, *options); });
  return {command, *options};
}

void addDebugOptions(CLI::App &command, CpuOptions &options) {
  command.add_flag("--find-nan", options.findNan,
                   "Stop at a non-finite result, and name the kernel and line where it began");
  command.add_flag("--poison-arena", options.poisonArena,
                   "Fill the working memory with NaN before each step");
}

void addRun(CLI::App &app, const ModelLoader &loader) {
  auto [command, options] =
      addCommand(app, loader, "run", "Run one entry on tensors from files", runCommand);
  command.add_option("--entry", options.entry, "The entry to run")->required()->type_name("NAME");
  command.add_option("-i,--input", options.inputs, "Arguments, by name; a later file wins")
      ->allow_extra_args(false)
      ->type_name("FILE.safetensors");
  command.add_option("-o,--output", options.output, "Where the results go")
      ->required()
      ->type_name("FILE.safetensors");
  addCount(command, "--repeat", options.repeat, "Run N times, carrying the state along");
  addDebugOptions(command, options.cpu);
}

void addBench(CLI::App &app, const ModelLoader &loader) {
  auto [command, options] =
      addCommand(app, loader, "bench", "Time one entry on random data", benchCommand);
  command.add_option("--entry", options.entry, "The entry to time (train_step)")->type_name("NAME");
  addCount(command, "--steps", options.steps, "Timed steps, after the warm-up (10)");
  command.add_flag("--json", options.json, "Print one line of JSON");
  command.add_flag("--profile", options.profile, "Print the time and speed of each kernel");
  command.add_option("--trace", options.trace, "Write one step as a Chrome trace")
      ->type_name("FILE.json");
}

} // namespace

void addModelOptions(CLI::App &command, ModelRequest &request) {
  command.add_option("MODEL", request.model, "A preset's name, a config .json, a .mlir or a .ncx")
      ->required();
  auto addSettings = [&request](const std::vector<std::string> &pairs) {
    for (const std::string &pair : pairs) {
      size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos)
        throw UsageError("--set takes KEY=VALUE, not '" + pair + "'");
      request.settings.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--set", addSettings, "Override a config key")
      ->allow_extra_args(false)
      ->type_name("KEY=VALUE");
  request.threads = defaultThreadCount();
  addCount(command, "--threads", request.threads, "CPU threads (all that this process may use)", 1,
           MaxThreads);
}

void addRunCommands(CLI::App &app, const ModelLoader &loader) {
  addRun(app, loader);
  addBench(app, loader);
}

int runCommandLine(CLI::App &app, int argc, const char *const *argv) {
  // A closed pipe or a limit on file size must give an error, and not end a run between
  // checkpoints.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  auto fail = [&](const std::string &message, int status) {
    if (!message.empty())
      std::fprintf(stderr, "%s: error: %s\n", app.get_name().c_str(), message.c_str());
    return status;
  };
  try {
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      return fail("cannot write to standard output", 1);
    return 0;
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    // A misspelt option also leaves a required one out, but the misspelling is the cause.
    std::vector<std::string> unknown = app.remaining(true);
    return fail((unknown.empty() ? error.what() : "unexpected argument '" + unknown.front() + "'") +
                    "; see --help",
                2);
  } catch (const UsageError &error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc &) {
    return fail("out of memory", 1);
  } catch (const std::exception &error) {
    return fail(error.what(), 1);
  }
}

} // namespace nc
