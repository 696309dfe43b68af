#include "harness/data/Tokenizer.h"

#include "harness/data/Text.h"
#include "harness/data/WordSplitter.h"
#include "harness/data/hf/Pipeline.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"
#include "runtime/support/TextFile.h"

#include <charconv>
#include <filesystem>
#include <queue>
#include <unordered_map>

namespace nc {
namespace {

constexpr int FormatVersion = 1;
constexpr std::string_view KindNames[] = {"bytes", "chars", "bpe"};
constexpr std::string_view Base64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

using Ranks = std::unordered_map<std::string_view, uint32_t>;

std::string toBase64(std::string_view bytes) {
  std::string text;
  uint32_t bits = 0;
  int held = 0;
  for (unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (held += 8; held >= 6; held -= 6)
      text += Base64[bits >> (held - 6) & 63];
  }
  if (held > 0)
    text += Base64[bits << (6 - held) & 63];
  text.resize((text.size() + 3) / 4 * 4, '=');
  return text;
}

std::string fromBase64(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int held = 0;
  for (char c : text.substr(0, text.find_last_not_of('=') + 1)) {
    size_t digit = Base64.find(c);
    if (digit == std::string_view::npos)
      throw Error("a token is not in base64");
    bits = bits << 6 | digit;
    held += 6;
    if (held >= 8) {
      held -= 8;
      bytes += static_cast<char>(bits >> held);
    }
  }
  return bytes;
}

/// Each line is a token in base64 and its rank.
Tokenizer parseRanks(std::string_view text) {
  std::map<uint32_t, std::string> byRank;
  for (size_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.empty())
      continue;
    size_t space = line.find(' ');
    uint32_t rank = 0;
    auto [end, problem] = std::from_chars(line.begin() + (space + 1), line.end(), rank);
    if (space == std::string_view::npos || problem != std::errc() || end != line.end())
      throw Error("not a tokenizer: it is not JSON, and line " + std::to_string(number) +
                  " is not a token in base64 and its rank");
    if (!byRank.emplace(rank, fromBase64(line.substr(0, space))).second)
      throw Error("rank " + std::to_string(rank) + " occurs twice");
  }
  std::vector<std::string> pieces;
  for (auto &[rank, piece] : byRank) {
    if (rank != pieces.size())
      throw Error("rank " + std::to_string(pieces.size()) + " is missing");
    pieces.push_back(std::move(piece));
  }
  return {Tokenizer::Kind::Bpe, std::move(pieces)};
}

Tokenizer parseOwnFormat(nlohmann::json file) {
  if (file["format"] != "ncc-tokenizer")
    throw Error("not an ncc tokenizer, nor a tokenizer.json of Hugging Face; make one with: ncc "
                "tokenizer train");
  if (file["version"] != FormatVersion)
    throw Error("the tokenizer's version is not " + std::to_string(FormatVersion));
  if (file["kind"] == "bytes")
    return {};
  if ((file["kind"] != "chars" && file["kind"] != "bpe") || !file["tokens"].is_array())
    throw Error(R"(a tokenizer needs a "kind" of bytes, chars or bpe, and a list of "tokens")");
  std::vector<std::string> pieces;
  for (const nlohmann::json &token : file["tokens"])
    pieces.push_back(fromBase64(token.is_string() ? token.get<std::string>() : "?"));
  return {file["kind"] == "bpe" ? Tokenizer::Kind::Bpe : Tokenizer::Kind::Characters,
          std::move(pieces)};
}

/// Joins the two neighbours whose bytes have the lowest rank, leftmost first, until none have one.
/// The heap keeps a very long word from taking quadratic time.
void mergeWord(const Ranks &ranks, std::string_view word, std::vector<uint32_t> &ids) {
  constexpr size_t Merged = SIZE_MAX;
  // By the offset at which a part starts: where the next starts, and where the one before does.
  std::vector<size_t> next(word.size());
  std::vector<size_t> previous(word.size() + 1);
  using Candidate = std::tuple<uint32_t, size_t, size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  auto offer = [&](size_t start) {
    if (next[start] == word.size())
      return;
    size_t end = next[next[start]];
    if (auto rank = ranks.find(word.substr(start, end - start)); rank != ranks.end())
      candidates.emplace(rank->second, start, end);
  };
  for (size_t i = 0; i < word.size(); ++i) {
    next[i] = i + 1;
    previous[i + 1] = i;
  }
  for (size_t i = 0; i < word.size(); ++i)
    offer(i);
  while (!candidates.empty()) {
    auto [rank, start, end] = candidates.top();
    candidates.pop();
    if (next[start] >= word.size() || next[next[start]] != end)
      continue;
    next[next[start]] = Merged;
    next[start] = end;
    previous[end] = start;
    offer(start);
    if (start > 0)
      offer(previous[start]);
  }
  for (size_t start = 0; start < word.size(); start = next[start])
    ids.push_back(ranks.at(word.substr(start, next[start] - start)));
}

std::vector<std::string> allBytes() {
  std::vector<std::string> pieces(256);
  for (int byte = 0; byte < 256; ++byte)
    pieces[byte] = static_cast<char>(byte);
  return pieces;
}

} // namespace

struct Tokenizer::Tables {
  Kind kind;
  std::vector<std::string> pieces;
  Ranks ranks;
};

Tokenizer::Tokenizer() : Tokenizer(Kind::Bytes, allBytes()) {}

