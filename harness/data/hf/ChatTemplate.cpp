#include "harness/data/hf/ChatTemplate.h"

#include "harness/data/Text.h"
#include "runtime/support/Json.h"
#include "runtime/support/PythonProcess.h"

#include <csignal>

namespace nc::hf {
namespace {

using Tree = nlohmann::json;

constexpr const char *Script =
#include "harness/data/hf/ChatTemplate.inc"
    ;

constexpr uint64_t MaxReplyBytes = 1 << 30;

} // namespace

ChatTemplate::ChatTemplate(const Settings &settings) {
  Tree variables = Tree::object();
  for (const auto &[name, value] : settings.variables)
    variables[name] = value;
  if (settings.bosToken)
    variables["bos_token"] = *settings.bosToken;
  if (settings.eosToken)
    variables["eos_token"] = *settings.eosToken;
  setup = Tree{{"template", settings.chatTemplate.value_or("")}, {"variables", variables}}.dump();
}

ChatTemplate::~ChatTemplate() = default;

Tree ChatTemplate::ask(const std::string &request) const {
  uint64_t size = 0;
  std::string reply;
  bool answered =
      process->write(request + "\n") && process->read(&size, sizeof size) && size <= MaxReplyBytes;
  if (answered) {
    reply.resize(size);
    answered = process->read(reply.data(), size);
  }
  if (!answered) {
    int signal = std::exchange(process, nullptr)->finish();
    if (signal == SIGPROF)
      throw ChatRefused("the chat template takes more than 5 seconds");
    throw Error("the Python process of the chat template has ended");
  }
  Tree parsed = parseJson<Tree>(reply, "the chat template");
  if (parsed.contains("error"))
    throw ChatRefused("the chat template fails: " + printable(parsed["error"].get<std::string>()));
  return parsed;
}

void ChatTemplate::startLocked() const {
  if (process)
    return;
  // Debian's package of Jinja2 serves the system's Python, which another may hide on the path.
  std::vector<std::string> interpreters = {pythonInterpreter()};
  if (interpreters[0] == DefaultPython)
    interpreters.emplace_back("/usr/bin/python3");
  for (const std::string &python : interpreters) {
    char isReady = 0;
    process = PythonProcess::start(python, {"-c", Script});
    if (process && process->read(&isReady, 1) && isReady == 1)
      break;
    process.reset();
  }
  if (!process)
    throw Error("a chat template needs Python 3.11 with Jinja2 3.1.6 or Debian's python3-jinja2, "
                "and " +
                interpreters[0] + " is not that; NCC_PYTHON can name another interpreter");
  try {
    ask(setup);
  } catch (const Error &) {
    process.reset();
    throw;
  }
}

void ChatTemplate::start() const {
  std::lock_guard lock(mutex);
  startLocked();
}

RenderedChat ChatTemplate::render(std::span<const ChatMessage> messages, bool addGenerationPrompt,
                                  std::string_view tools) const {
  constexpr const char *Roles[] = {"system", "user", "assistant", "tool"};
  Json request = {{"messages", Json::array()},
                  {"answers", Json::array()},
                  {"add_generation_prompt", addGenerationPrompt},
                  {"tools", tools.empty() ? Json() : parseJson(tools, "the tools")}};
  for (const ChatMessage &message : messages) {
    if (message.counts)
      request["answers"].push_back(request["messages"].size());
    request["messages"].push_back(
        {{"role", Roles[static_cast<int>(message.role)]}, {"content", message.content}});
    if (!message.toolFields.empty())
      request["messages"].back().update(parseJson(message.toolFields, "a message"));
  }
  std::lock_guard lock(mutex);
  startLocked();
  Tree reply = ask(printJson(request));
  RenderedChat chat{reply.at("text"), reply.at("closing")};
  for (const Tree &answer : reply.at("answers"))
    chat.answers.push_back({answer.at(0), answer.at(1), answer.at(2)});
  return chat;
}

} // namespace nc::hf
