// What transformers keeps beside a tokenizer.json. A checkpoint or a token file has room for one
// file, so there it travels inside, as "model"."ncc": a place that `tokenizers` ignores.
#pragma once

#include "harness/data/hf/Section.h"

#include <optional>

namespace nc::hf {

struct Settings {
  explicit Settings(const Section &section);

  std::optional<std::string> chatTemplate;
  std::optional<std::string> bosToken, eosToken;
  std::vector<uint32_t> endIds;
  /// What a template may read, such as `pad_token`.
  std::vector<std::pair<std::string, std::string>> variables;
};

/// Gives the "model" of a tokenizer.json the settings in the files of its folder, unless it has its
/// own. A chat_template.jinja wins even over those.
void gatherSettings(const std::string &folder, nlohmann::json &model);

} // namespace nc::hf
