// A part of one of Hugging Face's JSON files, with errors that name its key.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace nc::hf {

/// The tree and the keys must outlive it. What is absent is null.
class Section {
public:
  Section(const nlohmann::json &value, std::string_view key) : value(&value), key(key) {}

  bool isNull() const;
  bool isText() const;
  bool isList() const;
  bool isZero() const;

  const std::string &text() const;
  std::string textOr(const std::string &absent) const { return isNull() ? absent : text(); }
  bool flagOr(bool absent) const;
  /// Below `MaxVocabulary`.
  uint32_t number() const;

  Section operator[](std::string_view member) const;
  std::vector<Section> items() const;
  void forEachMember(const std::function<void(const std::string &, Section)> &take) const;
  /// The steps of a stage of the pipeline: none if it is null, and for a "Sequence" those of
  /// `list`.
  std::vector<Section> steps(std::string_view list) const;

  const std::string &type() const { return (*this)["type"].text(); }
  /// Throws, as in `the decoder "Strip" with a "stop" is not supported`.
  [[noreturn]] void refuse(const std::string &detail = "") const;

private:
  void require(bool holds, const char *expected) const;

  const nlohmann::json *value;
  std::string_view key;
};

/// The start of a name from a file, in quotes and safe to print.
std::string quote(std::string_view name);

} // namespace nc::hf
