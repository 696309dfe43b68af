// The command lines of the shared commands.
#include "harness/commands/Commands.h"

#include "harness/commands/Bench.h"
#include "harness/commands/Compare.h"
#include "harness/commands/Job.h"
#include "harness/commands/Run.h"
#include "harness/commands/Tokenize.h"
#include "harness/commands/Train.h"
#include "runtime/Machine.h"
#include "runtime/ranks/Launcher.h"
#include "runtime/support/Error.h"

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
  command.callback([=, &command] {
    CpuOptions cpu;
    if constexpr (requires { options->cpu; })
      cpu = options->cpu;
    runAsJob(loader, options->request, command.count("--threads") > 0, cpu,
             [&](const ModelLoader &ofJob) { action(ofJob, *options); });
  });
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

CLI::Option *addTokenizerFile(CLI::App &command, std::string &path, const char *help) {
  return command.add_option("--tokenizer", path, help)->type_name("FILE");
}

void addTrain(CLI::App &app, const ModelLoader &loader) {
  auto [command, options] = addCommand(app, loader, "train", "Train on text", trainCommand);
  command.get_option("MODEL")->description(
      "A preset's name, a config .json, a .mlir, a .ncx, or a checkpoint to fine-tune");
  addDataOptions(command, options.data);
  command.add_option("--epochs", options.epochs, "Set total_steps to N passes over the data")
      ->type_name("N");
  addCount(command, "--length", options.request.length, "Tokens in a row (the model's context)");
  command.add_option("--out", options.folder, "For metrics, checkpoints and the report")
      ->required()
      ->type_name("DIR");
  addTokenizerFile(command, options.tokenizer, "By default a checkpoint's, the data's, or bytes");
  addCount(command, "--seed", options.seed, "For the initial values and the windows (0)", 0);
  command.add_option("--init-from", options.initFrom, "Start from these parameters")
      ->type_name("CHECKPOINT");
  command.add_flag("--overwrite", options.overwrite, "Replace the run that DIR holds")
      ->excludes(command.add_flag("--resume", options.resume, "Go on from DIR's last checkpoint"));

  Schedule &schedule = options.schedule;
  addCount(command, "--stop-at", schedule.stopAt, "End at this step, before total_steps");
  addCount(command, "--save-every", schedule.saveEvery, "Steps between checkpoints (10 minutes)");
  addCount(command, "--keep", schedule.keep, "Checkpoints to keep (3)");
  addCount(command, "--eval-every", schedule.evalEvery, "Steps between evaluations (a tenth)");
  addCount(command, "--eval-batches", schedule.evalBatches, "For each evaluation but the last");
  addCount(command, "--sample-every", schedule.sampleEvery, "Steps between samples (2 minutes)");
  addCount(command, "--sample-tokens", options.sampleTokens, "In a sample (200); 0 for none", 0);
  command.add_option("--prompt", options.prompt, "What samples continue; by default the data")
      ->type_name("TEXT");
  addDebugOptions(command, options.cpu);
}

void addReport(CLI::App &app) {
  auto options = std::make_shared<CompareOptions>();
  CLI::App &command = *app.add_subcommand("report", "Plot the metrics of runs side by side");
  command.add_option("RUN", options->runs, "The folders of the runs")->required();
  command.add_option("-o,--output", options->output, "The page")
      ->required()
      ->type_name("FILE.html");
  command.callback([=] { compareCommand(*options); });
}

void addTokenizer(CLI::App &app) {
  CLI::App &group = *app.add_subcommand("tokenizer", "Train a tokenizer, or encode text with one");
  group.require_subcommand(1);
  auto options = std::make_shared<TokenizeOptions>();
  auto add = [&](const char *name, const char *summary, auto action) -> CLI::App & {
    return *group.add_subcommand(name, summary)->callback([=] { action(*options); });
  };

  CLI::App &train = add("train", "Learn a vocabulary from text", trainTokenizerCommand);
  addTextFiles(train, options->data, "Text or JSON Lines");
  train.add_option("--kind", options->kind, "bpe (the default) or chars")
      ->check(CLI::IsMember({"bpe", "chars"}).description(""))
      ->type_name("NAME");
  addCount(train, "--vocab-size", options->size, "At most, special tokens included (32768)", 1,
           MaxVocabulary);
  train.add_option("-o,--output", options->output, "The tokenizer")
      ->required()
      ->type_name("FILE.json");

  CLI::App &encode = add("encode", "Turn text into a token file, or print its ids", encodeCommand);
  addTextFiles(encode, options->data, "Text or JSON Lines");
  addTokenizerFile(encode, options->tokenizer, "By default bytes");
  encode.add_option("-o,--output", options->output, "The token file")
      ->excludes(encode.add_flag("--print-ids", options->printIds, "Print the ids, with commas"))
      ->type_name("FILE.tokens");
  options->threads = defaultThreadCount();
  addCount(encode, "--threads", options->threads, "CPU threads (all that this process may use)", 1,
           MaxThreads);

  CLI::App &decode = add("decode", "Print the text of a token file", decodeCommand);
  decode.add_option("FILE", options->tokenFile, "A token file")->required();
}

/// Whether a command line has work for ranks other than the first. One that compiles a named rank's
/// part is likely to differ from rank to rank.
bool concernsEveryRank(std::span<const char *const> words) {
  std::string_view command = words.size() > 1 ? words[1] : "";
  return command == "run" || command == "bench" || command == "train" ||
         std::ranges::any_of(words, [](std::string_view word) {
           return word == "--rank" || word.starts_with("--rank=");
         });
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
  addTrain(app, loader);
  addReport(app);
  addTokenizer(app);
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
  // Under mpirun, rank 0 speaks for all, and does alone what has no use for other ranks.
  bool follows = Launcher::fromEnvironment().rank > 0;
  if (follows && !concernsEveryRank(std::span(argv, argc)))
    return 0;
  try {
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      return fail("cannot write to standard output", 1);
    return 0;
  } catch (const CLI::Success &request) {
    return follows ? 0 : app.exit(request);
  } catch (const CLI::ParseError &error) {
    if (follows)
      return 0;
    // A misspelt option also leaves a required one out, but the misspelling is the cause.
    std::vector<std::string> unknown = app.remaining(true);
    return fail((unknown.empty() ? error.what() : "unexpected argument '" + unknown.front() + "'") +
                    "; see --help",
                2);
  } catch (const ExitStatus &exit) {
    return exit.status;
  } catch (const UsageError &error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc &) {
    return fail("out of memory", 1);
  } catch (const std::exception &error) {
    return fail(error.what(), 1);
  }
}

} // namespace nc
