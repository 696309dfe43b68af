// A model's Jinja template for chats. It is code from a stranger, so it runs in Jinja2's sandbox,
// in a Python process of its own with limits on time and memory. chat_template.py is that process.
#pragma once

#include "harness/data/Chat.h"
#include "harness/data/hf/Settings.h"

#include <memory>
#include <mutex>
#include <span>

namespace nc {
class PythonProcess;
} // namespace nc

namespace nc::hf {

struct RenderedChat {
  /// Offsets in the text.
  struct Answer {
    size_t begin;
    size_t end;
    /// Past what closes the turn.
    size_t closed;
  };

  std::string text;
  /// What the template writes after the assistant's content.
  std::string closing;
  /// One for each message that counts.
  std::vector<Answer> answers;
};

/// Safe to share between threads. The process starts when it is first needed.
class ChatTemplate {
public:
  explicit ChatTemplate(const Settings &settings);
  ~ChatTemplate();

  /// As transformers' `apply_chat_template`. `tools` is JSON or empty. Throws ChatRefused if the
  /// template fails, and Error if no Python can run it.
  RenderedChat render(std::span<const ChatMessage> messages, bool addGenerationPrompt,
                      std::string_view tools = {}) const;
  /// Starts the process now, and throws as `render` does.
  void start() const;

  bool operator==(const ChatTemplate &other) const { return setup == other.setup; }

private:
  void startLocked() const;
  nlohmann::json ask(const std::string &request) const;

  /// The first request: the template and its variables.
  std::string setup;
  mutable std::mutex mutex;
  mutable std::unique_ptr<PythonProcess> process;
};

} // namespace nc::hf