Tokenizer::Tokenizer(Kind kind, std::vector<std::string> pieces) {
  if (pieces.size() + SpecialCount > MaxVocabulary)
    throw Error("a vocabulary can have at most " + withCommas(MaxVocabulary) + " tokens");
  auto made = std::make_shared<Tables>(Tables{kind, std::move(pieces)});
  for (uint32_t id = 0; id < made->pieces.size(); ++id)
    if (made->pieces[id].empty() || !made->ranks.emplace(made->pieces[id], id).second)
      throw Error("token " + std::to_string(id) + " is empty or occurs twice");
  if (kind == Kind::Characters && !made->ranks.contains(ReplacementCharacter))
    throw Error("U+FFFD, which stands for unknown characters, is not a token");
  if (kind != Kind::Characters)
    for (const std::string &byte : allBytes())
      if (!made->ranks.contains(byte))
        throw Error("the byte " + std::to_string(static_cast<uint8_t>(byte[0])) +
                    " is not a token");
  tables = std::move(made);
}

Tokenizer Tokenizer::parse(std::string_view text, const std::string &origin,
                           const std::string &folder) {
  std::string converted;
  text = asUtf8(text, origin, converted);
  size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos)
    throw Error(origin + ": the tokenizer is empty");
  nlohmann::json file;
  if (text[first] == '{')
    file = parseJson<nlohmann::json>(text, origin);
  try {
    if (file.contains("model") && file["model"].contains("vocab"))
      return Tokenizer(hf::Pipeline::read(std::move(file), folder));
    return file.is_object() ? parseOwnFormat(std::move(file)) : parseRanks(text);
  } catch (const Error &error) {
    throw Error(origin + ": " + error.what());
  }
}

Tokenizer Tokenizer::load(std::string path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    path += "/tokenizer.json";
  return parse(readFile(path, 1 << 29), path, std::filesystem::absolute(path).parent_path());
}

std::string Tokenizer::serialize() const {
  if (pipeline)
    return pipeline->serialized;
  Json file = {{"format", "ncc-tokenizer"},
               {"version", FormatVersion},
               {"kind", KindNames[static_cast<int>(kind())]}};
  if (kind() != Kind::Bytes)
    for (const std::string &piece : tables->pieces)
      file["tokens"].push_back(toBase64(piece));
  return printJson(file) + "\n";
}

Tokenizer::Kind Tokenizer::kind() const { return pipeline ? Kind::HuggingFace : tables->kind; }

uint32_t Tokenizer::size() const {
  if (pipeline)
    return pipeline->tokens.size();
  return tables->pieces.size() + (hasSpecials() ? SpecialCount : 0);
}

std::vector<uint32_t> Tokenizer::prefix() const {
  if (pipeline)
    return pipeline->prefix;
  return hasSpecials() ? std::vector{idOf(Special::Bos)} : std::vector<uint32_t>();
}

std::vector<uint32_t> Tokenizer::suffix() const {
  return pipeline ? pipeline->suffix : std::vector<uint32_t>();
}

std::vector<uint32_t> Tokenizer::endOfDocument() const {
  if (!pipeline || !pipeline->eos || std::ranges::count(pipeline->suffix, *pipeline->eos) > 0)
    return {};
  return {*pipeline->eos};
}

std::vector<uint32_t> Tokenizer::endIds() const {
  if (pipeline)
    return pipeline->endIds;
  return hasSpecials() ? std::vector{idOf(Special::Bos), idOf(Special::AssistantEnd)}
                       : std::vector<uint32_t>();
}

std::string_view Tokenizer::bytesOf(uint32_t id) const {
  if (pipeline)
    return id < size() ? pipeline->tokens[id].bytes : std::string_view();
  return id < tables->pieces.size() ? tables->pieces[id] : std::string_view();
}

std::string_view Tokenizer::spellingOf(uint32_t id, bool isFirst) const {
  if (id >= size())
    return pipeline ? "" : ReplacementCharacter;
  if (pipeline)
    return isFirst ? pipeline->tokens[id].firstSpelling : pipeline->tokens[id].spelling;
  constexpr std::string_view Names[SpecialCount] = {
      "<|bos|>",           "<|user_start|>",   "<|user_end|>",   "<|assistant_start|>",
      "<|assistant_end|>", "<|python_start|>", "<|python_end|>", "<|output_start|>",
      "<|output_end|>"};
  size_t ordinary = tables->pieces.size();
  return id >= ordinary ? Names[id - ordinary] : bytesOf(id);
}

std::string Tokenizer::decode(std::span<const uint32_t> ids) const {
  std::string text;
  bool isFirst = true;
  for (uint32_t id : ids) {
    text += spellingOf(id, isFirst);
    isFirst &= id >= size();
  }
  return text;
}

std::vector<uint32_t> Tokenizer::encode(std::string_view text) const {
  if (pipeline)
    return pipeline->encode(text);
  const Ranks &ranks = tables->ranks;
  std::vector<uint32_t> ids;
  if (kind() == Kind::Bytes) {
    const auto *bytes = reinterpret_cast<const uint8_t *>(text.data());
    ids.assign(bytes, bytes + text.size());
  } else if (kind() == Kind::Characters) {
    while (!text.empty()) {
      std::string_view character = text.substr(0, std::max<size_t>(characterLength(text), 1));
      auto known = ranks.find(character);
      ids.push_back(known == ranks.end() ? ranks.at(ReplacementCharacter) : known->second);
      text.remove_prefix(character.size());
    }
  } else {
    WordSplitter().split(text, [&](std::string_view word) {
      if (auto whole = ranks.find(word); whole != ranks.end())
        ids.push_back(whole->second);
      else
        mergeWord(ranks, word, ids);
    });
  }
  return ids;
}

bool Tokenizer::operator==(const Tokenizer &other) const {
  return kind() == other.kind() && (pipeline ? pipeline->hasVocabularyOf(*other.pipeline)
                                             : tables->pieces == other.tables->pieces);
}

} // namespace nc
