#include "harness/data/hf/PreTokenizer.h"

#include "harness/data/Text.h"

#include <algorithm>
#include <array>
#include <utf8.h>

namespace nc::hf {
namespace {

constexpr const char *Gpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// `tokenizers` takes its digits from Unicode 17.
constexpr const char *Digit = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
/// It takes its punctuation from Unicode 8, and adds the symbols of ASCII.
constexpr const char *Punctuation =
    R"([[\p{P}$+<=>^`|~\x{166D}\x{111C9}]&&[^\x{61D}\x{9FD}\x{A76}\x{C77}\x{C84}\x{1B4E}\x{1B4F})"
    R"(\x{1B7D}-\x{1B7F}\x{2E43}-\x{2E5D}\x{10D6E}-\x{10F89}\x{113D4}-\x{1145D}\x{11660}-\x{116B9})"
    R"(\x{1183B}-\x{11FFF}\x{12FF1}\x{12FF2}\x{16D6D}-\x{16FE2}\x{1E5FF}-\x{1E95F}]])";

/// A printable byte of Latin-1 stands for itself, and the others are numbered from U+0100.
constexpr std::array<char32_t, 256> Alphabet = [] {
  std::array<char32_t, 256> letters{};
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte)
    letters[byte] = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
  return letters;
}();

constexpr std::array<int, 512> ByteOfLetter = [] {
  std::array<int, 512> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte)
    bytes[Alphabet[byte]] = byte;
  return bytes;
}();

} // namespace

std::string spellBytes(std::string_view bytes) {
  std::string text;
  for (unsigned char byte : bytes)
    utf8::unchecked::append(Alphabet[byte], std::back_inserter(text));
  return text;
}

std::optional<std::string> bytesSpelledBy(std::string_view text) {
  std::string bytes;
  for (const auto *at = text.begin(); at != text.end();) {
    uint32_t letter = utf8::unchecked::next(at);
    if (letter >= ByteOfLetter.size() || ByteOfLetter[letter] < 0)
      return std::nullopt;
    bytes += static_cast<char>(ByteOfLetter[letter]);
  }
  return bytes;
}

PreTokenizer::PreTokenizer(const Section &section, const Normalizer &normalizer) {
  for (const Section &step : section.steps("pretokenizers"))
    add(step, normalizer);
}

void PreTokenizer::addSplit(Pattern pattern, Behavior behavior, bool inverts) {
  steps.push_back({Step::Kind::Split, "", std::move(pattern), behavior, inverts});
}

void PreTokenizer::add(const Section &step, const Normalizer &normalizer) {
  auto behavior = [&] {
    constexpr std::string_view Names[] = {"Removed", "Isolated", "MergedWithPrevious",
                                          "MergedWithNext", "Contiguous"};
    std::string name = step["behavior"].textOr("Isolated");
    const auto *found = std::ranges::find(Names, name);
    if (found == std::end(Names))
      step.refuse("with the behavior " + quote(name));
    return static_cast<Behavior>(found - Names);
  };
  const std::string &type = step.type();
  if (type == "ByteLevel") {
    if (isByteLevel())
      step.refuse("after another");
    if (step["add_prefix_space"].flagOr(true))
      steps.push_back({Step::Kind::Prefix, " "});
    if (step["use_regex"].flagOr(true))
      addSplit(Pattern::regex(Gpt2Words), Behavior::Isolated);
    steps.push_back({Step::Kind::SpellBytes});
  } else if (type == "Metaspace") {
    addMetaspace(step, normalizer);
  } else if (type == "Split") {
    addSplit(Pattern::read(step["pattern"]), behavior(), step["invert"].flagOr(false));
  } else if (type == "Digits") {
    addSplit(Pattern::regex(Digit),
             step["individual_digits"].flagOr(false) ? Behavior::Isolated : Behavior::Contiguous);
  } else if (type == "Punctuation") {
    addSplit(Pattern::regex(Punctuation), behavior());
  } else if (type == "Whitespace") {
    std::string word(WordCharacters);
    addSplit(Pattern::regex("[" + word + "]+|[^\\s" + word + "]+"), Behavior::Removed, true);
  } else if (type == "WhitespaceSplit") {
    addSplit(Pattern::regex("\\s"), Behavior::Removed);
  } else {
    step.refuse();
  }
}

