// Reads a tokenizer.json into a Pipeline.
#include "harness/data/Tokenizer.h"
#include "harness/data/hf/Decoder.h"
#include "harness/data/hf/Pipeline.h"
#include "runtime/support/Json.h"

#include <fmt/core.h>

namespace nc::hf {

/// The usual names of the end of a text, for a file that comes with no settings.
constexpr const char *UsualEnds[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>"};

std::shared_ptr<const Pipeline> Pipeline::read(nlohmann::json file, const std::string &folder) {
  // They record the last call before the file was saved, and transformers too sets them anew.
  for (const char *key : {"truncation", "padding"})
    if (file.contains(key) && !std::exchange(file[key], nullptr).is_null())
      fmt::print(stderr, "note: the tokenizer's \"{}\" is not applied: ncc makes its own rows\n",
                 key);
  if (!folder.empty())
    gatherSettings(folder, file["model"]);
  return std::make_shared<Pipeline>(Section(file, "the file"), file.dump() + "\n");
}

std::shared_ptr<const Pipeline> Pipeline::withSettingsOf(const Pipeline &other) const {
  nlohmann::json file = nlohmann::json::parse(serialized);
  file["model"]["ncc"] = nlohmann::json::parse(other.serialized)["model"]["ncc"];
  return read(std::move(file), "");
}

Pipeline::Pipeline(const Section &file, std::string serialized)
    : serialized(std::move(serialized)), hasSettings(!file["model"]["ncc"].isNull()),
      model(file["model"]), normalizer(file["normalizer"]),
      preTokenizer(file["pre_tokenizer"], normalizer) {
  if (file["version"].textOr("1.0") != "1.0")
    throw Error("the tokenizer's version is not 1.0");
  Settings settings(file["model"]["ncc"]);
  readTokens(file, settings.chatTemplate.value_or(""));
  readPostProcessor(file["post_processor"]);

  auto idOf = [&](const std::string &token, const char *role) {
    std::optional<uint32_t> id = find(token);
    if (!id)
      throw Error(fmt::format("the {} {} is not a token", role, quote(token)));
    return *id;
  };
  endIds = settings.endIds;
  if (settings.bosToken)
    bos = idOf(*settings.bosToken, "bos_token");
  if (settings.eosToken)
    eos = idOf(*settings.eosToken, "eos_token");
  else if (!endIds.empty() && endIds[0] < tokens.size())
    eos = endIds[0];
  for (const char *name : UsualEnds)
    if (!eos && added.contains(name))
      eos = added.at(name);
  if (eos && std::ranges::count(endIds, *eos) == 0)
    endIds.push_back(*eos);
  if (settings.chatTemplate)
    ownTemplate.emplace(settings);
}

void Pipeline::readTokens(const Section &file, std::string_view templateSource) {
  Decoder decoder(file["decoder"]);
  auto define = [&](uint32_t id, const std::string &name) -> Token & {
    tokens.resize(std::max<size_t>(tokens.size(), id + 1));
    Token &token = tokens[id] = {decoder.spell(name, false), decoder.spell(name, true)};
    token.bytes = decoder.isAbsent() ? preTokenizer.restore(name) : token.spelling;
    return token;
  };
  std::vector<Section> items = file["added_tokens"].items();
  size_t most =
      std::min<size_t>(2 * (model.vocabulary().size() + items.size()) + (1 << 20), MaxVocabulary);
  for (const auto &[name, id] : model.vocabulary()) {
    if (id + items.size() >= most)
      throw Error(fmt::format("the id {} lies far past the number of tokens", id));
    if (id < tokens.size() && !tokens[id].spelling.empty())
      throw Error(fmt::format("two tokens have the id {}", id));
    define(id, name);
  }

  // `tokenizers` numbers new tokens in their order, whatever id the file states.
  auto nextId = static_cast<uint32_t>(model.vocabulary().size());
  for (const Section &item : items) {
    const std::string &content = item["content"].text();
    if (content.empty())
      continue;
    if (added.contains(content))
      throw Error("the added token " + quote(content) + " occurs twice");
    std::optional<uint32_t> known = model.find(content);
    AddedToken token{known ? *known : nextId++, item["special"].flagOr(false),
                     item["single_word"].flagOr(false), item["lstrip"].flagOr(false),
                     item["rstrip"].flagOr(false)};
    added[content] = token.id;
    bool isNormalized = item["normalized"].flagOr(!token.isSpecial);
    std::string spelling = isNormalized ? normalizer.apply(content, false) : content;
    (isNormalized ? normalizedTokens : rawTokens).add(spelling, token);

    Token &defined = define(token.id, spelling);
    bool isTag = content.find_first_of("<[") != std::string::npos;
    if (token.isSpecial || (isTag && templateSource.find(content) != std::string_view::npos))
      defined.marker = content;
    defined.bytes = token.isSpecial ? "" : preTokenizer.isByteLevel() ? content : defined.bytes;
    if (token.isSpecial)
      specials.add(content, token);
    if (defined.isMarker())
      markers.add(content, token);
  }
  if (tokens.empty())
    throw Error("the vocabulary is empty");
}

void Pipeline::readPostProcessor(const Section &section) {
  for (const Section &step : section.steps("processors")) {
    // This one only moves offsets.
    if (step.type() == "ByteLevel")
      continue;
    if (step.type() != "TemplateProcessing")
      step.refuse();
    if (!prefix.empty() || !suffix.empty())
      step.refuse("after another");
    int texts = 0;
    for (const Section &piece : step["single"].items()) {
      if (!piece["Sequence"].isNull()) {
        ++texts;
        continue;
      }
      for (const Section &id :
           step["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"].items()) {
        if (id.number() >= tokens.size())
          step.refuse(fmt::format("with the id {}, which no token has,", id.number()));
        (texts == 0 ? prefix : suffix).push_back(id.number());
      }
    }
    if (texts != 1)
      step.refuse("that does not hold the text once");
  }
}

} // namespace nc::hf
