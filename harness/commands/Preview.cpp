#include "harness/commands/Preview.h"

#include "harness/serve/Prompts.h"
#include "runtime/format/ArtifactFile.h"

#include <algorithm>
#include <filesystem>

namespace nc {
namespace {

constexpr double MaxSeconds = 10;

} // namespace

Preview::Preview(const ModelLoader &loader, ModelRequest request, OpenModel &trained)
    : loader(loader), request(std::move(request)), trained(trained) {
  this->request.settings.push_back({"batch_size", "1"});
  std::erase_if(this->request.settings,
                [](const Setting &setting) { return setting.key == "micro_batch_size"; });
  this->request.entries = {"forward"};
  this->request.optionalEntries.clear();
  this->request.quiet = true;
  // A file may be edited or removed while the run goes on, so it is compiled now.
  if (std::error_code ignored;
      !isCompiled() && std::filesystem::exists(this->request.model, ignored)) {
    try {
      oneRow = loader.load(this->request);
    } catch (const Error &) {
      failure = std::current_exception();
    }
  }
}

std::string Preview::sample(const Tokenizer &tokenizer, const std::vector<uint32_t> &prompt,
                            int64_t tokens, uint64_t seed) {
  // A .ncx cannot be resized, so its `forward` runs on a whole batch.
  if (isCompiled()) {
    const Entry &entry = getEntry(trained.artifact(), "forward");
    TokenEntry forward(trained.session(), entry, "logits");
    trained.applyHyperparameters(entry);
    return sampleText(forward, tokenizer, prompt, tokens, MaxSeconds, seed);
  }
  if (failure)
    std::rethrow_exception(failure);
  if (!oneRow)
    oneRow = loader.load(request);
  // This session holds a copy of the parameters, so it lives no longer than it must.
  Session session(oneRow->artifact, createExecutor(*oneRow, {.threads = request.threads}));
  const Entry &entry = getEntry(oneRow->artifact, "forward");
  TokenEntry forward(session, entry, "logits");
  const Entry &trainStep = getEntry(trained.artifact(), "train_step");
  for (size_t i = 0; i < entry.arguments.size(); ++i)
    if (auto source = findTensor(trainStep.arguments, entry.arguments[i].name);
        source && entry.arguments[i].role != Role::Input)
      session.set(entry, i, trained.session().argument(trainStep, *source));
  return sampleText(forward, tokenizer, prompt, tokens, MaxSeconds, seed);
}

std::vector<uint32_t> previewPrompt(const std::optional<std::string> &text,
                                    const Tokenizer &tokenizer, const Corpus &data) {
  if (text && !text->empty()) {
    ChatMessage question{ChatMessage::Role::User, *text};
    return (data.hasChats() ? promptOfChat(tokenizer, {&question, 1})
                            : promptOfText(tokenizer, *text))
        .ids;
  }
  std::vector<uint32_t> ids(std::min<uint64_t>(data.document(0).length, 1 << 16));
  data.read(0, ids);
  // Of a chat, all that comes before the first answer.
  size_t given =
      std::ranges::find_if(ids, [](uint32_t id) { return id < Uncounted; }) - ids.begin();
  ids.resize(
      given > 0 ? given
                : std::min<size_t>(ids.size(), tokenizer.kind() == Tokenizer::Kind::Bytes ? 8 : 3));
  for (uint32_t &id : ids)
    id &= ~Uncounted;
  return ids;
}

} // namespace nc
