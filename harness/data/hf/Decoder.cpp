#include "harness/data/hf/Decoder.h"

#include "harness/data/hf/PreTokenizer.h"

#include <charconv>

namespace nc::hf {

/// The byte for a token such as <0x0A>, and any other token as it is.
static std::string fallBack(std::string token) {
  uint8_t byte = 0;
  if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
      std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5])
    token = static_cast<char>(byte);
  return token;
}

Decoder::Decoder(const Section &section) : absent(section.isNull()) {
  // A pattern could match across the tokens that a step has joined.
  bool joinsSome = false, joinsAll = false;
  for (const Section &step : section.steps("decoders")) {
    const std::string &type = step.type();
    if (type == "Fuse") {
      joinsSome = joinsAll = true;
    } else if (type == "Strip") {
      if (!joinsAll || step["start"].number() > 1 || step["stop"].number() > 0)
        step.refuse("of more than the first character of the text");
      if (step["start"].number() == 1)
        steps.push_back({.kind = Step::Kind::Strip, .text = step["content"].text()});
    } else if (joinsSome) {
      step.refuse("after one that joins tokens");
    } else if (type == "Replace") {
      const std::string &content = step["content"].text();
      if (content.size() > 4 || !steps.empty())
        step.refuse("after another, or with more than a character,");
      steps.push_back({Step::Kind::Replace, Pattern::read(step["pattern"]), content, content});
    } else if (type == "Metaspace") {
      steps.push_back({Step::Kind::Replace, Pattern::literal(step["replacement"].text()), " ",
                       step["prepend_scheme"].textOr("always") == "never" ? " " : ""});
    } else if (type == "ByteLevel") {
      steps.push_back({Step::Kind::ByteLevel});
      joinsSome = joinsAll = true;
    } else if (type == "ByteFallback") {
      steps.push_back({Step::Kind::ByteFallback});
      joinsSome = true;
    } else {
      step.refuse();
    }
  }
}

std::string Decoder::spell(std::string token, bool isFirst) const {
  if (absent)
    return isFirst ? token : " " + token;
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::Replace)
      token = step.pattern.replace(token, isFirst ? step.textInFirst : step.text);
    else if (step.kind == Step::Kind::ByteLevel)
      token = bytesSpelledBy(token).value_or(token);
    else if (step.kind == Step::Kind::ByteFallback)
      token = fallBack(std::move(token));
    else if (isFirst && token.starts_with(step.text))
      token.erase(0, step.text.size());
  }
  return token;
}

} // namespace nc::hf
