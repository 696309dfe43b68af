#include "harness/data/hf/Normalizer.h"

#include "harness/data/Text.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

namespace nc::hf {
namespace {

/// In the order of the first kinds of step.
constexpr std::string_view Forms[] = {"NFC", "NFD", "NFKC", "NFKD"};
/// Steps multiply what each other adds.
constexpr size_t MaxGrowth = 64;

/// `tokenizers` normalizes by the tables of Unicode 9, and leaves later characters as they are.
std::string toForm(std::string_view form, std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  // Never freed, since a loader's threads may outlive `main`.
  static const icu::UnicodeSet *const Known =
      (new icu::UnicodeSet(u"[:age=9.0:]", status))->freeze();
  const icu::Normalizer2 *current = icu::Normalizer2::getInstance(
      nullptr, form.size() == 4 ? "nfkc" : "nfc",
      form.ends_with('C') ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (U_SUCCESS(status))
    icu::FilteredNormalizer2(*current, *Known)
        .normalizeUTF8(0, {text.data(), static_cast<int32_t>(text.size())}, sink, nullptr, status);
  if (U_FAILURE(status))
    throw Error(std::string("the text cannot be normalized: ") + u_errorName(status));
  return result;
}

} // namespace

Normalizer::Normalizer(const Section &section) {
  size_t growth = 1;
  for (const Section &step : section.steps("normalizers")) {
    if (const auto *form = std::ranges::find(Forms, step.type()); form != std::end(Forms)) {
      steps.push_back({static_cast<Step::Kind>(form - Forms)});
    } else if (step.type() == "Prepend") {
      steps.push_back({Step::Kind::Prepend, step["prepend"].text()});
    } else if (step.type() == "Replace") {
      const std::string &content = step["content"].text();
      std::string literal = step["pattern"]["String"].textOr("");
      steps.push_back({Step::Kind::Replace, content, Pattern::read(step["pattern"])});
      bool isOneForOne =
          !content.empty() && !literal.empty() && characterLength(literal) == literal.size();
      mayMoveStart |= !isOneForOne && content != " ";
      growth *= std::max<size_t>(content.size() / std::max<size_t>(literal.size(), 1), 1);
      if (growth > MaxGrowth)
        step.refuse("that may make a text over 64 times as long");
    } else {
      step.refuse();
    }
  }
}

std::string Normalizer::apply(std::string_view text, bool continues) const {
  std::string result(text);
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::Replace)
      result = step.pattern.replace(result, step.text);
    else if (step.kind != Step::Kind::Prepend)
      result = toForm(Forms[static_cast<int>(step.kind)], result);
    else if (!continues && !result.empty())
      result.insert(0, step.text);
  }
  return result;
}

} // namespace nc::hf
