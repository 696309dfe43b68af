#include "harness/data/hf/Pattern.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <mutex>
#include <oniguruma.h>

namespace nc::hf {
namespace {

/// `tokenizers` knows Unicode 16, and Oniguruma 6.9.8 only Unicode 14. These are the code points
/// that each general category, and each script that patterns use, has gained since.
constexpr std::pair<std::string_view, std::string_view> Additions[] = {
    {"Cc", ""},
    {"Cf", "13439-1343F"},
    {"Co", ""},
    {"Ll", "1C8A A7CD A7DB 10D70-10D85 1DF25-1DF2A"},
    {"Lm", "10D4E 10D6F 16D40-16D42 16D6B-16D6C 1E030-1E06D 1E4EB"},
    {"Lo", "105C0-105F3 10D4A-10D4D 10D4F 10EC2-10EC4 1123F-11240 11380-11389 1138B 1138E "
           "11390-113B5 113B7 113D1 113D3 11BC0-11BE0 11F02 11F04-11F10 11F12-11F33 1342F "
           "13441-13446 13460-143FA 16100-1611D 16D43-16D6A 18CFF 1B132 1B155 1E4D0-1E4EA "
           "1E5D0-1E5ED 1E5F0 2B739 2EBF0-2EE5D 31350-323AF"},
    {"Lt", ""},
    {"Lu", "1C89 A7CB-A7CC A7DA A7DC 10D50-10D65"},
    {"Mc", "CF3 113B8-113BA 113C2 113C5 113C7-113CA 113CC-113CD 113CF 1171E 11F03 11F34-11F35 "
           "11F3E-11F3F 11F41 1612A-1612C"},
    {"Me", ""},
    {"Mn", "897 ECE 10D69-10D6D 10EFC-10EFF 11241 113BB-113C0 113CE 113D0 113D2 113E1-113E2 "
           "11F00-11F01 11F36-11F3A 11F40 11F42 11F5A 13440 13447-13455 1611E-16129 1612D-1612F "
           "1E08F 1E4EC-1E4EF 1E5EE-1E5EF"},
    {"Nd", "10D40-10D49 116D0-116E3 11BF0-11BF9 11F50-11F59 16130-16139 16D70-16D79 1CCF0-1CCF9 "
           "1E4F0-1E4F9 1E5F1-1E5FA"},
    {"Nl", ""},
    {"No", "1D2C0-1D2D3"},
    {"Pc", ""},
    {"Pd", "10D6E"},
    {"Pe", ""},
    {"Pf", ""},
    {"Pi", ""},
    {"Po",
     "1B4E-1B4F 1B7F 113D4-113D5 113D7-113D8 11B00-11B09 11BE1 11F43-11F4F 16D6D-16D6F 1E5FF"},
    {"Ps", ""},
    {"Sc", ""},
    {"Sk", ""},
    {"Sm", "10D8E-10D8F"},
    {"So", "2427-2429 2FFC-2FFF 31E4-31E5 31EF 1CC00-1CCEF 1CD00-1CEB3 1F6DC 1F774-1F776 "
           "1F77B-1F77F 1F7D9 1F8B2-1F8BB 1F8C0-1F8C1 1FA75-1FA77 1FA87-1FA89 1FA8F 1FAAD-1FAAF "
           "1FABB-1FABF 1FAC6 1FACE-1FACF 1FADA-1FADC 1FADF 1FAE8-1FAE9 1FAF7-1FAF8 1FBCB-1FBEF"},
    {"Zl", ""},
    {"Zp", ""},
    {"Zs", ""},
    {"Han", "2B739 2EBF0-2EE5D 31350-323AF"},
    {"Hangul", ""},
    {"Hiragana", "1B132"},
    {"Katakana", "1B155"}};

[[noreturn]] void refuse(std::string_view construct) {
  throw Error(quote(construct) + " in a pattern is not supported");
}

/// As they go between brackets.
std::string additionsTo(std::string_view property) {
  std::string ranges;
  bool isKnown = false;
  for (auto [name, list] : Additions) {
    if (name != property && (name.size() != 2 || name.substr(0, 1) != property))
      continue;
    isKnown = true;
    if (list.empty())
      continue;
    ranges += "\\x{";
    for (char c : list)
      ranges += c == ' ' ? "}\\x{" : c == '-' ? "}-\\x{" : std::string(1, c);
    ranges += '}';
  }
  // \p{C} holds the code points that are not assigned, which have become fewer.
  if (!isKnown || property == "C")
    refuse("\\p{" + std::string(property) + "}");
  return ranges;
}

/// Oniguruma lets classes nest, so this may stand anywhere.
std::string classOf(std::string_view property, bool isNegated) {
  std::string known = "\\p{" + std::string(property) + "}";
  if (property == "Mn")
    known = "[" + known + "&&[^\\x{1171E}]]";
  return (isNegated ? "[^" : "[") + known + additionsTo(property) + "]";
}

/// Widens each class of the expression to Unicode 16.
std::string withUnicode16(std::string_view expression) {
  std::string widened;
  int depth = 0;
  while (!expression.empty()) {
    std::string_view item = expression.substr(0, expression[0] == '\\' ? 2 : 1);
    if (item == "\\p" || item == "\\P") {
      size_t close = expression.find('}');
      if (close == std::string_view::npos || expression[2] != '{')
        refuse(expression.substr(0, 3));
      item = expression.substr(0, close + 1);
      bool hasCaret = item[3] == '^';
      widened +=
          classOf(item.substr(3 + hasCaret, close - 3 - hasCaret), hasCaret != (item[1] == 'P'));
    } else if (item == "\\d" || item == "\\D") {
      widened += classOf("Nd", item == "\\D");
    } else if (item == "\\w" || item == "\\W") {
      // Outside brackets, Oniguruma's \w also holds the fractions and superscripts of Latin-1.
      widened += (item == "\\w" ? "[\\w" : "[^\\w") + additionsTo("L") + additionsTo("M") +
                 additionsTo("Nd") + (depth > 0 ? "]" : R"(\x{B2}\x{B3}\x{B9}\x{BC}-\x{BE}])");
    } else if (depth == 0 && (item == "\\b" || item == "\\B" || item == "\\X" || item == "\\y" ||
                              item == "\\Y")) {
      refuse(item);
    } else if (depth > 0 && expression.starts_with("[:")) {
      refuse("[:class:]");
    } else {
      depth = std::max(0, depth + (item == "[") - (item == "]"));
      widened += item;
    }
    expression.remove_prefix(item.size());
  }
  return widened;
}

const OnigUChar *bytesAt(std::string_view text, size_t offset) {
  return reinterpret_cast<const OnigUChar *>(text.data()) + offset;
}

} // namespace

Pattern Pattern::literal(std::string text) {
  if (text.empty())
    throw Error("an empty pattern is not supported");
  Pattern pattern;
  pattern.source = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  if (expression.size() > 1 << 16)
    throw Error("a pattern may have at most 64 KiB");
  std::string widened = withUnicode16(expression);
  // Only matching is safe on several threads.
  static std::mutex compiling;
  std::lock_guard lock(compiling);
  OnigEncoding encoding = ONIG_ENCODING_UTF8;
  onig_initialize(&encoding, 1);
  OnigRegex code = nullptr;
  OnigErrorInfo details;
  int status = onig_new(&code, bytesAt(widened, 0), bytesAt(widened, widened.size()),
                        ONIG_OPTION_NONE, encoding, ONIG_SYNTAX_ONIGURUMA, &details);
  if (status != ONIG_NORMAL) {
    OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
    onig_error_code_to_str(message, status, &details);
    throw Error("the pattern " + quote(expression) +
                " is invalid: " + printable(reinterpret_cast<const char *>(message)));
  }
  Pattern pattern;
  pattern.compiled.reset(code, onig_free);
  return pattern;
}

Pattern Pattern::read(const Section &section) {
  return section["Regex"].isNull() ? literal(section["String"].text())
                                   : regex(section["Regex"].text());
}

std::vector<Span> Pattern::matches(std::string_view text) const {
  std::vector<Span> found;
  if (!compiled) {
    for (size_t at = 0; (at = text.find(source, at)) != std::string_view::npos; at += source.size())
      found.push_back({at, at + source.size()});
    return found;
  }
  std::unique_ptr<OnigRegion, void (*)(OnigRegion *)> region(
      onig_region_new(), [](OnigRegion *made) { onig_region_free(made, 1); });
  const OnigUChar *end = bytesAt(text, text.size());
  for (size_t at = 0; at <= text.size() && !text.empty();) {
    int status = onig_search(compiled.get(), bytesAt(text, 0), end, bytesAt(text, at), end,
                             region.get(), ONIG_OPTION_NONE);
    if (status == ONIG_MISMATCH)
      break;
    if (status < 0)
      throw Error("the text cannot be split into words: the tokenizer's pattern takes too long");
    Span match{static_cast<size_t>(region->beg[0]), static_cast<size_t>(region->end[0])};
    if (!found.empty() && match.end == found.back().end) {
      at += std::max<size_t>(characterLength(text.substr(at)), 1);
      continue;
    }
    found.push_back(match);
    at = match.end;
  }
  return found;
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  size_t done = 0;
  for (Span match : matches(text)) {
    result.append(text, done, match.begin - done).append(replacement);
    done = match.end;
  }
  return result.append(text, done);
}

} // namespace nc::hf
