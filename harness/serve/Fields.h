// Reads the JSON of a request. All of it throws ApiError.
#pragma once

#include "harness/serve/ApiError.h"
#include "runtime/support/Json.h"

namespace nc {

/// Takes fields out of a request, so that what is left at the end is not known.
class Fields {
public:
  using Tree = nlohmann::json;

  /// Takes `model` and `user`, since there is one model, and nobody to bill.
  explicit Fields(std::string_view body);

  static void require(bool holds, const std::string &name, const std::string &rule);
  [[noreturn]] static void refuse(const std::string &name);
  /// Clients written for other servers send fields that are not supported, with a value that asks
  /// for nothing.
  static bool isNeutral(const std::string &name, const Tree &value);
  static bool isListOfIds(const Tree &value);

  /// Null if it is absent.
  Tree take(const std::string &name);
  bool flag(const std::string &name, bool absent = false);
  double number(const std::string &name, double absent, double low, double high);
  int64_t integer(const std::string &name, int64_t absent, int64_t low, int64_t high);
  /// Also takes false, as absent.
  std::optional<int64_t> count(const std::string &name, int64_t most);
  void refuseTheRest() const;

private:
  Tree tree;
};

} // namespace nc
