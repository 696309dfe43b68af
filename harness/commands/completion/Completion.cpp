#include "harness/commands/completion/Completion.h"

#include <CLI/CLI.hpp>

#include <iostream>

namespace nc {
namespace {

const std::map<std::string, const char *> &scripts() {
  static const std::map<std::string, const char *> Scripts = {
#include "harness/commands/completion/Scripts.inc"
  };
  return Scripts;
}

const CLI::App *findCommand(const CLI::App &parent, const std::string &name) {
  auto found = parent.get_subcommands([&](const CLI::App *each) { return each->check_name(name); });
  return found.empty() ? nullptr : found.front();
}

/// What may follow some whole words.
class Position {
public:
  Position(const CLI::App &app, const std::string &defaultCommand)
      : command(&app),
        fallback(defaultCommand.empty() ? nullptr : findCommand(app, defaultCommand)) {}

  void pass(const std::string &word) {
    if (awaiting && !word.starts_with("--")) {
      // A list, such as the files of --data, goes on until the next option.
      if (!awaiting->get_allow_extra_args())
        awaiting = nullptr;
      return;
    }
    awaiting = nullptr;
    const CLI::App *named = findCommand(*command, word);
    if (named || fallback)
      command = named ? named : fallback;
    fallback = nullptr;
    if (word.starts_with('-')) {
      const CLI::Option *option = command->get_option_no_throw(word);
      awaiting = option && option->get_items_expected_min() > 0 ? option : nullptr;
    } else if (!named) {
      ++positionals;
    }
  }

  /// Prints a word on each line, and ":files" if the names of files also fit.
  void complete(const std::string &start, const CompletionValues &values) const {
    std::set<std::string> words;
    bool files = false;
    auto offerValues = [&](const CLI::Option &option) {
      std::vector<std::string> known;
      if (values)
        known = values(option.get_name());
      words.insert(known.begin(), known.end());
      std::string kind = option.get_type_name();
      if (option.get_name() == "SHELL")
        for (const auto &[shell, script] : scripts())
          words.insert(shell);
      else
        files = option.get_positional() || kind.starts_with("FILE") || kind.starts_with("DIR") ||
                kind.starts_with("CHECKPOINT");
    };
    auto offerFrom = [&](const CLI::App &app) {
      size_t skip = positionals;
      for (const CLI::Option *option : app.get_options()) {
        if (option->get_group().empty())
          continue;
        if (start.starts_with('-'))
          for (const std::string &name : option->get_lnames())
            words.insert("--" + name);
        else if (option->get_positional() && (option->get_allow_extra_args() || skip-- == 0))
          offerValues(*option);
      }
      for (const CLI::App *each : app.get_subcommands({}))
        words.insert(each->get_name());
    };

    if (awaiting && !start.starts_with('-')) {
      offerValues(*awaiting);
    } else {
      offerFrom(*command);
      if (fallback)
        offerFrom(*fallback);
    }
    for (const std::string &word : words)
      if (word.starts_with(start))
        std::cout << word << "\n";
    if (files)
      std::cout << ":files\n";
  }

private:
  const CLI::App *command;
  const CLI::App *fallback;
  /// The option whose value comes next.
  const CLI::Option *awaiting = nullptr;
  size_t positionals = 0;
};

} // namespace

void addCompletionCommand(CLI::App &app, const std::string &defaultCommand,
                          const CompletionValues &values) {
  CLI::App &command = *app.add_subcommand("completion", "Print a shell's completion script");
  command.require_option(1);
  command
      .add_option_function<std::string>(
          "SHELL", [](const std::string &shell) { std::cout << scripts().at(shell); },
          "bash, fish or zsh")
      ->check(CLI::IsMember(scripts()).description(""));
  auto completeLine = [=, &app](const std::string &line) {
    std::istringstream stream(line);
    std::vector<std::string> words(std::istream_iterator<std::string>{stream}, {});
    if (words.size() < 2 || line.ends_with(' '))
      words.emplace_back();
    Position position(app, defaultCommand);
    for (size_t i = 1; i + 1 < words.size(); ++i)
      position.pass(words[i]);
    position.complete(words.back(), values);
  };
  // The scripts call this with the line up to the cursor. An empty group hides it.
  command.add_option_function<std::string>("--line", completeLine)->group("");
}

} // namespace nc
