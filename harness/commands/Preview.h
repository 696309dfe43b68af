// The samples that `train` shows.
#pragma once

#include "harness/commands/OpenModel.h"
#include "harness/train/LanguageModel.h"

namespace nc {

class Preview {
public:
  /// `request` is the one that gave `trained`.
  Preview(const ModelLoader &loader, ModelRequest request, OpenModel &trained);

  /// Continues the prompt with the parameters that `train_step` has now.
  std::string sample(const Tokenizer &tokenizer, const std::vector<uint32_t> &prompt,
                     int64_t tokens, uint64_t seed);

private:
  bool isCompiled() const { return request.model.ends_with(".ncx"); }

  const ModelLoader &loader;
  ModelRequest request;
  OpenModel &trained;
  /// `forward` for one row.
  std::optional<LoadedModel> oneRow;
  std::exception_ptr failure;
};

/// The ids of `text`, as a user's turn if the data holds chats. Without a text, the data's start.
std::vector<uint32_t> previewPrompt(const std::optional<std::string> &text,
                                    const Tokenizer &tokenizer, const Corpus &data);

} // namespace nc