void PreTokenizer::addMetaspace(const Section &step, const Normalizer &normalizer) {
  const std::string &mark = step["replacement"].text();
  std::string scheme = step["prepend_scheme"].textOr("always");
  if (characterLength(mark) != mark.size())
    step.refuse("with the replacement " + quote(mark));
  if (scheme != "never" &&
      ((scheme != "always" && scheme != "first") || !step["add_prefix_space"].flagOr(true)))
    step.refuse("with this \"prepend_scheme\" and \"add_prefix_space\"");
  // `tokenizers` finds the first word by tracing characters back through all earlier steps.
  bool onlySplits = std::ranges::all_of(
      steps, [](const Step &earlier) { return earlier.kind == Step::Kind::Split; });
  if (scheme == "first" &&
      (normalizer.movesStart() || !onlySplits || (!steps.empty() && !normalizer.isEmpty())))
    step.refuse("with the scheme \"first\", after a step that moves the start of the text,");

  steps.push_back({Step::Kind::ReplaceSpaces, mark, Pattern::literal(" ")});
  if (scheme != "never")
    steps.push_back({scheme == "first" ? Step::Kind::PrefixOfFirst : Step::Kind::Prefix, mark});
  if (step["split"].flagOr(true))
    addSplit(Pattern::literal(mark), Behavior::MergedWithNext);
}

bool PreTokenizer::isByteLevel() const {
  return std::ranges::count(steps, Step::Kind::SpellBytes, &Step::kind) > 0;
}

std::string PreTokenizer::restore(std::string token) const {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->kind == Step::Kind::SpellBytes)
      token = bytesSpelledBy(token).value_or(token);
    else if (step->kind == Step::Kind::ReplaceSpaces)
      token = Pattern::literal(step->text).replace(token, " ");
  }
  return token;
}

std::vector<Span> PreTokenizer::Step::cut(std::string_view word) const {
  std::vector<Span> words;
  std::optional<bool> afterMatch;
  auto add = [&](Span span, bool isMatch) {
    bool joins = (behavior == Behavior::Contiguous && afterMatch == isMatch) ||
                 (behavior == Behavior::MergedWithPrevious && afterMatch == false && isMatch) ||
                 (behavior == Behavior::MergedWithNext && afterMatch == true && !isMatch);
    afterMatch = isMatch;
    if (joins)
      words.back().end = span.end;
    else if (behavior != Behavior::Removed || !isMatch)
      words.push_back(span);
  };
  size_t done = 0;
  for (Span match : pattern.matches(word)) {
    if (done < match.begin)
      add({done, match.begin}, inverts);
    add(match, !inverts);
    done = match.end;
  }
  if (done < word.size())
    add({done, word.size()}, inverts);
  return words;
}

void PreTokenizer::run(size_t index, std::string_view word, bool isFirst,
                       const TakeWord &take) const {
  if (word.empty())
    return;
  if (index == steps.size())
    return take(word);
  const Step &step = steps[index++];
  switch (step.kind) {
  case Step::Kind::Split:
    for (auto [begin, end] : step.cut(word))
      run(index, word.substr(begin, end - begin), isFirst && begin == 0, take);
    return;
  case Step::Kind::Prefix:
  case Step::Kind::PrefixOfFirst:
    if (word.starts_with(step.text) || (step.kind == Step::Kind::PrefixOfFirst && !isFirst))
      return run(index, word, isFirst, take);
    return run(index, step.text + std::string(word), isFirst, take);
  case Step::Kind::ReplaceSpaces:
    return run(index, step.pattern.replace(word, step.text), isFirst, take);
  case Step::Kind::SpellBytes:
    return run(index, spellBytes(word), isFirst, take);
  }
}

} // namespace nc::hf
