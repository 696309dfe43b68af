#include "driver/commands/InferCommands.h"

#include "driver/commands/Infer.h"

#include <CLI/CLI.hpp>

namespace nc {
namespace {

/// What the options of these commands fill in. Only one command runs.
struct Arguments {
  InferOptions model;
  DecodeOptions decoding{.cacheBytes = DefaultCacheBytes};
  SampleOptions sample;
  ServeOptions serve;
  EvalOptions eval;
};

CLI::Option *addCount(CLI::App &command, const char *name, int64_t &value, const char *help,
                      int64_t least = 1, int64_t most = INT32_MAX) {
  return command.add_option(name, value, help)
      ->check(CLI::Range(least, most).description(""))
      ->type_name("N");
}

/// Unlike a range, this refuses NaN.
void addNumber(CLI::App &command, const char *name, double &value, const char *help, int most) {
  auto set = [name, most, &value](double given) {
    if (std::isnan(given) || given < 0 || given > most)
      throw UsageError(std::string(name) + " takes a number from 0 to " + std::to_string(most));
    value = given;
  };
  command.add_option_function<double>(name, set, help)->type_name("X");
}

CLI::Option *addSize(CLI::App &command, const char *name, int64_t &bytes, const char *help) {
  return command.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 50).description(""))
      ->type_name("SIZE");
}

CLI::Option *addText(CLI::App &command, const char *name, std::string &text, const char *kind,
                     const char *help) {
  return command.add_option(name, text, help)->type_name(kind);
}

CLI::Option *addText(CLI::App &command, const char *name, std::optional<std::string> &text,
                     const char *kind, const char *help) {
  auto set = [&text](const std::string &given) { text = given; };
  return command.add_option_function<std::string>(name, set, help)->type_name(kind);
}

void addCacheOptions(CLI::App &command, DecodeOptions &options) {
  CLI::Option *uncached = command.get_option("--uncached");
  addSize(command, "--cache-size", options.cacheBytes, "A limit on the KV cache (2GB)")
      ->excludes(uncached);
  addCount(command, "--prefill-chunk", options.prefillRows,
           "Tokens of prompts in a step (256; serve 64)", 1, MostRows)
      ->excludes(uncached);
}

void addCalculatorOption(CLI::App &command, EngineOptions &options) {
  command.add_flag_callback(
      "--no-calculator", [&options] { options.calculates = false; },
      "Leave the model to answer its own calls");
}

void addSampleOptions(CLI::App &command, SampleOptions &options) {
  CLI::Option *prompt = addText(command, "--prompt", options.prompt, "TEXT", "What to continue");
  CLI::Option *ids =
      addText(command, "--prompt-ids", options.promptIds, "1,2,3", "The same, as tokens")
          ->excludes(prompt);
  CLI::Option *samples = addCount(command, "--samples", options.samples,
                                  "Continuations, made side by side (1)", 1, 65536);
  CLI::Option *chat =
      command.add_flag("--chat", options.chat, "Answer each line of standard input")
          ->excludes(prompt, ids, samples);
  addText(command, "--system", options.system, "TEXT", "The chat's system message")->needs(chat);
  addCount(command, "--max-tokens", options.maxTokens, "New tokens, at most (256)", 0);
  addNumber(command, "--temperature", options.sampling.temperature, "0 takes the likeliest (1)",
            100);
  addCount(command, "--top-k", options.sampling.topK, "Keep the N likeliest tokens (0, all)", 0);
  addNumber(command, "--top-p", options.sampling.topP, "Keep this much probability (1)", 1);
  command.add_option("--seed", options.sampling.seed, "For the draws (0)")->type_name("N");
  command.add_option("--stop", options.stops, "End before this text")
      ->allow_extra_args(false)
      ->type_name("TEXT");
  command.add_flag("--ignore-eos", options.ignoreEos, "Go on past the end of a document or turn");
  command.add_flag("--slide", options.slide, "When the context is full, drop its older half");
  addCalculatorOption(command, options.engine);
  command.add_flag("--print-ids", options.printIds, "Print only the new ids, with commas");
  command.add_flag("--stats", options.stats, "Print the speed on standard error");
  command.add_flag("--profile", options.profile, "Print the time of each kernel there")
      ->excludes(chat);
}

