#include "harness/serve/TokenRoutes.h"

#include "harness/data/hf/Pipeline.h"
#include "harness/serve/ApiChats.h"
#include "harness/serve/Prompts.h"

namespace nc {

std::string describeTokenizer(const Tokenizer &tokenizer) {
  // Without special tokens, a new document begins after a newline.
  std::optional<uint32_t> bos = '\n', eos;
  if (const hf::Pipeline *pipeline = tokenizer.huggingFace())
    std::tie(bos, eos) = std::pair(pipeline->bos, pipeline->eos);
  else if (tokenizer.hasSpecials())
    bos = eos = tokenizer.idOf(Special::Bos);
  auto spell = [&](std::optional<uint32_t> id) {
    return id ? Json(tokenizer.spellingOf(*id)) : Json();
  };
  return printJson(
      {{"bos_token", spell(bos)}, {"eos_token", spell(eos)}, {"vocab_size", tokenizer.size()}});
}

static std::vector<uint32_t> idsOfText(const Tokenizer &tokenizer, const std::string &text,
                                       bool addsSpecial) {
  try {
    if (addsSpecial)
      return promptOfText(tokenizer, text).ids;
    // This is how clients learn the ids of the tokens that `describeTokenizer` names.
    std::optional<uint32_t> marker = findMarker(tokenizer, text);
    return marker ? std::vector{*marker} : tokenizer.encode(text);
  } catch (const Error &error) {
    throw ApiError(400, error.what(), "prompt");
  }
}

std::string tokenize(std::string_view body, const Tokenizer &tokenizer, int64_t context) {
  Fields fields(body);
  std::vector<uint32_t> ids;
  if (Fields::Tree text = fields.take("prompt"); !text.is_null()) {
    Fields::require(text.is_string(), "prompt", "a string");
    ids = idsOfText(tokenizer, text, fields.flag("add_special_tokens", true));
  } else {
    ids = readChat(fields, body).promptFor(tokenizer).ids;
  }
  fields.refuseTheRest();
  return printJson({{"count", ids.size()}, {"max_model_len", context}, {"tokens", ids}});
}

std::string detokenize(std::string_view body, const Tokenizer &tokenizer) {
  Fields fields(body);
  Fields::Tree ids = fields.take("tokens");
  Fields::require(Fields::isListOfIds(ids), "tokens", "a list of token ids");
  fields.refuseTheRest();
  return printJson({{"prompt", textOf(tokenizer, ids.get<std::vector<uint32_t>>())}});
}

} // namespace nc
