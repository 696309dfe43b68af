#include "harness/data/hf/Section.h"

#include "harness/data/Text.h"
#include "harness/data/Tokenizer.h"
#include "runtime/support/Json.h"

namespace nc::hf {

std::string quote(std::string_view name) { return '"' + printable(name.substr(0, 60)) + '"'; }

void Section::require(bool holds, const char *expected) const {
  if (!holds)
    throw Error(quote(key) + " must hold " + expected);
}

bool Section::isNull() const { return value->is_null(); }
bool Section::isText() const { return value->is_string(); }
bool Section::isList() const { return value->is_array(); }
bool Section::isZero() const { return *value == 0; }

const std::string &Section::text() const {
  require(isText(), "a string");
  return value->get_ref<const std::string &>();
}

bool Section::flagOr(bool absent) const {
  require(isNull() || value->is_boolean(), "true or false");
  return isNull() ? absent : value->get<bool>();
}

uint32_t Section::number() const {
  require(value->is_number_unsigned() && value->get<uint64_t>() < MaxVocabulary,
          "a whole number below 2^24");
  return value->get<uint32_t>();
}

Section Section::operator[](std::string_view member) const {
  static const nlohmann::json Null;
  require(isNull() || value->is_object(), "an object");
  auto found = value->find(member);
  return {found == value->end() ? Null : *found, member};
}

std::vector<Section> Section::items() const {
  require(isNull() || isList(), "a list");
  std::vector<Section> all;
  for (const nlohmann::json &item : *value)
    all.emplace_back(item, key);
  return all;
}

void Section::forEachMember(const std::function<void(const std::string &, Section)> &take) const {
  require(value->is_object(), "an object");
  for (const auto &[name, member] : value->get_ref<const nlohmann::json::object_t &>())
    take(name, {member, key});
}

std::vector<Section> Section::steps(std::string_view list) const {
  if (isNull())
    return {};
  if (type() != "Sequence")
    return {*this};
  std::vector<Section> all;
  for (const Section &item : (*this)[list].items())
    for (const Section &step : Section(*item.value, key).steps(list))
      all.push_back(step);
  if (all.size() > 64)
    refuse("of more than 64 steps");
  return all;
}

void Section::refuse(const std::string &detail) const {
  throw Error("the " + std::string(key) + " " + quote((*this)["type"].textOr("BPE")) +
              (detail.empty() ? "" : " " + detail) + " is not supported");
}

} // namespace nc::hf