void addServeOptions(CLI::App &command, ServeOptions &options) {
  ServerOptions &server = options.server;
  addText(command, "--host", server.http.host, "ADDRESS", "To listen on (127.0.0.1)");
  command.add_option("--port", server.http.port, "0 takes any that is free (8000)")
      ->check(CLI::Range(0, 65535).description(""))
      ->type_name("N");
  command.add_option("--allow-host", server.http.allowedHosts, "Take it in Host and Origin too")
      ->allow_extra_args(false)
      ->type_name("NAME");
  addText(command, "--api-key", server.apiKey, "KEY", "That clients must send")
      ->envname("NCC_API_KEY");
  addText(command, "--model-name", server.modelName, "NAME", "By default the run's folder");
  addCount(command, "--max-batch", options.batch, "Sequences that decode together (16)", 1,
           MostRows);
  addCount(command, "--max-queue", server.maxQueue, "Sequences that may wait (256)", 0, 65536);
  addSize(command, "--max-body", server.http.maxBodyBytes, "Of a request (1MB)");
  command.add_flag("--shared-cache", server.sharesCache,
                   "Reuse prefixes across clients that trust each other");
  addCalculatorOption(command, options.engine);
  addNumber(command, "--grace", server.graceSeconds, "Seconds to finish after SIGTERM (3)", 86400);
}

void addEvalOptions(CLI::App &command, EvalOptions &options) {
  command.add_option("--data", options.data.paths, "Text, JSON Lines or token files")
      ->required()
      ->type_name("FILE");
  addText(command, "--separator", options.data.separator, "LINE",
          "In plain text, a line that ends a document");
  addCount(command, "--max-tokens", options.maxTokens, "Predict only the first N");
}

} // namespace

void addInferCommands(CLI::App &app, CompileOptions &compile,
                      const std::function<void(CLI::App &)> &addCompileOptions) {
  auto given = std::make_shared<Arguments>();
  auto add = [&](const char *name, const char *summary,
                 void (*action)(const Arguments &)) -> CLI::App & {
    CLI::App &command = *app.add_subcommand(name, summary);
    InferOptions &model = given->model;
    addModelOptions(command, model.request);
    command.remove_option(command.get_option("MODEL"));
    command.add_option("CHECKPOINT", model.request.model, "A checkpoint, or a run for its newest")
        ->required();
    addText(command, "--tokenizer", model.tokenizer, "FILE",
            "By default the checkpoint's, or bytes");
    addCount(command, "--context", given->decoding.context, "Tokens in a sequence (the model's)");
    command.add_flag("--uncached", model.uncached, "Run all of forward for each token")
        ->excludes(command.add_flag("--int8", given->decoding.int8, "Keep the matrices as int8"));
    addCompileOptions(command);
    command.callback([given, &compile, action] {
      given->model.compile = compile;
      given->model.compile.decoding = given->decoding;
      action(*given);
    });
    return command;
  };

  CLI::App &sample = add("sample", "Continue a prompt, or chat",
                         [](const Arguments &all) { sampleCommand(all.model, all.sample); });
  addSampleOptions(sample, given->sample);
  addCacheOptions(sample, given->decoding);
  sample.preparse_callback([given](size_t) { given->decoding.prefillRows = OfflinePrefillRows; });
  CLI::App &serve = add("serve", "Serve a checkpoint on OpenAI's routes",
                        [](const Arguments &all) { serveCommand(all.model, all.serve); });
  addServeOptions(serve, given->serve);
  addCacheOptions(serve, given->decoding);
  addEvalOptions(add("eval", "Print a checkpoint's loss on text, as it decodes",
                     [](const Arguments &all) { evalCommand(all.model, all.eval); }),
                 given->eval);
}

} // namespace nc
